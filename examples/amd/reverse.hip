// Reverses a row through LDS. `warpsift run reverse.hip -- racy` drops the barrier.
#include <cstdio>
#include <hip/hip_runtime.h>

extern "C" __global__ void reverse(int* row, int has_barrier) {
    __shared__ int staged[128];
    staged[threadIdx.x] = row[threadIdx.x];
    if (has_barrier) __syncthreads();
    row[threadIdx.x] = staged[127 - threadIdx.x];
}

int main(int argc, char**) {
    int* row;
    if (hipHostMalloc(&row, 128 * sizeof(int)) != hipSuccess) return 10;
    for (int i = 0; i < 128; i++) row[i] = i;
    reverse<<<1, 128>>>(row, argc == 1);
    if (hipDeviceSynchronize() != hipSuccess) return 10;
    printf("row[0] = %d\n", row[0]);
}

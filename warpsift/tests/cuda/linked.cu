// A kernel whose function and variable are those of linked_library.cu.
#include <cstdio>

extern __device__ int bias;
__device__ int partner(const int* tile);

__global__ void exchange(bool fixed) {
    __shared__ int tile[64];
    tile[threadIdx.x] = threadIdx.x;  // store
    if (fixed) __syncthreads();
    int value = partner(tile);
    if (threadIdx.x == 0) printf("main %d\n", value);
}

int main(int, char** argv) {
    int hundred = 100;
    cudaMemcpyToSymbol(bias, &hundred, sizeof hundred);
    exchange<<<1, 64>>>(argv[2]);
    return cudaDeviceSynchronize();
}

// The first two launches race in shared memory, and the third in global memory.
__global__ void reverse(int *out, bool is_last) {
    __shared__ int tile[64];
    tile[threadIdx.x] = threadIdx.x;
    if (is_last)
        out[64] = threadIdx.x;
    else
        out[threadIdx.x] = tile[63 - threadIdx.x];
}

int main() {
    int *out;
    cudaMalloc(&out, 65 * sizeof(int));
    for (int launch = 0; launch < 3; launch++) {
        reverse<<<1, 64>>>(out, launch == 2);
        cudaDeviceSynchronize();
    }
}

// A sum for each CTA, by CUB.
#include <cub/block/block_reduce.cuh>

__global__ void block_sum(int* sums) {
    using Reduce = cub::BlockReduce<int, 128>;
    __shared__ Reduce::TempStorage scratch;
    int sum = Reduce(scratch).Sum(threadIdx.x);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

int main() {
    int* sums;
    cudaMalloc(&sums, 2 * sizeof(int));
    block_sum<<<2, 128>>>(sums);
    cudaDeviceSynchronize();
}

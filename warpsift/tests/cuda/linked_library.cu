// The other half of linked.cu.
#include <cstdio>

__device__ int bias;

__device__ int partner(const int* tile) {
    int value = tile[threadIdx.x ^ 32] + bias;
    if (threadIdx.x == 0) printf("library %d\n", value);
    return value;
}

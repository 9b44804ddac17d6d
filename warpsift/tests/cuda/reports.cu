// Faults whose reports must speak of the host's allocations, types and launches.
#include <cuda_fp16.h>
#include <string>

template <class T> __global__ void shift(T* values, T fresh) {
    if (threadIdx.x == 0) values[5] = fresh;
    if (threadIdx.x == 32) values[0] = values[5];
}

__global__ void halve(float* values) { values[threadIdx.x] = values[threadIdx.x ^ 1] / 2; }

__global__ void lock_and_leave(int* lock) {
    while (atomicCAS(lock, 0, 1) != 0) {}
}

template <class T> void race(T fresh) {
    T *spare, *values;
    cudaMalloc(&spare, 64);
    cudaMalloc(&values, 8 * sizeof(T));  // allocation
    cudaMemset(values, 0, 8 * sizeof(T));
    shift<<<1, 64>>>(values, fresh);
}

int main(int, char** argv) {
    std::string name = argv[1];
    if (name == "half") race(__float2half(2.5f));
    if (name == "double") race(2.5);
    if (name == "float") {
        float* values;
        cudaMalloc(&values, 8);
        cudaMemset(values, 1, 8);
        halve<<<1, 2>>>(values);
    }
    if (name == "lock") {
        int* lock;
        cudaMalloc(&lock, 4);
        cudaMemset(lock, 0, 4);
        lock_and_leave<<<2, 1>>>(lock);
    }
    cudaDeviceSynchronize();
}

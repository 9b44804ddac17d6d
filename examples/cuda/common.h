// What the examples share: error checks, repeatable inputs, and a digest of results.
#pragma once
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <vector>

#define CHECK(call)                                                                   \
    do {                                                                              \
        cudaError_t status_ = (call);                                                 \
        if (status_ != cudaSuccess) {                                                 \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorName(status_)); \
            exit(10);                                                                 \
        }                                                                             \
    } while (0)

// The first argument, or a million.
inline int element_count(int argc, char** argv) { return argc > 1 ? atoi(argv[1]) : 1000000; }

inline std::vector<int> random_values(int count, int limit) {
    std::vector<int> values(count);
    uint64_t state = 1;
    for (int& value : values) {
        state = state * 6364136223846793005ull + 1442695040888963407ull;
        value = int((state >> 33) % limit);
    }
    return values;
}

template <class T> T* allocate(size_t count) {
    T* memory;
    CHECK(cudaMalloc(&memory, count * sizeof(T)));
    return memory;
}

template <class T> T* upload(const std::vector<T>& values) {
    T* memory = allocate<T>(values.size());
    CHECK(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return memory;
}

template <class T> std::vector<T> download(const T* memory, size_t count) {
    std::vector<T> values(count);
    CHECK(cudaMemcpy(values.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
}

// Prints a digest of what the device computed, and whether the host agrees.
inline void report(const char* name, const std::vector<int>& got, const std::vector<int>& wanted) {
    uint32_t digest = 0;
    for (int value : got) digest = digest * 31 + value;
    printf("%s: %zu values, digest %08x, %s\n", name, got.size(), digest,
           got == wanted ? "right" : "WRONG");
}

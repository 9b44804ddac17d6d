// A timed program prints "seconds S" for its kernels, and exits with 0 if their results are right.
#pragma once
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

inline void require(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(2);
}

template <class T> struct DeviceArray {
    T* data;
    size_t count;

    explicit DeviceArray(const std::vector<T>& values) : count(values.size()) {
        require(cudaMalloc(&data, count * sizeof(T)));
        require(cudaMemcpy(data, values.data(), count * sizeof(T), cudaMemcpyHostToDevice));
    }
    explicit DeviceArray(size_t zeros) : DeviceArray(std::vector<T>(zeros)) {}
    DeviceArray(const DeviceArray&) = delete;
    ~DeviceArray() { cudaFree(data); }

    std::vector<T> read() const {
        std::vector<T> values(count);
        require(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
        return values;
    }
};

// Whole numbers below `limit`, the same on every host. Small ones add exactly as floats, in any order.
template <class T> std::vector<T> random_values(size_t count, unsigned limit, unsigned seed) {
    std::mt19937 generator(seed);
    std::vector<T> values(count);
    for (T& value : values) value = T(generator() % limit);
    return values;
}

template <class Launches> void time_kernels(Launches launches) {
    using Clock = std::chrono::steady_clock;
    require(cudaDeviceSynchronize());
    Clock::time_point start = Clock::now();
    launches();
    require(cudaGetLastError());
    require(cudaDeviceSynchronize());
    printf("seconds %.4f\n", std::chrono::duration<double>(Clock::now() - start).count());
}

inline int exit_status(bool is_right) {
    if (!is_right) fputs("the results are wrong\n", stderr);
    return !is_right;
}

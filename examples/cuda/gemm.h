// Matrices of small whole numbers, whose product is exact in half precision.
#pragma once
#include <cutlass/half.h>

#include "common.h"

using Half = cutlass::half_t;
constexpr int M = 256, N = 256, K = 320;

// D = A B + C. B is column-major, and the others are row-major.
struct Problem {
    std::vector<int> values = random_values(M * K + N * K + M * N, 3);
    const int *host_a = values.data(), *host_b = host_a + M * K, *host_c = host_b + N * K;
    Half *a = halves(host_a, M * K), *b = halves(host_b, N * K), *c = halves(host_c, M * N);
    Half* d = allocate<Half>(M * N);

    static Half* halves(const int* values, int count) {
        std::vector<Half> converted;
        for (int i = 0; i < count; i++) converted.push_back(Half(values[i]));
        return upload(converted);
    }

    void check(const char* name) const {
        std::vector<int> got, wanted(host_c, host_c + M * N);
        for (Half value : download(d, M * N)) got.push_back(int(value));
        for (int i = 0; i < M * N; i++)
            for (int k = 0; k < K; k++) wanted[i] += host_a[i / N * K + k] * host_b[i % N * K + k];
        report(name, got, wanted);
    }
};

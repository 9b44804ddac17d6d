// Thrust's algorithms, each held to the standard library's.
#include <algorithm>
#include <numeric>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

#include "common.h"

struct IsOdd {
    __host__ __device__ bool operator()(int value) const { return value & 1; }
};

static std::vector<int> first(const thrust::device_vector<int>& values, size_t count) {
    return download(thrust::raw_pointer_cast(values.data()), count);
}

int main(int argc, char** argv) {
    const int n = element_count(argc, argv);
    std::vector<int> host = random_values(n, 2000), wanted(n);
    thrust::device_vector<int> values(host.begin(), host.end()), out(n);

    report("reduce", {thrust::reduce(values.begin(), values.end())},
           {std::accumulate(host.begin(), host.end(), 0)});

    thrust::inclusive_scan(values.begin(), values.end(), out.begin());
    std::partial_sum(host.begin(), host.end(), wanted.begin());
    report("scan", first(out, n), wanted);

    auto end = thrust::copy_if(values.begin(), values.end(), out.begin(), IsOdd());
    wanted.erase(std::copy_if(host.begin(), host.end(), wanted.begin(), IsOdd()), wanted.end());
    report("copy_if", first(out, end - out.begin()), wanted);

    thrust::sort(values.begin(), values.end());
    std::sort(host.begin(), host.end());
    report("sort", first(values, n), host);

    // In place, the `unique` of CUDA 13.0 overwrites what other CTAs load, ordered only by relaxed
    // flags, and warpsift reports that. A second argument selects `unique_copy` instead.
    const bool in_place = argc <= 2;
    thrust::device_vector<int>& kept = in_place ? values : out;
    end = in_place ? thrust::unique(values.begin(), values.end())
                   : thrust::unique_copy(values.begin(), values.end(), out.begin());
    host.erase(std::unique(host.begin(), host.end()), host.end());
    report("unique", first(kept, end - kept.begin()), host);
}

// CUB's device-wide algorithms, each held to a loop on the host.
#include <algorithm>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <numeric>

#include "common.h"

constexpr int LIMIT = 2048, BINS = 256, SEGMENT = 3000;

struct IsSmall {
    __host__ __device__ bool operator()(int value) const { return value < LIMIT / 3; }
};

// Calls an algorithm once to size its scratch memory, and once to run.
template <class Algorithm> void with_scratch(Algorithm algorithm) {
    size_t bytes = 0;
    CHECK(algorithm(nullptr, bytes));
    char* scratch = allocate<char>(bytes);
    CHECK(algorithm(scratch, bytes));
    CHECK(cudaFree(scratch));
}

int main(int argc, char** argv) {
    const int n = element_count(argc, argv);
    std::vector<int> host = random_values(n, LIMIT), wanted(n);
    int *in = upload(host), *out = allocate<int>(n + BINS), *count = allocate<int>(1);

    with_scratch([&](void* s, size_t& b) { return cub::DeviceScan::ExclusiveSum(s, b, in, out, n); });
    std::exclusive_scan(host.begin(), host.end(), wanted.begin(), 0);
    report("scan", download(out, n), wanted);

    with_scratch([&](void* s, size_t& b) { return cub::DeviceRadixSort::SortKeys(s, b, in, out, n); });
    wanted = host;
    std::sort(wanted.begin(), wanted.end());
    report("radix sort", download(out, n), wanted);

    with_scratch([&](void* s, size_t& b) {
        return cub::DeviceSelect::If(s, b, in, out, count, n, IsSmall());
    });
    wanted.erase(std::copy_if(host.begin(), host.end(), wanted.begin(), IsSmall()), wanted.end());
    report("select", download(out, download(count, 1)[0]), wanted);

    with_scratch([&](void* s, size_t& b) {
        return cub::DeviceHistogram::HistogramEven(s, b, in, out, BINS + 1, 0, LIMIT, n);
    });
    wanted.assign(BINS, 0);
    for (int value : host) wanted[value / (LIMIT / BINS)]++;
    report("histogram", download(out, BINS), wanted);

    const int segments = (n + SEGMENT - 1) / SEGMENT;
    std::vector<int> bounds(segments + 1);
    for (int i = 0; i <= segments; i++) bounds[i] = std::min(i * SEGMENT, n);
    int* offsets = upload(bounds);
    with_scratch([&](void* s, size_t& b) {
        return cub::DeviceSegmentedReduce::Sum(s, b, in, out, segments, offsets, offsets + 1);
    });
    wanted.assign(segments, 0);
    for (int i = 0; i < n; i++) wanted[i / SEGMENT] += host[i];
    report("segmented reduce", download(out, segments), wanted);
}

// The update step of k-means: each warp adds its points to their buckets, under a lock per bucket.
#include "harness.h"

constexpr int POINTS = 1 << 16, FEATURES = 64, BUCKETS = 1024;

__global__ void add_points(const float* points, const int* labels, int* locks, float* sums, int* sizes) {
    int lane = threadIdx.x % 32, warps = gridDim.x * blockDim.x / 32;
    for (int point = (blockIdx.x * blockDim.x + threadIdx.x) / 32; point < POINTS; point += warps) {
        int bucket = labels[point];
        if (lane == 0) {
            while (atomicCAS(&locks[bucket], 0, 1) != 0) {}
            __threadfence();
            sizes[bucket]++;
        }
        __syncwarp();
        for (int feature = lane; feature < FEATURES; feature += 32)
            sums[bucket * FEATURES + feature] += points[point * FEATURES + feature];
        __syncwarp();
        if (lane == 0) {
            __threadfence();
            atomicExch(&locks[bucket], 0);
        }
    }
}

int main() {
    auto points = random_values<float>(POINTS * FEATURES, 16, 1);
    auto labels = random_values<int>(POINTS, BUCKETS, 2);
    DeviceArray<float> device_points(points), sums(BUCKETS * FEATURES);
    DeviceArray<int> device_labels(labels), locks(BUCKETS), sizes(BUCKETS);
    time_kernels([&] {
        add_points<<<512, 256>>>(device_points.data, device_labels.data, locks.data, sums.data, sizes.data);
    });

    std::vector<float> right_sums(BUCKETS * FEATURES);
    std::vector<int> right_sizes(BUCKETS);
    for (int label : labels) right_sizes[label]++;
    for (int i = 0; i < POINTS * FEATURES; i++) right_sums[labels[i / FEATURES] * FEATURES + i % FEATURES] += points[i];
    return exit_status(sums.read() == right_sums && sizes.read() == right_sizes);
}

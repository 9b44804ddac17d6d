// A histogram whose bins are spread over the shared memory of a cluster's CTAs.
#include <cooperative_groups.h>
#include "harness.h"

constexpr int SAMPLES = 1 << 23, CLUSTER = 4, BINS_PER_CTA = 2048, BINS = CLUSTER * BINS_PER_CTA;

__global__ void __cluster_dims__(CLUSTER) count(const int* samples, unsigned* histogram) {
    __shared__ unsigned bins[BINS_PER_CTA];
    auto cluster = cooperative_groups::this_cluster();
    for (int i = threadIdx.x; i < BINS_PER_CTA; i += blockDim.x) bins[i] = 0;
    cluster.sync();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < SAMPLES; i += gridDim.x * blockDim.x) {
        int bin = samples[i];
        atomicAdd(cluster.map_shared_rank(bins, bin / BINS_PER_CTA) + bin % BINS_PER_CTA, 1);
    }
    cluster.sync();
    histogram += cluster.block_rank() * BINS_PER_CTA;
    for (int i = threadIdx.x; i < BINS_PER_CTA; i += blockDim.x) atomicAdd(&histogram[i], bins[i]);
}

int main() {
    auto samples = random_values<int>(SAMPLES, BINS, 1);
    DeviceArray<int> device_samples(samples);
    DeviceArray<unsigned> histogram(BINS);
    time_kernels([&] { count<<<128 * CLUSTER, 256>>>(device_samples.data, histogram.data); });

    std::vector<unsigned> right(BINS);
    for (int bin : samples) right[bin]++;
    return exit_status(histogram.read() == right);
}

// libcu++ atomics: counters, a ticket that picks the last CTA, and a lock.
#include <algorithm>
#include <cuda/atomic>
#include <numeric>

#include "common.h"

constexpr int BLOCK = 256, BLOCKS = 128, BINS = 64;
using BlockAtomic = cuda::atomic_ref<int, cuda::thread_scope_block>;
using DeviceAtomic = cuda::atomic_ref<int, cuda::thread_scope_device>;

__global__ void histogram(const int* in, int n, int* bins) {
    __shared__ int own[BINS];
    if (threadIdx.x < BINS) own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * BLOCK + threadIdx.x; i < n; i += BLOCKS * BLOCK)
        BlockAtomic(own[in[i] % BINS]).fetch_add(1, cuda::memory_order_relaxed);
    __syncthreads();
    if (threadIdx.x < BINS)
        DeviceAtomic(bins[threadIdx.x]).fetch_add(own[threadIdx.x], cuda::memory_order_relaxed);
}

__device__ int sum_of_share(const int* in, int n) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    int sum = 0;
    for (int i = blockIdx.x * BLOCK + threadIdx.x; i < n; i += BLOCKS * BLOCK) sum += in[i];
    BlockAtomic(total).fetch_add(sum, cuda::memory_order_relaxed);
    __syncthreads();
    return total;
}

__global__ void last_one_sums(const int* in, int n, int* partial, int* tickets, int* out) {
    int sum = sum_of_share(in, n);
    if (threadIdx.x != 0) return;
    partial[blockIdx.x] = sum;
    if (DeviceAtomic(*tickets).fetch_add(1, cuda::memory_order_acq_rel) != BLOCKS - 1) return;
    sum = 0;
    for (int i = 0; i < BLOCKS; i++) sum += partial[i];
    *out = sum;
}

__global__ void sum_under_lock(const int* in, int n, int* lock, int* out) {
    int sum = sum_of_share(in, n);
    if (threadIdx.x != 0) return;
    while (DeviceAtomic(*lock).exchange(1, cuda::memory_order_acquire)) {}
    *out += sum;
    DeviceAtomic(*lock).store(0, cuda::memory_order_release);
}

static int* zeros(int count) { return upload(std::vector<int>(count)); }

int main(int argc, char** argv) {
    const int n = element_count(argc, argv);
    std::vector<int> host = random_values(n, 2000), wanted(BINS);
    const int sum = std::accumulate(host.begin(), host.end(), 0);
    int *in = upload(host), *out = zeros(BINS);

    histogram<<<BLOCKS, BLOCK>>>(in, n, out);
    for (int value : host) wanted[value % BINS]++;
    report("histogram", download(out, BINS), wanted);

    last_one_sums<<<BLOCKS, BLOCK>>>(in, n, allocate<int>(BLOCKS), zeros(1), out);
    report("last one sums", download(out, 1), {sum});

    CHECK(cudaMemset(out, 0, sizeof(int)));
    sum_under_lock<<<BLOCKS, BLOCK>>>(in, n, zeros(1), out);
    report("sum under a lock", download(out, 1), {sum});
}

// Cooperative groups: tiles, coalesced groups, a grid barrier and a cluster's shared memory.
#include <algorithm>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <numeric>

#include "common.h"

namespace cg = cooperative_groups;
constexpr int BLOCK = 256;

__device__ int block_sum(int value) {
    __shared__ int sums[BLOCK / 32];
    auto block = cg::this_thread_block();
    auto warp = cg::tiled_partition<32>(block);
    value = cg::reduce(warp, value, cg::plus<int>());
    if (warp.thread_rank() == 0) sums[warp.meta_group_rank()] = value;
    block.sync();
    value = cg::reduce(warp, warp.thread_rank() < BLOCK / 32 ? sums[warp.thread_rank()] : 0,
                       cg::plus<int>());
    block.sync();
    return value;
}

__global__ void grid_sum(const int* in, int n, int* partial, int* out) {
    auto grid = cg::this_grid();
    int sum = 0;
    for (int i = grid.thread_rank(); i < n; i += grid.size()) sum += in[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) partial[blockIdx.x] = sum;
    grid.sync();
    if (blockIdx.x != 0) return;
    sum = 0;
    for (int i = threadIdx.x; i < gridDim.x; i += BLOCK) sum += partial[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) *out = sum;
}

__global__ void tile_scan(const int* in, int n, int* out) {
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    int i = cg::this_grid().thread_rank();
    int sum = cg::inclusive_scan(tile, i < n ? in[i] : 0);
    if (i < n) out[i] = sum;
}

// One atomic for each group of lanes that keeps a value.
__global__ void keep_rare(const int* in, int n, int* out, int* count) {
    int i = cg::this_grid().thread_rank();
    if (i >= n || in[i] % 16 != 0) return;
    auto active = cg::coalesced_threads();
    int first = 0;
    if (active.thread_rank() == 0) first = atomicAdd(count, active.size());
    out[active.shfl(first, 0) + active.thread_rank()] = in[i];
}

__global__ void swap_with_neighbour(const int* in, int* out) {
    __shared__ int tile[BLOCK];
    auto cluster = cg::this_cluster();
    int i = cg::this_grid().thread_rank();
    tile[threadIdx.x] = in[i];
    cluster.sync();
    out[i] = cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[threadIdx.x];
    cluster.sync();
}

int main(int argc, char** argv) {
    int n = element_count(argc, argv), blocks = (n + BLOCK - 1) / BLOCK, multiprocessors;
    std::vector<int> host = random_values(n, 2000), wanted(n);
    int *in = upload(host), *out = allocate<int>(n), *count = upload(std::vector<int>{0});

    CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    int* partial = allocate<int>(multiprocessors);
    void* arguments[] = {&in, &n, &partial, &out};
    CHECK(cudaLaunchCooperativeKernel((void*)grid_sum, multiprocessors, BLOCK, arguments));
    report("grid sum", download(out, 1), {std::accumulate(host.begin(), host.end(), 0)});

    tile_scan<<<blocks, BLOCK>>>(in, n, out);
    for (int i = 0; i < n; i++) wanted[i] = host[i] + (i % 16 ? wanted[i - 1] : 0);
    report("tile scan", download(out, n), wanted);

    keep_rare<<<blocks, BLOCK>>>(in, n, out, count);
    std::vector<int> kept = download(out, download(count, 1)[0]);
    auto is_rare = [](int value) { return value % 16 == 0; };
    wanted.erase(std::copy_if(host.begin(), host.end(), wanted.begin(), is_rare), wanted.end());
    std::sort(kept.begin(), kept.end());
    std::sort(wanted.begin(), wanted.end());
    report("coalesced filter", kept, wanted);

    const int pairs = n / (2 * BLOCK);
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config = {dim3(2 * pairs), dim3(BLOCK), 0, 0, &cluster, 1};
    CHECK(cudaLaunchKernelEx(&config, swap_with_neighbour, in, out));
    wanted.resize(2 * pairs * BLOCK);
    for (size_t i = 0; i < wanted.size(); i++) wanted[i] = host[i ^ BLOCK];
    report("cluster swap", download(out, wanted.size()), wanted);
}

// Breadth-first search, one launch for each level. Compare-and-swap claims a vertex. Each CTA queues
// its claims in shared memory, and then reserves room for them in the next frontier.
#include "harness.h"

constexpr int VERTICES = 1 << 18, MAX_DEGREE = 12, THREADS = 256, UNSEEN = -1;

__global__ void expand(const int* starts, const int* edges, int* depths, int depth, const int* frontier, int size,
                       int* next, int* next_size) {
    __shared__ int queue[THREADS * MAX_DEGREE], queued, base;
    if (threadIdx.x == 0) queued = 0;
    __syncthreads();
    int at = blockIdx.x * THREADS + threadIdx.x;
    if (at < size) {
        int vertex = frontier[at];
        for (int edge = starts[vertex], end = starts[vertex + 1]; edge < end; edge++) {
            int neighbour = edges[edge];
            if (atomicCAS(&depths[neighbour], UNSEEN, depth) == UNSEEN) queue[atomicAdd(&queued, 1)] = neighbour;
        }
    }
    __syncthreads();
    if (threadIdx.x == 0) base = atomicAdd(next_size, queued);
    __syncthreads();
    for (int i = threadIdx.x; i < queued; i += THREADS) next[base + i] = queue[i];
}

int main() {
    std::vector<int> starts{0}, depths(VERTICES, UNSEEN);
    for (int degree : random_values<int>(VERTICES, MAX_DEGREE, 1)) starts.push_back(starts.back() + degree + 1);
    auto edges = random_values<int>(starts.back(), VERTICES, 2);
    depths[0] = 0;
    DeviceArray<int> device_starts(starts), device_edges(edges), device_depths(depths);
    DeviceArray<int> even(VERTICES), odd(VERTICES), next_size(1);
    time_kernels([&] {
        int *frontier = even.data, *next = odd.data;
        for (int depth = 1, size = 1; size > 0; depth++) {
            require(cudaMemset(next_size.data, 0, sizeof(int)));
            expand<<<(size + THREADS - 1) / THREADS, THREADS>>>(device_starts.data, device_edges.data,
                device_depths.data, depth, frontier, size, next, next_size.data);
            size = next_size.read()[0];
            std::swap(frontier, next);
        }
    });

    std::vector<int> reached{0};
    for (size_t i = 0; i < reached.size(); i++) {
        int vertex = reached[i];
        for (int edge = starts[vertex]; edge < starts[vertex + 1]; edge++) {
            if (depths[edges[edge]] != UNSEEN) continue;
            depths[edges[edge]] = depths[vertex] + 1;
            reached.push_back(edges[edge]);
        }
    }
    return exit_status(device_depths.read() == depths);
}

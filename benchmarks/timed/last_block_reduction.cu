// Sums each row of a matrix in one launch. CTAs publish partial sums with __threadfence and take a
// ticket. The one with a row's last ticket adds them up.
#include <numeric>
#include "harness.h"

constexpr int ROWS = 32, COLUMNS = 1 << 19, CTAS_PER_ROW = 512, THREADS = 256;

// Thread 0 gets the result.
__device__ unsigned sum_over_cta(const unsigned* values, int first, int end, int step) {
    __shared__ unsigned warp_sums[THREADS / 32];
    unsigned sum = 0;
    for (int i = first + threadIdx.x; i < end; i += step) sum += values[i];
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0)
        for (int warp = 1; warp < THREADS / 32; warp++) sum += warp_sums[warp];
    return sum;
}

__global__ void sum_rows(const unsigned* matrix, unsigned* partials, unsigned* tickets, unsigned* sums) {
    __shared__ bool is_last;
    int row = blockIdx.y;
    partials += row * CTAS_PER_ROW;
    unsigned partial = sum_over_cta(matrix + row * COLUMNS, blockIdx.x * THREADS, COLUMNS, CTAS_PER_ROW * THREADS);
    if (threadIdx.x == 0) {
        partials[blockIdx.x] = partial;
        __threadfence();
        is_last = atomicAdd(&tickets[row], 1) == CTAS_PER_ROW - 1;
        __threadfence();
    }
    __syncthreads();
    if (!is_last) return;
    unsigned sum = sum_over_cta(partials, 0, CTAS_PER_ROW, THREADS);
    if (threadIdx.x == 0) sums[row] = sum;
}

int main() {
    auto matrix = random_values<unsigned>(ROWS * COLUMNS, 1000, 1);
    DeviceArray<unsigned> device_matrix(matrix), partials(ROWS * CTAS_PER_ROW), tickets(ROWS), sums(ROWS);
    time_kernels([&] {
        sum_rows<<<dim3(CTAS_PER_ROW, ROWS), THREADS>>>(device_matrix.data, partials.data, tickets.data, sums.data);
    });

    std::vector<unsigned> right;
    for (auto row = matrix.begin(); row != matrix.end(); row += COLUMNS) right.push_back(std::accumulate(row, row + COLUMNS, 0u));
    return exit_status(sums.read() == right);
}

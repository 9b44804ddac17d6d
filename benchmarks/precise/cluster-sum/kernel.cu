// Each cluster of four CTAs sums 4,096 values: a tree in every CTA, then a read of the other three
// CTAs' shared memory. Every thread writes its values less that sum.
#include <cooperative_groups.h>

constexpr int THREADS = 256, ITEMS = 4, CTAS = 4;

extern "C" __global__ void __cluster_dims__(CTAS) centre(const unsigned* in, unsigned* out) {
  __shared__ unsigned sums[THREADS];
  auto cluster = cooperative_groups::this_cluster();
  unsigned t = threadIdx.x, first = blockIdx.x * THREADS * ITEMS + t, values[ITEMS], sum = 0;
  for (int i = 0; i < ITEMS; ++i) sum += values[i] = in[first + i * THREADS];
  sums[t] = sum;
  for (unsigned half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) sums[t] += sums[t + half];
  }
  cluster.sync();
  unsigned total = 0;
  for (int rank = 0; rank < CTAS; ++rank) total += *cluster.map_shared_rank(sums, rank);
  cluster.sync();
  for (int i = 0; i < ITEMS; ++i) out[first + i * THREADS] = values[i] - total;
}

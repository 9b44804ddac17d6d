// Stream compaction. A CTA packs the indices of its odd inputs in shared memory, and reserves room
// for them with atomicAdd. Their order depends on the schedule, so `out` holds each CTA's count.
constexpr int THREADS = 256, ITEMS = 4;

extern "C" __global__ void compact(const unsigned* in, unsigned* length, unsigned* kept,
                                   unsigned* out) {
  __shared__ unsigned packed[THREADS * ITEMS], per_warp[THREADS / 32], base;
  unsigned t = threadIdx.x, lane = t % 32, first = blockIdx.x * THREADS * ITEMS, count = 0;
  for (int i = 0; i < ITEMS; ++i) {
    unsigned index = first + i * THREADS + t;
    bool is_kept = in[index] & 1;
    unsigned votes = __ballot_sync(0xffffffffu, is_kept);
    if (lane == 0) per_warp[t / 32] = __popc(votes);
    __syncthreads();
    unsigned place = count + __popc(votes & ((1u << lane) - 1));
    for (unsigned w = 0; w < THREADS / 32; ++w) {
      if (w < t / 32) place += per_warp[w];
      count += per_warp[w];
    }
    if (is_kept) packed[place] = index;
    __syncthreads();
  }
  if (t == 0) base = atomicAdd(length, out[blockIdx.x] = count);
  __syncthreads();
  for (unsigned i = t; i < count; i += THREADS) kept[base + i] = packed[i];
}

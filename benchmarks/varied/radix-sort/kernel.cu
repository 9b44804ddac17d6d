// CUB's block radix sort of 1,024 keys: scattered shared stores and 16-bit counters.
#include <cub/block/block_radix_sort.cuh>

extern "C" __global__ void sort(const unsigned* in, unsigned* out) {
  using Sort = cub::BlockRadixSort<unsigned, 256, 4>;
  __shared__ Sort::TempStorage scratch;
  unsigned first = (blockIdx.x * 256 + threadIdx.x) * 4, keys[4];
  for (int j = 0; j < 4; ++j) keys[j] = (first + j + in[first + j]) * 2246822519u;
  Sort(scratch).Sort(keys);
  for (int j = 0; j < 4; ++j) out[first + j] = keys[j];
}

// Scales each row of halves in place by its mean square, summed with shuffles.
#include <cuda_fp16.h>

extern "C" __global__ void normalise(__half2* rows, int pairs) {
  __shared__ float partial[8];
  __half2* row = rows + blockIdx.x * pairs;
  float sum = 0;
  for (int i = threadIdx.x; i < pairs; i += 256) {
    float2 square = __half22float2(__hmul2(row[i], row[i]));
    sum += square.x + square.y;
  }
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < 8; ++warp) sum += partial[warp];
  __half2 scale = __float2half2_rn(2 * pairs / sum);
  for (int i = threadIdx.x; i < pairs; i += 256) row[i] = __hmul2(row[i], scale);
}

// Collatz stopping times: each lane loops a different number of times. A shared tree takes the longest.
extern "C" __global__ void longest(unsigned* out) {
  __shared__ unsigned best[256];
  unsigned t = threadIdx.x, steps = 0;
  for (unsigned long long n = blockIdx.x * 256 + t + 1; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
  best[t] = steps;
  for (unsigned half = 128; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) best[t] = max(best[t], best[t + half]);
  }
  if (t == 0) out[blockIdx.x] = best[0];
}

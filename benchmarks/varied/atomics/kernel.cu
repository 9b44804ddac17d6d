// Scattered reductions: a maximum in shared memory and a count in global memory for each input.
extern "C" __global__ void tally(const unsigned* in, unsigned* out, unsigned* peaks, unsigned n) {
  __shared__ unsigned peak[256];
  unsigned t = threadIdx.x;
  peak[t] = 0;
  __syncthreads();
  for (unsigned i = blockIdx.x * 256 + t; i < n; i += gridDim.x * 256) {
    unsigned key = (i + in[i]) * 2246822519u;
    atomicMax(&peak[key >> 24], i);
    atomicAdd(&out[key >> 16], 1u);
  }
  __syncthreads();
  atomicMax(&peaks[t], peak[t]);
}

// Built with -G: calls, generic addresses and a local array. Each output is a median of five.
__device__ void order(int& a, int& b) {
  if (a > b) {
    int larger = a;
    a = b, b = larger;
  }
}

extern "C" __global__ void median(const int* in, int* out) {
  __shared__ int line[256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t, window[5];
  line[t] = in[i] * (i % 13);
  __syncthreads();
  for (int j = 0; j < 5; ++j) window[j] = line[(t + j) % 256];
  for (int pass = 0; pass < 3; ++pass)
    for (int j = 0; j < 4 - pass; ++j) order(window[j], window[j + 1]);
  out[i] = window[2];
}

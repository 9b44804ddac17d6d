// Each thread follows scattered indices through a large global table and a small shared one.
extern "C" __global__ void gather(const unsigned* table, unsigned* out, unsigned mask) {
  __shared__ unsigned salt[1024];
  for (unsigned j = threadIdx.x; j < 1024; j += blockDim.x) salt[j] = j * 40503u + table[j];
  __syncthreads();
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, at = i;
  for (int hop = 0; hop < 16; ++hop) at = at * 2654435761u + table[at >> 8 & mask] + salt[at >> 22];
  out[i] = at;
}

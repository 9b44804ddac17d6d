// A tiled product of 128 x 4,096 and 4,096 x 128 floats. CTAs share out K and add with atomicAdd.
constexpr int N = 128, K = 4096, TILE = 16, SLICE = 256;

extern "C" __global__ void split_k(const float* a, const float* b, float* out) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int k = blockIdx.z * SLICE; k < (blockIdx.z + 1) * SLICE; k += TILE) {
    left[y][x] = a[row * K + k + x];
    right[y][x] = b[(k + y) * N + column];
    __syncthreads();
    for (int i = 0; i < TILE; ++i) sum += left[y][i] * right[i][x];
    __syncthreads();
  }
  atomicAdd(&out[row * N + column], sum);
}

// sums LAUNCHES CTAS [racy]: each launch adds up buffers of its own. It is both CUDA and HIP.

#include <cstdlib>

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define API(name) hip##name
#else
#define API(name) cuda##name
#endif

constexpr int BLOCK = 256;

__global__ void sum(const int *in, int *total, bool is_racy) {
  __shared__ int partial[BLOCK];
  int t = threadIdx.x;
  partial[t] = in[blockIdx.x * BLOCK + t] + 1;
  for (int stride = BLOCK / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (t < stride) partial[t] += partial[t + stride];
  }
  if (t == 0 && is_racy) *total += partial[0];
  if (t == 0 && !is_racy) atomicAdd(total, partial[0]);
}

int main(int count, char **words) {
  int launches = atoi(words[1]), ctas = atoi(words[2]), result = 0;
  size_t bytes = sizeof(int) * BLOCK * ctas;
  int *in, *total;
  for (int launch = 0; launch < launches; launch++) {
    (void)API(Malloc)(&in, bytes);
    (void)API(Malloc)(&total, sizeof(int));
    (void)API(Memset)(in, 0, bytes);
    (void)API(Memset)(total, 0, sizeof(int));
    sum<<<ctas, BLOCK>>>(in, total, count > 3);
  }
  (void)API(Memcpy)(&result, total, sizeof(int), API(MemcpyDeviceToHost));
  return count > 3 || result == BLOCK * ctas ? 0 : 9;
}

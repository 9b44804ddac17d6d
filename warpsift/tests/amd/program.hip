#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>

#include <cassert>
#include <cstdio>

__constant__ int step;

// The count is not that of the threads, so the assertion fails.
// warpsift: --grid 2 --block 64 --cooperative --arg i32[128] --arg i32[128] --arg 100
static __global__ void reverse(int* staged, int* out, int count) {
  const int own = blockIdx.x * blockDim.x + threadIdx.x;
  assert(count == gridDim.x * blockDim.x);
  staged[own] = own * step;
#ifndef UNORDERED
  cooperative_groups::this_grid().sync();
#endif
  out[own] = staged[(own + 64) % count];
  if (own == 7)
    printf("thread %d of %s, took %d and %.2f\n", own,
           "a rather long name, longer than one packet can hold", -out[own], step / 2.0);
}

int main() {
  hipDeviceProp_t device;
  int count = 128, three = 3, *staged, *out, *results;
  (void)hipGetDeviceProperties(&device, 0);
  printf("%s %d\n", device.gcnArchName, device.warpSize);
  (void)hipMalloc(&staged, count * sizeof(int));
  (void)hipMalloc(&out, count * sizeof(int));
  (void)hipHostMalloc(&results, count * sizeof(int));
  (void)hipMemcpyToSymbol(HIP_SYMBOL(step), &three, sizeof three);
  void* arguments[] = {&staged, &out, &count};
  (void)hipLaunchCooperativeKernel(reinterpret_cast<void*>(reverse), 2, 64, arguments, 0, nullptr);
  (void)hipMemcpyWithStream(results, out, count * sizeof(int), hipMemcpyDeviceToHost, nullptr);
  printf("last %d\n%s\n", results[0], hipGetErrorName(hipSetDevice(9)));
  return hipFree(results);
}

// Calls whose arguments differ from those of CUDA 13.
#include <hip/hip_runtime.h>

#include <cstdio>

int main() {
  int* words;
  hipStream_t stream;
  hipGraph_t graph, captured = nullptr;
  hipStreamCaptureStatus status;
  const hipGraphNode_t* nodes;
  unsigned long long id;
  size_t count = 9;
  int failed = hipMalloc(&words, 8) | hipStreamCreate(&stream);
  failed |= hipMemset(words, 0, 8);
  failed |= hipMemcpy(words, words + 1, 4, hipMemcpyDeviceToDeviceNoCU);
  failed |= hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal);
  failed |= hipStreamGetCaptureInfo(stream, &status, &id);
  failed |= hipStreamGetCaptureInfo_v2(stream, &status, &id, &captured, &nodes, &count);
  failed |= hipStreamEndCapture(stream, &graph);
  printf("%d %d %zu\n", failed, graph == captured, count);
  return hipFree(words);
}

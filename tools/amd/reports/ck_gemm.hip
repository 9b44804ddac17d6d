// One tile of Composable Kernel's GEMM with extra inputs, whose scratch is `__restrict__`.

#include <cstdio>
#include <vector>

#include "ck/ck.hpp"
#include "ck/tensor_operation/gpu/device/impl/device_gemm_multiple_d_xdl_cshuffle.hpp"
#include "ck/tensor_operation/gpu/element/element_wise_operation.hpp"

using Half = ck::half_t;
using Rows = ck::tensor_layout::gemm::RowMajor;
using Columns = ck::tensor_layout::gemm::ColumnMajor;
using Unchanged = ck::tensor_operation::element_wise::PassThrough;
template <int... Sizes>
using Of = ck::Sequence<Sizes...>;

// 256 threads on a tile of 128 by 128 by 32, in MFMAs of 32 by 32.
#define FACTOR_COPY Of<4, 64, 1>, Of<1, 0, 2>, Of<1, 0, 2>, 2, 8, 8, 1
using Gemm = ck::tensor_operation::device::DeviceGemmMultipleD_Xdl_CShuffle<
    Rows, Columns, ck::Tuple<>, Rows, Half, Half, float, Half, ck::Tuple<>, Half, Unchanged,
    Unchanged, Unchanged, ck::tensor_operation::device::GemmSpecialization::Default, 1, 256, 128,
    128, 32, 8, 8, 32, 32, 2, 2, FACTOR_COPY, FACTOR_COPY, 1, 1, Of<1, 32, 1, 8>, 8>;

constexpr int SIDE = 128, DEPTH = 96;

Half* on_device(const std::vector<Half>& values) {
  Half* copy;
  (void)hipMalloc(&copy, values.size() * sizeof(Half));
  (void)hipMemcpy(copy, values.data(), values.size() * sizeof(Half), hipMemcpyHostToDevice);
  return copy;
}

int main() {
  std::vector<Half> a(SIDE * DEPTH), b(SIDE * DEPTH), c(SIDE * SIDE);
  for (int i = 0; i < SIDE * DEPTH; ++i) a[i] = i % 5 - 2, b[i] = i % 7 - 3;
  Half* product = on_device(c);
  auto argument = Gemm::MakeArgument(on_device(a), on_device(b), {}, product, SIDE, SIDE, DEPTH,
                                     DEPTH, DEPTH, {}, SIDE, {}, {}, {});
  Gemm::MakeInvoker().Run(argument);
  (void)hipMemcpy(c.data(), product, c.size() * sizeof(Half), hipMemcpyDeviceToHost);
  int wrong = 0;
  for (int i = 0; i < SIDE * SIDE; ++i) {
    float sum = 0;
    for (int k = 0; k < DEPTH; ++k) sum += a[i / SIDE * DEPTH + k] * b[i % SIDE * DEPTH + k];
    wrong += sum != float(c[i]);
  }
  printf("%d wrong\n", wrong);
  return wrong ? 3 : 0;
}

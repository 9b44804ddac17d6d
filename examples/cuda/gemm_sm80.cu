// A CUTLASS GEMM for Ampere: three stages of cp.async feed mma.sync.
#include <cutlass/gemm/device/gemm.h>

#include "gemm.h"

using cutlass::layout::ColumnMajor, cutlass::layout::RowMajor;
using Gemm = cutlass::gemm::device::Gemm<Half, RowMajor, Half, ColumnMajor, Half, RowMajor, float,
                                         cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80>;

int main() {
    Problem p;
    Gemm::Arguments arguments({M, N, K}, {p.a, K}, {p.b, K}, {p.c, N}, {p.d, N},
                              {1.f, 1.f});
    Gemm gemm;
    if (gemm(arguments) != cutlass::Status::kSuccess) return 11;
    p.check("gemm");
}

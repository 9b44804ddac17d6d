// A CUTLASS GEMM for Ampere: three stages of cp.async feed mma.sync.
#include <cutlass/gemm/device/gemm.h>

#include "gemm.h"

using cutlass::layout::ColumnMajor, cutlass::layout::RowMajor;
using Gemm = cutlass::gemm::device::Gemm<Half, RowMajor, Half, ColumnMajor, Half, RowMajor, float,
                                         cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80>;

int main() {
    Problem p;
    cutlass::Status status =
        Gemm()({{p.M, p.N, p.K}, {p.a, p.K}, {p.b, p.K}, {p.c, p.N}, {p.d, p.N}, {1.f, 1.f}});
    if (status != cutlass::Status::kSuccess) return 11;
    p.check("gemm");
}

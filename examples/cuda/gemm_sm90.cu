// A CUTLASS GEMM for Hopper: clusters of two, and a producer warp whose TMA feeds wgmma.
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "gemm.h"

namespace epilogue = cutlass::epilogue;
namespace gemm = cutlass::gemm;
using cutlass::arch::OpClassTensorOp, cutlass::arch::Sm90;
using cutlass::layout::ColumnMajor, cutlass::layout::RowMajor;

using Tile = cute::Shape<cute::_128, cute::_64, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
using Epilogue = epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, epilogue::collective::EpilogueTileAuto, float, float,
    Half, RowMajor, 8, Half, RowMajor, 8, epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Half, RowMajor, 8, Half, ColumnMajor, 8, float, Tile, Cluster,
    gemm::collective::StageCount<3>, gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Gemm = gemm::device::GemmUniversalAdapter<
    gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>>;

static auto rows_of(int64_t length) { return cute::make_stride(length, cute::_1{}, int64_t(0)); }

int main() {
    Problem p;
    Gemm::Arguments arguments{gemm::GemmUniversalMode::kGemm,
                              {M, N, K, 1},
                              {p.a, rows_of(K), p.b, rows_of(K)},
                              {{1.f, 1.f}, p.c, rows_of(N), p.d, rows_of(N)}};
    char* workspace = allocate<char>(Gemm::get_workspace_size(arguments));
    if (Gemm().run(arguments, workspace) != cutlass::Status::kSuccess) return 11;
    p.check("gemm");
}

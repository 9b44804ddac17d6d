import triton
import triton.language as tl


@triton.jit
def sum_rows(values: tl.tensor, sums: tl.tensor, COLUMNS: tl.constexpr) -> None:
    row = tl.program_id(0)
    tl.store(sums + row, tl.sum(tl.load(values + row * COLUMNS + tl.arange(0, COLUMNS))))

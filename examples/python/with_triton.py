"""Shifts a row in place. `warpsift run with_triton.py -- racy` drops the barrier."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def shift_left(row, HAS_BARRIER: tl.constexpr):
    at = tl.arange(0, 128)
    values = tl.load(row + at + 1)
    if HAS_BARRIER:
        tl.debug_barrier()
    tl.store(row + at, values)


row = torch.arange(129, device="cuda")
shift_left[(1,)](row, HAS_BARRIER="racy" not in sys.argv)
print(row[:4].tolist())

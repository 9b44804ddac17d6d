"""Reverses a row through shared memory. `warpsift run with_numba.py -- racy` drops the barrier."""

import sys

import numpy as np
from numba import cuda

HAS_BARRIER = "racy" not in sys.argv


@cuda.jit
def reverse(row):
    staged = cuda.shared.array(64, np.int32)
    staged[cuda.threadIdx.x] = row[cuda.threadIdx.x]
    if HAS_BARRIER:
        cuda.syncthreads()
    row[cuda.threadIdx.x] = staged[63 - cuda.threadIdx.x]  # the racing read


row = cuda.to_device(np.arange(64, dtype=np.int32))
reverse[1, 64](row)
assert (row.copy_to_host() == np.arange(64)[::-1]).all()

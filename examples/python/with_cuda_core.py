"""Reverses a row through shared memory. `warpsift run with_cuda_core.py -- racy` drops the barrier."""

import sys

import numpy as np
from cuda.bindings import runtime
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

SOURCE = """
extern "C" __global__ void reverse(int* row, int has_barrier) {
    __shared__ int staged[64];
    staged[threadIdx.x] = row[threadIdx.x];
    if (has_barrier) __syncthreads();
    row[threadIdx.x] = staged[63 - threadIdx.x];  // the racing read
}
"""

device = Device()
device.set_current()
program = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}"))
reverse = program.compile("cubin").get_kernel("reverse")
row, either_way = np.arange(64, dtype=np.int32), runtime.cudaMemcpyKind.cudaMemcpyDefault
_, on_device = runtime.cudaMalloc(row.nbytes)
runtime.cudaMemcpy(on_device, row.ctypes.data, row.nbytes, either_way)
has_barrier = np.int32("racy" not in sys.argv)
launch(device.default_stream, LaunchConfig(grid=1, block=64), reverse, on_device, has_barrier)
runtime.cudaMemcpy(row.ctypes.data, on_device, row.nbytes, either_way)
assert (row == np.arange(64)[::-1]).all()

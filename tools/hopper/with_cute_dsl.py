"""Compiles the kernels of `kernels/cute_dsl.py`, with no GPU."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import references
from launch import Compiled, Data

# The DSL reads its settings as it is imported.
DUMPS = tempfile.TemporaryDirectory()
os.environ.update(
    CUTE_DSL_ARCH="sm_90a", CUTE_DSL_KEEP="ptx", CUTE_DSL_LINEINFO="1", CUTE_DSL_DUMP_DIR=DUMPS.name
)

import cutlass
from cutlass.cute.runtime import make_ptr
from kernels import cute_dsl

TYPES = {"f16": cutlass.Float16, "f32": cutlass.Float32}
SOURCES = {"cute_dsl.py": Path(cute_dsl.__file__).read_text()}


def ptx_of(kernel: Any, data: Data) -> str:
    pointers = [
        make_ptr(TYPES[array.dtype], 0, cutlass.AddressSpace.gmem, assumed_align=16)
        for array in data.buffers.values()
    ]
    return str(cutlass.cute.compile(kernel, *pointers).__ptx__)


def gemm(
    m: int, n: int, k: int, consumers: int = 1, cluster: int = 1, bug: str = ""
) -> tuple[Compiled, Data]:
    data, rows = references.gemm(m, n, k, total="f16"), 64 * consumers
    # The DSL's host code builds the maps, so they are stated again here.
    tensor_maps = {}
    for (name, array), box_rows in zip(data.buffers.items(), [rows, 64 // cluster, rows]):
        height, width = array.shape
        tensor_maps[f"{name}_map"] = {
            "buffer": name,
            "dims": [width, height],
            "strides": [2 * width],
            "box": [64, box_rows],
            "swizzle": 128,
        }
    launch = {
        "grid": [m // rows, n // 64],
        "block": 128 * (consumers + 1),
        "cluster": cluster,
        "shared_bytes": 1024 + 128 * (cute_dsl.STAGES * (rows + 64) + rows),
        "args": [*tensor_maps, {"bytes": "00"}],
    }
    ptx = ptx_of(cute_dsl.Gemm(m, n, k, consumers, cluster, bug), data)
    return Compiled(ptx, launch, tensor_maps, SOURCES), data


def column_sums(rows: int, bug: str = "") -> tuple[Compiled, Data]:
    data = references.column_sums(rows)
    shared_bytes = (16 + 512) * cute_dsl.STAGES
    launch = {"grid": 1, "block": 160, "shared_bytes": shared_bytes, "args": list(data.buffers)}
    return Compiled(ptx_of(cute_dsl.ColumnSums(rows, bug), data), launch, {}, SOURCES), data


CASES: dict[str, Callable[[], tuple[Compiled, Data]]] = {
    "gemm": partial(gemm, 64, 64, 256),
    "gemm.early-release": partial(gemm, 64, 64, 256, bug="early-release"),
    "gemm.no-proxy-fence": partial(gemm, 64, 64, 256, bug="no-proxy-fence"),
    "gemm-two-consumers": partial(gemm, 256, 128, 320, consumers=2),
    "gemm-multicast": partial(gemm, 128, 64, 256, cluster=2),
    "gemm-multicast.no-tail": partial(gemm, 128, 64, 256, cluster=2, bug="no-tail"),
    "gemm-multicast-four": partial(gemm, 512, 128, 320, consumers=2, cluster=4),
    "column-sums": partial(column_sums, 6),
    "column-sums.short-count": partial(column_sums, 6, bug="short-count"),
}

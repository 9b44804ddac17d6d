"""Compiles the kernels of `kernels/tile_lang.py`, with no GPU. It needs nvcc on the path."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import references
import tilelang
from kernels import tile_lang
from launch import Compiled, Data, Table
from tilelang import env, tvm

TARGET = tvm.target.Target({"kind": "cuda", "arch": "sm_90a"})
SWIZZLE_BYTES = [0, 32, 64, 128]


def ptx_of(source: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(source)
        includes = [f"-I{env.TILELANG_TEMPLATE_PATH}", f"-I{env.CUTLASS_INCLUDE_DIR}"]
        flags = ["-std=c++20", "-arch=sm_90a", "-ptx", "-lineinfo", "-w"]
        subprocess.run(["nvcc", *flags, *includes, "kernel.cu"], cwd=folder, check=True)
        return Path(folder, "kernel.ptx").read_text()


def tensor_map(call: list[Any]) -> Table:
    """Reads the arguments that the host code would pass to `cuTensorMapEncodeTiled`."""
    rank, buffer, numbers = int(call[3]), call[4].name, [int(number) for number in call[5:]]
    dims, strides, box, steps = (numbers[rank * part : rank * (part + 1)] for part in range(4))
    return {
        "buffer": buffer,
        "dims": dims,
        "strides": strides[1:],
        "box": box,
        "element_strides": steps,
        "swizzle": SWIZZLE_BYTES[numbers[4 * rank + 1]],
    }


def lower(
    function: Any, data: Data, specialised: bool = True, without: str = ""
) -> tuple[Compiled, Data]:
    """`without` is a statement to take out of the generated CUDA, which plants a bug."""
    config = {"tl.disable_warp_specialized": not specialised}
    with tvm.transform.PassContext(opt_level=3, config=config), TARGET:
        lowered = tilelang.lower(function, target=TARGET)
    (host,), (device,) = lowered.host_mod.functions.values(), lowered.device_mod.functions.values()
    extents = device.attrs["thread_extent"]
    grid, block = (
        [int(extents.get(f"{index}.{axis}", 1)) for axis in "xyz"]
        for index in ("blockIdx", "threadIdx")
    )
    launch = {
        "grid": grid,
        "block": block,
        "shared_bytes": int(device.attrs.get("dyn_shared_memory_buf", 0)),
        "args": [parameter.name for parameter in device.params],
    }
    calls = host.attrs.get("tma_descriptor_args", {})
    maps = dict(sorted((name.name, tensor_map(list(call))) for name, call in calls.items()))
    source = lowered.kernel_source.replace(without, "")
    return Compiled(ptx_of(source), launch, maps, {"kernel.cu": source}), data


CASES: dict[str, Callable[[], tuple[Compiled, Data]]] = {
    "gemm": lambda: lower(tile_lang.gemm(128, 64, 256), references.gemm(128, 64, 256)),
    "gemm.no-wait": lambda: lower(
        tile_lang.gemm(128, 64, 256),
        references.gemm(128, 64, 256),
        without="tl::warpgroup_wait<0>();",
    ),
    "attention": lambda: lower(
        tile_lang.attention(128, 256, 0.01), references.attention(128, 256, 0.01)
    ),
    "gemm-ragged": lambda: lower(
        tile_lang.gemm(200, 72, 296, stages=3, threads=256, rows=128), references.gemm(200, 72, 296)
    ),
    "gemm-unspecialised": lambda: lower(
        tile_lang.gemm(128, 64, 320, stages=3), references.gemm(128, 64, 320), specialised=False
    ),
    "gemm-int8": lambda: lower(
        tile_lang.gemm(128, 64, 256, dtype="int8", total="int32"),
        references.gemm(128, 64, 256, "i8", "i32"),
    ),
    "split-k": lambda: lower(tile_lang.split_k(64, 128, 256, 2), references.split_k(64, 128, 256)),
    "rms-norm": lambda: lower(tile_lang.rms_norm(4, 512), references.rms_norm(4, 512)),
    "row-scan": lambda: lower(tile_lang.row_scan(32, 64), references.row_scan(32, 64)),
}

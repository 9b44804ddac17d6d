"""Runs the kernels that generate.py wrote on a Hopper GPU, and saves each `results.npy`."""

import argparse
import ctypes
import tomllib
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

# In the order of the driver's codes.
ELEMENTS = ["u8", "u16", "u32", "i32", "u64", "i64", "f16", "f32", "f64", "bf16"]
SWIZZLES = [0, 32, 64, 128]


class Driver:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        context = c_void_p()
        self("cuInit", 0)
        self("cuDevicePrimaryCtxRetain", byref(context), 0)
        self("cuCtxSetCurrent", context)

    def __call__(self, function: str, *arguments: object) -> None:
        if status := self.library[function](*arguments):
            raise SystemExit(f"{function} failed with CUDA error {status}")

    def to_device(self, contents: bytes) -> c_uint64:
        address, size = c_uint64(), c_size_t(len(contents))
        self("cuMemAlloc_v2", byref(address), size)
        self("cuMemcpyHtoD_v2", address, contents, size)
        return address

    def encode(self, keys: dict[str, Any], buffer: int) -> "ctypes.Array[ctypes.c_char]":
        room, rank = ctypes.create_string_buffer(256), len(keys["dims"])
        encoded = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 128)
        shape = [(c_uint64 * rank)(*keys[key]) for key in ("dims", "strides")]
        box = [(c_uint32 * rank)(*keys.get(key, [1] * rank)) for key in ("box", "element_strides")]
        tensor = ELEMENTS.index(keys["dtype"]), rank, c_void_p(buffer + keys["offset"])
        modes = 0, SWIZZLES.index(keys.get("swizzle", 0)), 0, int("fill" in keys)
        if pixels := keys.get("im2col"):
            corners = [(c_int * rank)(*pixels[key]) for key in ("lower", "upper")]
            sizes = *corners, pixels["channels"], pixels["pixels"], box[1]
            self("cuTensorMapEncodeIm2col", encoded, *tensor, *shape, *sizes, *modes)
        else:
            self("cuTensorMapEncodeTiled", encoded, *tensor, *shape, *box, *modes)
        return encoded


def record(driver: Driver, folder: Path) -> None:
    spec = tomllib.loads((folder / "launch.toml").read_text())
    results = np.zeros(spec["buffers"]["results"]["len"], np.uint8)
    buffers = {
        "inputs": driver.to_device(np.load(folder / "inputs.npy").tobytes()),
        "results": driver.to_device(results.tobytes()),
    }
    tensor_maps = spec.get("tensor_maps", {}).values()
    maps = [driver.encode(keys, buffers[keys["buffer"]].value) for keys in tensor_maps]
    addresses = [*map(ctypes.addressof, buffers.values()), *map(ctypes.addressof, maps)]
    module, kernel, (launch,) = c_void_p(), c_void_p(), spec["launch"]
    driver("cuModuleLoadData", byref(module), (folder / "kernel.ptx").read_bytes())
    driver("cuModuleGetFunction", byref(kernel), module, launch["kernel"].encode())
    shape = *launch["grid"], 1, 1, *launch["block"], 1, 1
    driver(
        "cuLaunchKernel",
        kernel,
        *shape,
        0,
        None,
        (c_void_p * len(addresses))(*addresses),
        None,
    )
    target = c_void_p(results.ctypes.data)
    driver("cuMemcpyDtoH_v2", target, buffers["results"], c_size_t(results.nbytes))
    np.save(folder / "results.npy", results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each holds a launch.toml")
    folders = parser.parse_args().folders
    driver = Driver()
    for folder in folders:
        record(driver, folder)


if __name__ == "__main__":
    main()

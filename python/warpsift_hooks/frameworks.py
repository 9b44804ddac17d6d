"""Sets each framework up for the stand-in, at the moment that the program imports it."""

import functools
import importlib
import importlib.util
import os
import sys
from typing import Any

from .imports import when_imported

_SWITCHES = {
    # Machine code holds its PTX only if it has line information.
    "CUTE_DSL_LINEINFO": "1",
    "TILELANG_EMIT_LINE_DIRECTIVES": "2",
    # Each operator fills fresh tensors on the host, which costs far fewer faults in huge pages.
    "THP_MEM_ALLOC_ENABLE": "1",
    # Inductor's kernels are then compiled here, and launched through Triton's driver.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",
}
#: What was compiled for a GPU may lack that, and what is compiled here may be of no use to one.
_CACHES = {
    "CUTE_DSL_CACHE_DIR": "cute",
    "NUMBA_CACHE_DIR": "numba",
    "TILELANG_CACHE_DIR": "tilelang",
    "TORCH_EXTENSIONS_DIR": "torch-extensions",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
}
#: By the module that each follows: a module of ours, and its function.
_HOOKS = {
    "cuda.bindings.cynvrtc": ("bindings", "keep_lines_in_nvrtc"),
    "cuda.bindings.cyruntime": ("bindings", "replace_static_runtime"),
    "cutlass._mlir._mlir_libs": ("cute", "install"),
    "numba.cuda.decorators": ("numba", "install"),
    "torch._inductor.runtime.benchmarking": ("torch.inductor", "run_benchmarks_once"),
    "torch._inductor.compile_fx": ("torch.inductor", "leave_out_graphs"),
}
#: A request tells `run` that the program uses a framework, and with these no hook may make one.
_OTHER_USERS = ["cuda.bindings", "cupy_backends", "jaxlib", "triton", "warp"]


def cache_folder(name: str) -> str:
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(root, "warpsift", name)


@functools.cache
def install() -> None:
    os.environ.update(_SWITCHES | {key: cache_folder(name) for key, name in _CACHES.items()})
    flags = os.environ.get("NVCC_APPEND_FLAGS", "")
    if "-lineinfo" not in flags:
        os.environ["NVCC_APPEND_FLAGS"] = f"{flags} -lineinfo".strip()
    when_imported("torch", _set_up_torch)
    when_imported("triton", _patch_triton)
    for module, hook in _HOOKS.items():
        when_imported(module, functools.partial(_call, *hook))
    for module in _OTHER_USERS:
        when_imported(module, lambda: _call("device", "stand_in").ask("describe"))


def _call(module: str, function: str) -> Any:
    return getattr(importlib.import_module(f".{module}", __package__), function)()


def _set_up_torch() -> None:
    if sys.modules["torch"].version.cuda:
        _call("torch", "install")
    elif importlib.util.find_spec("triton"):
        # Its patch then lets this torch pretend to have a GPU.
        importlib.import_module("triton")


def _patch_triton() -> None:
    # Without NumPy, Triton's own driver launches on the stand-in.
    if importlib.util.find_spec("numpy"):
        _call("triton.install", "install_for_good")

"""The places where a driver alone is not enough. Each is undone with its patch."""

import hashlib
import inspect
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
from triton import knobs
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import ASTSource
from triton.runtime import driver as drivers
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from .array import Array
from .autotuning import tune_afresh

_launch, _hash, _backend_hash = JITFunction.run, ASTSource.hash, CUDABackend.hash


def install(stack: ExitStack) -> None:
    stack.enter_context(patch.object(JITFunction, "run", _launch_with_arrays))
    stack.enter_context(patch.object(Autotuner, "run", tune_afresh))
    stack.enter_context(patch.object(ASTSource, "hash", _hash_with_file))
    # ptxas takes a third of the time. The stand-in loads PTX wherever a driver loads a cubin.
    stack.enter_context(patch.object(CUDABackend, "make_cubin", lambda _, ptx, *__: ptx.encode()))
    stack.enter_context(
        patch.object(CUDABackend, "hash", lambda it: f"{_backend_hash(it)}-no-cubin")
    )
    # Inductor picks the vendor's driver for itself, and for every kernel after its own.
    stack.enter_context(patch.object(drivers, "set_active", lambda driver: None))
    stack.enter_context(patch.object(drivers, "reset_active", lambda: None))
    # Kernels that are defined for Triton's interpreter never reach a driver.
    stack.enter_context(patch.dict(vars(knobs.runtime), interpret=False))


def _launch_with_arrays(function: JITFunction, *values: Any, **named: Any) -> Any:
    __tracebackhide__ = True
    named = {name: _as_argument(value) for name, value in named.items()}
    return _launch(function, *map(_as_argument, values), **named)


def _as_argument(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_as_argument, value))
    return value.view(Array) if type(value) is np.ndarray else value


def _hash_with_file(source: ASTSource) -> str:
    """Triton's cache would give a copy of a kernel the line information of the original."""
    key = f"{_hash(source)} {inspect.getfile(source.fn.fn)}"
    return hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()

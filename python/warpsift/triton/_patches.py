"""The three places where a driver alone is not enough. Each is undone with its simulation."""

import hashlib
import inspect
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
from triton import knobs
from triton.compiler import ASTSource
from triton.runtime import driver as drivers
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from ._array import Array

_launch, _tune, _hash = JITFunction.run, Autotuner.run, ASTSource.hash


def install(stack: ExitStack) -> None:
    stack.enter_context(patch.object(JITFunction, "run", _launch_with_arrays))
    stack.enter_context(patch.object(Autotuner, "run", _tune_afresh))
    stack.enter_context(patch.object(ASTSource, "hash", _hash_with_file))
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


def _tune_afresh(tuner: Autotuner, *values: Any, **named: Any) -> Any:
    """A choice from elsewhere would skip the other configurations, and ours is no use to a GPU."""
    __tracebackhide__ = True
    driver = drivers.active
    choices = driver.simulation.tuned.setdefault(tuner, {})
    own = {"cache": choices, "cache_results": False, "do_bench": driver.get_benchmarker()}
    with patch.dict(vars(tuner), own):
        result = _tune(tuner, *values, **named)
        best = tuner.best_config
    tuner.best_config = best
    return result


def _hash_with_file(source: ASTSource) -> str:
    """Triton's cache would give a copy of a kernel the line information of the original."""
    key = f"{_hash(source)} {inspect.getfile(source.fn.fn)}"
    return hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()

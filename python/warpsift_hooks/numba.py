"""Numba has no switch for line information, so this makes it the default of `cuda.jit`."""

import importlib
import inspect


def install() -> None:
    jit = importlib.import_module("numba.cuda.decorators").jit
    parameters = inspect.signature(jit).parameters.values()
    defaults = {it.name: it.default for it in parameters if it.default is not it.empty}
    jit.__defaults__ = tuple((defaults | {"lineinfo": True}).values())

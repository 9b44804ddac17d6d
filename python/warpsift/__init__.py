"""Finds races, stale values and deadlocks in GPU kernels, on a CPU.

`check` runs a scenario, PTX or LLVM IR. `warpsift.triton.simulate` checks the launches of Triton.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from warpsift_hooks.errors import InputError

from . import _native
from ._check import check, check_all
from ._flags import Options
from .report import FindingsError, Report

if TYPE_CHECKING:
    from . import triton as triton

__version__: str = _native.VERSION
__all__ = ["FindingsError", "InputError", "Options", "Report", "check", "check_all"]


def __getattr__(name: str) -> ModuleType:
    """Imports `warpsift.triton` at its first use, since Triton is optional and slow to import."""
    if name == "triton":
        return importlib.import_module(".triton", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""`check`: one scenario, launch file or compiled kernel, on the caller's arrays."""

import functools
import json
import os
import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from warpsift_hooks.errors import InputError
from warpsift_hooks.memory import Allocation, Argument, Memory, is_tensor

from . import _native
from ._flags import Options, flags_of
from .report import Report

Source = str | os.PathLike[str]
Extent = int | Sequence[int]

#: The name that text is given, by a line that only its language has.
_NAMES = {
    "kernel.ptx": re.compile(r"^\W*\.version\s", re.MULTILINE),
    "kernel.ll": re.compile(r"^\s*define\s.*\bamdgpu_kernel\b", re.MULTILINE),
}


def check(
    source: Source,
    *arguments: Any,
    grid: Extent | None = None,
    block: Extent | None = None,
    cluster: Extent | None = None,
    shared_bytes: int = 0,
    cooperative: bool = False,
    kernel: str | None = None,
    buffers: Mapping[str, Any] | None = None,
    case: str | None = None,
    target: Source | None = None,
    **options: Unpack[Options],
) -> Report:
    """Checks one case, and leaves in the arrays what it computed.

    `source` is a path, a name from `warpsift scenarios`, or text of several lines. Compiled code is
    launched on `grid` with `arguments`: arrays, tensors, numbers, `None`, or a struct's bytes. A
    scenario or a launch file has its own launches, and `buffers` replaces its buffers by name.
    """
    if grid is None:
        if arguments or block or cluster or shared_bytes or cooperative or kernel:
            raise TypeError("a launch needs `grid`")
        return _only(check_all(source, buffers=buffers, case=case, target=target, **options))
    if buffers is not None or case is not None:
        raise TypeError("`buffers` and `case` are for an input that states its own launches")
    flags = tuple(flags_of(options, target=target))
    file, text = _file_and_text(source)
    # A file may change between calls, so only text is remembered.
    checker, code = (_read if text is None else _read_once)(flags, file, text, kernel)
    memory = Memory()
    passed = [_argument(memory, f"arg{index}", value) for index, value in enumerate(arguments)]
    launch = {
        "file": file,
        "grid": _shape(grid),
        "block": None if block is None else _shape(block),
        "cluster": None if cluster is None else _shape(cluster),
        "shared_bytes": shared_bytes,
        "cooperative": bool(cooperative),
        "allocations": memory.allocations,
        "arguments": passed,
    }
    checked = checker.launch(code, json.dumps(launch, default=int))
    memory.update_devices()
    return Report(checked)


def check_all(
    source: Source,
    *,
    buffers: Mapping[str, Any] | None = None,
    case: str | None = None,
    target: Source | None = None,
    **options: Unpack[Options],
) -> list[Report]:
    """Checks each case of an input, as `warpsift check` does. All start from the same `buffers`."""
    memory = Memory()
    bound = [_buffer(memory, name, array) for name, array in (buffers or {}).items()]
    checker = _native.Checker(flags_of(options, target=target))
    cases = checker.check(*_file_and_text(source), case, json.dumps(bound))
    memory.update_devices()
    return [Report(checked) for checked in cases]


def _only(reports: list[Report]) -> Report:
    if len(reports) > 1:
        names = "".join(f"\n  {report.case}" for report in reports)
        raise InputError(f"the input has several cases; give `case`, or use `check_all`:{names}")
    return reports[0]


def _file_and_text(source: Source) -> tuple[str, str | None]:
    if isinstance(source, str) and "\n" in source:
        names = (name for name, sign in _NAMES.items() if sign.search(source))
        return next(names, "scenario.sift"), source
    return os.fspath(source), None


def _read(
    flags: tuple[str, ...], file: str, text: str | None, kernel: str | None
) -> tuple[_native.Checker, _native.Kernel]:
    checker = _native.Checker(flags)
    return checker, checker.read(file, text, kernel)


_read_once = functools.lru_cache(maxsize=64)(_read)


def _shape(extent: Extent) -> tuple[int, int, int]:
    axes = list(extent) if isinstance(extent, Sequence) else [extent]
    if not 1 <= len(axes) <= 3 or not all(0 <= axis < 2**32 for axis in axes):
        raise InputError(f"a shape is one to three numbers of 32 bits, not {extent!r}")
    x, y, z = [*axes, 1, 1][:3]
    return x, y, z


def _argument(memory: Memory, name: str, value: Any) -> Argument:
    # A NumPy scalar says how wide it is, which a parameter declared as bits does not.
    if isinstance(value, np.generic | bytes):
        return {"bytes": list(value if isinstance(value, bytes) else value.tobytes())}
    if isinstance(value, int | None):
        return {"integer": int(value or 0)}
    if isinstance(value, float):
        return {"float": struct.unpack("Q", struct.pack("d", value))[0]}
    return {"pointer": memory.pointer(name, value)}


def _buffer(memory: Memory, name: str, array: Any) -> Allocation:
    index, offset = memory.pointer(name, array)
    if not (array.is_contiguous() if is_tensor(array) else array.flags.c_contiguous):
        raise InputError(f"the array for `{name}` is not contiguous")
    whole = memory.allocations[index]
    return {**whole, "name": name, "address": whole["address"] + offset, "bytes": array.nbytes}

"""What a program must compute, from its own NumPy reference."""

import sys
from types import FrameType, ModuleType
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]

#: An operand within this fits every narrow type. Sums of a wide tile stay exact in a float32.
_LARGEST_OPERAND, _LARGEST_VALUE = 64, 1 << 15


class Inexact(Exception):
    """A value has grown so large that a GPU might round it."""


def _watch(frame: FrameType, event: str, argument: object) -> Any:
    if frame.f_code.co_name != "reference":
        return None
    for name, value in frame.f_locals.items():
        if isinstance(value, np.ndarray) and value.dtype == np.int64:
            largest = _LARGEST_OPERAND if name in ("a", "b") else _LARGEST_VALUE
            if abs(value).max() > largest:
                raise Inexact
    return _watch


def expected_arrays(program: ModuleType) -> Arrays:
    """Runs the reference, and looks at its tiles after each line."""
    arrays: Arrays = program.arrays(program.PROGRAMS)
    outer = sys.gettrace()
    sys.settrace(_watch)
    try:
        program.reference(program.PROGRAMS, **arrays)
    finally:
        sys.settrace(outer)
    return arrays


def differences(got: Arrays, expected: Arrays) -> dict[str, str]:
    """For each array that is wrong, a line that says how."""
    lines = {}
    for name, array in expected.items():
        if len(wrong := np.argwhere(got[name] != array)):
            first = tuple(wrong[0].tolist())
            lines[name] = (
                f"`{name}` is wrong in {len(wrong)} of {array.size} elements: "
                f"{name}{list(first)} is {got[name][first]}, and should be {array[first]}"
            )
    return lines

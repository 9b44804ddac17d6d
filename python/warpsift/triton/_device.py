"""A warpsift target, described as Triton and torch describe a device."""

import functools
import itertools
import json
import re
import time
from dataclasses import dataclass
from typing import Self

from triton.backends.compiler import GPUTarget

from .._native import InputError

#: Triton keeps compiled kernels by device number. These are above those of real devices.
_numbers = itertools.count(64)
#: Of every target. Programs divide it by a kernel's registers, which are not known here.
REGISTERS = 65536
ASSUMED_REGISTERS_PER_THREAD = 32


@dataclass(frozen=True, eq=False)
class Device:
    number: int
    target: GPUTarget
    description: str
    capability: tuple[int, int]
    limits: dict[str, int]

    @property
    def is_amd(self) -> bool:
        return self.target.backend == "hip"


@functools.cache
def device_of(name: str, described: str) -> Device:
    """`described` is the target as JSON, with the user's settings applied."""
    fields = json.loads(described)
    if nvidia := re.fullmatch(r"sm_(\d+)(\d)[af]?", name):
        major, minor = int(nvidia[1]), int(nvidia[2])
        target = GPUTarget("cuda", 10 * major + minor, fields["warp_width"])
    elif amd := re.fullmatch(r"(gfx(\d+)(\d)\w)(:.*)?", name):
        major, minor = int(amd[2]), int(amd[3])
        target = GPUTarget("hip", amd[1], fields["warp_width"])
    else:
        raise InputError(f"Triton cannot compile for {name}; name a target such as sm_90 or gfx942")
    return Device(next(_numbers), target, fields["description"], (major, minor), fields["limits"])


class Event:
    """A launch is over when its call returns, so an event is only the time of the host."""

    def __init__(self, *_: object, **__: object) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: Self) -> float:
        return 1000 * (end._seconds - self._seconds)

    def synchronize(self, *_: object) -> None:
        """There is nothing to wait for."""

    wait = synchronize

    def query(self) -> bool:
        return True


class Stream:
    """Launches run in the order of their calls, on whichever stream."""

    cuda_stream = 0

    def __init__(self, *_: object, **__: object) -> None:
        """All streams are alike."""

    def synchronize(self, *_: object) -> None:
        """There is nothing to wait for."""

    wait_stream = wait_event = synchronize

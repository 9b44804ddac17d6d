"""A warpsift target, described as Triton and torch describe a device."""

import itertools
import json
import re
from dataclasses import dataclass
from typing import Any

from triton.backends.compiler import GPUTarget

from ..errors import InputError

#: Triton keeps compiled kernels by device number. These are above those of real devices.
_numbers = itertools.count(64)
#: Of every target. Programs divide it by a kernel's registers, which are not known here.
REGISTERS = 65536
ASSUMED_REGISTERS_PER_THREAD = 32


@dataclass(frozen=True, eq=False)
class Target:
    number: int
    triton: GPUTarget
    description: str
    capability: tuple[int, int]
    limits: dict[str, int]

    @property
    def is_amd(self) -> bool:
        return self.triton.backend == "hip"


_known: dict[str, Target] = {}


def target_of(name: str, fields: dict[str, Any]) -> Target:
    """`fields` are the target's, with the user's settings applied."""
    key = json.dumps([name, fields])
    return _known.get(key) or _known.setdefault(key, _new_target(name, fields))


def _new_target(name: str, fields: dict[str, Any]) -> Target:
    if nvidia := re.fullmatch(r"sm_(\d+)(\d)[af]?", name):
        major, minor = int(nvidia[1]), int(nvidia[2])
        target = GPUTarget("cuda", 10 * major + minor, fields["warp_width"])
    elif amd := re.fullmatch(r"(gfx(\d+)(\d)\w)(:.*)?", name):
        major, minor = int(amd[2]), int(amd[3])
        target = GPUTarget("hip", amd[1], fields["warp_width"])
    else:
        raise InputError(f"Triton cannot compile for {name}; name a target such as sm_90 or gfx942")
    return Target(next(_numbers), target, fields["description"], (major, minor), fields["limits"])

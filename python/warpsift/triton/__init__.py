"""Checks Triton's launches with no GPU. The real compiler compiles them, and warpsift runs them."""

import os
from typing import Literal, Unpack

from warpsift_hooks.triton.array import Array, asarray

from .._flags import Options, flags_of
from .._simulation import DEFAULT_TARGET, Simulation, TritonSimulation

__all__ = ["Array", "Simulation", "asarray", "simulate"]


def simulate(
    target: str = DEFAULT_TARGET,
    *,
    raises: bool = True,
    save_launch: str | os.PathLike[str] | None = None,
    save_clean: bool = False,
    autotune: int | Literal["all"] | None = None,
    **options: Unpack[Options],
) -> Simulation:
    """A block in which `kernel[grid](...)` is compiled for `target`, run and checked.

    Results land in the caller's tensors. If any launch is not clean, the end of the block raises
    `FindingsError`, unless `raises` is false. `save_launch` gets a folder for each such launch,
    and with `save_clean` for every launch. `autotune` says how many configurations are checked.
    """
    own = {"save_launch": save_launch, "save_clean": save_clean, "autotune": autotune}
    return TritonSimulation(flags_of(options, target=target, **own), raises=raises)

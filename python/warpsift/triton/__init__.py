"""Checks Triton's launches with no GPU. The real compiler compiles them, and warpsift runs them."""

import os
from typing import Unpack

from .._flags import Options, flags_of
from ._array import Array, asarray
from ._simulation import DEFAULT_TARGET, Simulation

__all__ = ["Array", "Simulation", "asarray", "simulate"]


def simulate(
    target: str = DEFAULT_TARGET,
    *,
    raises: bool = True,
    save_launch: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Simulation:
    """A block in which `kernel[grid](...)` is compiled for `target`, run and checked.

    Results land in the caller's tensors. If any launch is not clean, the end of the block raises
    `FindingsError`, unless `raises` is false. `save_launch` gets a folder for each such launch.
    """
    flags = flags_of(options, target=target, save_launch=save_launch)
    return Simulation(flags, raises=raises, echo=False, keeps_reports=True)

"""Puts our driver in the place of Triton's own."""

import os
from contextlib import ExitStack
from unittest import mock

from triton.runtime import driver as drivers

from ..device import Device, stand_in
from ..imports import when_imported
from . import replacements
from .driver import Driver
from .patch import Patch


def _innermost() -> Patch | None:
    return drivers._active.patch if isinstance(drivers._active, Driver) else None


def install(device: Device, stack: ExitStack, *, is_stand_in: bool = False) -> Patch:
    outer = _innermost()
    patch = Patch(device, stack, outer, is_stand_in)
    stack.enter_context(mock.patch.object(drivers, "_active", Driver(patch)))
    if outer is None:
        replacements.install(stack)
        when_imported("torch", patch.follow_torch)
    return patch


def install_for_good() -> None:
    own = install(stand_in(), ExitStack(), is_stand_in=True)
    # A forked process gets a device of its own.
    os.register_at_fork(after_in_child=own.units.clear)


def forget_tuning() -> None:
    if patch := _innermost():
        patch.tuned.clear()
        vars(patch).pop("described", None)

"""A span of a program in which Triton's launches go to one device."""

import functools
import os
import sys
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any
from unittest.mock import patch

from triton.runtime import driver as drivers

from ..device import Device, stand_in
from ..imports import when_imported
from . import replacements
from .driver import Driver
from .targets import Target, target_of


class Patch:
    """Patches may nest, and the innermost one gets the launches."""

    def __init__(self, device: Device, stack: ExitStack, *, is_stand_in: bool = False) -> None:
        """It lasts until `stack` is closed."""
        self.device = device
        #: Torch's CUDA tensors lie on this device. Otherwise each launch borrows its tensors.
        self.holds_tensors = False
        #: What each autotuner has picked.
        self.tuned: dict[object, dict[object, object]] = {}
        #: The code that the device has read, by its file.
        self.units: dict[str, int] = {}
        self._is_stand_in = is_stand_in
        self._host_torch: Any = None
        outer = drivers._active
        self._outermost: Patch = outer.patch._outermost if isinstance(outer, Driver) else self
        self._stack: ExitStack | None = stack
        stack.callback(setattr, self, "_stack", None)
        stack.enter_context(patch.object(drivers, "_active", Driver(self)))
        if self._outermost is self:
            replacements.install(stack)
            when_imported("torch", self._follow_torch)

    @functools.cached_property
    def described(self) -> dict[str, Any]:
        return self.device.ask("describe")

    @functools.cached_property
    def target(self) -> Target:
        return target_of(self.described["name"], self.described["target"])

    @property
    def host_torch(self) -> Any:
        return self._outermost._host_torch

    def unchanged_torch(self) -> AbstractContextManager[object]:
        return self.host_torch.unchanged() if self.host_torch else nullcontext()

    def _follow_torch(self) -> None:
        if self._stack is None:
            return
        from . import host_torch

        self.holds_tensors = self._is_stand_in and sys.modules["torch"].version.cuda is not None
        if not self.holds_tensors:
            self._host_torch = host_torch.Torch(self._stack)
        elif self.target.is_amd:
            host_torch.describe_target(self._stack)


def patch_for_good() -> None:
    own = Patch(stand_in(), ExitStack(), is_stand_in=True)
    # A forked process gets a device of its own.
    os.register_at_fork(after_in_child=own.units.clear)


def forget_tuning() -> None:
    if isinstance(drivers._active, Driver):
        drivers._active.patch.tuned.clear()
        vars(drivers._active.patch).pop("described", None)

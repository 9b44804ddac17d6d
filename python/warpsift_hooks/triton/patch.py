"""A span of a program in which Triton's launches go to one device."""

import functools
import sys
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from ..device import Device
from .targets import Target, target_of


class Patch:
    """Patches may nest, and the innermost one gets the launches."""

    def __init__(
        self, device: Device, stack: ExitStack, outer: "Patch | None", is_stand_in: bool
    ) -> None:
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
        self._outermost: Patch = outer._outermost if outer else self
        self._stack: ExitStack | None = stack
        stack.callback(setattr, self, "_stack", None)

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

    def follow_torch(self) -> None:
        if self._stack is None:
            return
        from . import host_torch

        self.holds_tensors = self._is_stand_in and sys.modules["torch"].version.cuda is not None
        if not self.holds_tensors:
            self._host_torch = host_torch.Torch(self._stack)
        elif self.target.is_amd:
            host_torch.describe_target(self._stack)

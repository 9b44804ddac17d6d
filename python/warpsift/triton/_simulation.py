"""A span of a program in which Triton's launches go to warpsift."""

import functools
import importlib.util
import mmap
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import TracebackType
from typing import Any, Self
from unittest.mock import patch

from triton.runtime import driver as drivers

from .. import _native
from .._memory import Launch, calling_line
from ..report import FindingsError, Report
from . import _patches
from ._device import device_of
from ._driver import Driver

DEFAULT_TARGET = "sm_90"


class Simulation:
    """Made by `simulate`. Simulations may nest, and the innermost one gets the launches."""

    def __init__(
        self, flags: Sequence[str], *, raises: bool, echo: bool, keeps_reports: bool
    ) -> None:
        self.checker = _native.Checker(flags)
        name, *others = self.checker.targets or [DEFAULT_TARGET]
        if others:
            raise _native.InputError("a program runs on one target at a time")
        self.device = device_of(name, self.checker.describe(name))
        #: One for each launch so far.
        self.reports: list[Report] = []
        #: The text of each launch that had something new to say.
        self.problems: list[str] = []
        #: What each autotuner has picked.
        self.tuned: dict[object, dict[object, object]] = {}
        self._raises, self._echo, self._keeps_reports = raises, echo, keeps_reports
        self._stack = ExitStack()
        self._torch: Any = None
        self._process = os.getpid()
        # A forked process shares this byte, and nothing else of the simulation.
        self._fork_failed = mmap.mmap(-1, 1)

    def __enter__(self) -> Self:
        outer = drivers._active
        with ExitStack() as stack:
            stack.enter_context(patch.object(drivers, "_active", Driver(self)))
            if isinstance(outer, Driver):
                self._torch = outer.simulation._torch
            else:
                _patches.install(stack)
                if _has_torch():
                    from ._torch import Torch

                    self._torch = Torch(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        frames: TracebackType | None,
    ) -> None:
        __tracebackhide__ = True
        self._stack.close()
        if self._fork_failed[0]:
            message = "a launch in a forked process is not clean; make it here to get its report"
            self.checker.record_failure("fork", "", message)
            self.problems.append(message)
        if not (self.problems and self._raises):
            return
        text = "\n".join([*self.problems, self.summary().rstrip()])
        if error is None:
            reports = [report for report in self.reports if not report.is_clean]
            raise FindingsError(f"a kernel is not clean\n{text}", reports)
        # The finding is often why the caller's own assertion failed.
        error.add_note(text)

    @property
    def findings(self) -> list[Any]:
        """Those of every launch so far."""
        return [finding for report in self.reports if not report for finding in report.findings]

    def summary(self) -> str:
        """One line that counts the launches by their verdict."""
        return self.checker.summary()

    def finish(self) -> int:
        """Completes the report that the flags ask for, and returns the command's exit status."""
        return self.checker.finish()

    @contextmanager
    def launching(self, file: str, case: str) -> Iterator[None]:
        """A launch that is refused counts against the run, even if the program catches the error."""
        try:
            if self._torch is None:
                yield
            else:
                with self._torch.unchanged():
                    yield
        except _native.InputError as error:
            self.checker.record_failure(file, case, str(error))
            raise

    def check(self, kernel: _native.Kernel, launch: Launch) -> None:
        checked = self.checker.launch(kernel, launch, keep=False)
        if checked.printed:
            sys.stdout.write(checked.printed)
        if self._keeps_reports:
            self.reports.append(Report(checked))
        if text := self.checker.record(checked, self._echo):
            self.problems.append(text)
            if os.getpid() != self._process:
                self._fork_failed[0] = 1

    def note_unwritten(self, message: str) -> None:
        if (at := calling_line()) and (
            text := self.checker.record_unwritten(message, at, self._echo)
        ):
            self.problems.append(text)

    def expose_earlier_tensors(self) -> None:
        if self._torch is not None:
            self._torch.expose_earlier_tensors()


@functools.cache
def _has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None

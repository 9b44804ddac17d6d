"""A span of a program whose launches are checked, and what came of them."""

import ctypes
import mmap
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import Any, ClassVar, Self

from warpsift_hooks import frameworks
from warpsift_hooks.device import Device, stand_in
from warpsift_hooks.errors import InputError

from . import _native
from .report import FindingsError, Report

DEFAULT_TARGET = "sm_90"


class Simulation:
    """Made by `simulate`. Simulations may nest, and the innermost one gets the launches."""

    def __init__(self, flags: Sequence[str], *, raises: bool) -> None:
        self.checker = _native.Checker(flags)
        #: One for each launch so far, and for each finding between launches.
        self.reports: list[Report] = []
        self.launches = 0
        #: The text of each that had something new to say.
        self.problems: list[str] = []
        self._raises = raises
        self._stack = ExitStack()

    def _begin(self, stack: ExitStack) -> None:
        """Sends launches here until the stack is closed."""
        raise NotImplementedError

    def settle(self) -> None:
        """Takes in the reports of all launches so far."""
        for checked, text, is_of_launch in self.checker.take():
            self.launches += is_of_launch and checked is not None
            if checked and (is_of_launch or text):
                self.reports.append(Report(checked))
            if text:
                self.problems.append(text)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._begin(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        frames: TracebackType | None,
    ) -> None:
        __tracebackhide__ = True
        with self._stack:
            self.settle()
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


class TritonSimulation(Simulation):
    """Triton's launches alone, on a device of its own that borrows their arrays."""

    def _begin(self, stack: ExitStack) -> None:
        from warpsift_hooks.triton.install import install

        self._process = os.getpid()
        # A forked process shares this byte, and nothing else of the simulation.
        self._fork_failed = mmap.mmap(-1, 1)
        stack.callback(self._hear_of_forks)
        # It is refused here if Triton cannot compile for it.
        install(Device(self._exchange), stack).target  # noqa: B018

    def _exchange(self, request: str, stream: int) -> str:
        known = len(self.problems)
        reply, printed = self.checker.ask(request)
        sys.stdout.write(printed)
        self.settle()
        if len(self.problems) > known and os.getpid() != self._process:
            self._fork_failed[0] = 1
        return reply

    def _hear_of_forks(self) -> None:
        if self._fork_failed[0]:
            message = "a launch in a forked process is not clean; make it here to get its report"
            self.problems.append(message)


class StandInSimulation(Simulation):
    """All that goes through CUDA's libraries, in this process and in those that it starts."""

    _server: ClassVar[_native.Server | None] = None
    _entered: ClassVar[list[_native.Checker]] = []

    def _begin(self, stack: ExitStack) -> None:
        if StandInSimulation._server is None:
            StandInSimulation._server = server = _native.Server(self.checker)
            os.environ.update(server.environment)
            for library in server.libraries:
                ctypes.CDLL(os.fspath(library), ctypes.RTLD_GLOBAL)
            frameworks.install()
        else:
            self._wait()
        self._entered.append(self.checker)
        self._switch()
        stack.callback(self._leave)

    def _leave(self) -> None:
        self._entered.pop()
        if self._entered:
            self._switch()

    def _switch(self) -> None:
        assert self._server
        self._server.report_to(self._entered[-1])
        self._wait()
        if hooks := sys.modules.get("warpsift_hooks.triton.install"):
            hooks.forget_tuning()

    @staticmethod
    def _wait() -> None:
        # An error here has been reported too.
        with suppress(InputError):
            stand_in().ask("start_afresh")

    def settle(self) -> None:
        self._wait()
        super().settle()

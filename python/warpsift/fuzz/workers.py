"""Runs each trial in a fork of its own, since a compiler that fails may take its process along."""

import itertools
import os
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import deque
from collections.abc import Generator, Iterable
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from pathlib import Path

from . import trial
from .programs import Recipe, source_of
from .trial import Outcome

#: A compiler that needs more has hung.
_COMPILE_SECONDS = 10
_LONGEST_REASON = 160


class OutOfTime(Exception):
    """The campaign's time limit has come."""


def _on_compiled() -> None:
    signal.setitimer(signal.ITIMER_PROF, 0)
    Path("compiled").touch()


def _child(recipe: Recipe, folder: str, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.setitimer(signal.ITIMER_PROF, _COMPILE_SECONDS)
    os.chdir(folder)
    log = os.open("log", os.O_WRONLY | os.O_CREAT)
    os.dup2(log, 1)
    os.dup2(log, 2)
    sys.stdout = sys.stderr = os.fdopen(log, "w", buffering=1)
    try:
        pipe.send(trial.run(source_of(recipe), recipe.target, _on_compiled))
    except BaseException:  # noqa: BLE001
        traceback.print_exc()


class _Fork:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.outcome: Outcome | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="warpsift-")
        context = get_context("fork")
        self.pipe, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=_child, args=(recipe, self._folder.name, theirs))
        self._process.start()
        theirs.close()

    def collect(self) -> None:
        try:
            self.outcome = self.pipe.recv()
        except EOFError:
            self._process.join()
            folder = Path(self._folder.name)
            reason = _complaint(
                (folder / "log").read_text(errors="replace"), self._process.exitcode
            )
            self.outcome = Outcome(
                "unchecked" if (folder / "compiled").exists() else "crashed", reason
            )
        self.close()

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()
        self._folder.cleanup()


def _complaint(log: str, status: int | None) -> str:
    """The line that says most about a crash, without what differs from program to program."""
    if status == -signal.SIGPROF:
        return f"no end after {_COMPILE_SECONDS} s of CPU time"
    found = re.search(r"Assertion `.*|LLVM ERROR: .*|(?<=error: ).*|UNREACHABLE.*", log)
    if found is None and status is not None and status < 0:
        return signal.Signals(-status).name
    line = found[0] if found else log.strip().rpartition("\n")[2]
    return re.sub(r"\b\d+", "N", line)[:_LONGEST_REASON]


class Workers:
    def __init__(self, jobs: int, seconds: float | None = None) -> None:
        trial.prepare()
        self._jobs = jobs
        self._deadline = None if seconds is None else time.monotonic() + seconds
        self.check_seconds = 0.0

    def outcomes(self, recipes: Iterable[Recipe]) -> Generator[tuple[Recipe, Outcome], None, None]:
        """In the order of the recipes. Closing it ends the trials that have run ahead."""
        waiting, forks = iter(recipes), deque[_Fork]()
        try:
            while True:
                while forks and (outcome := forks[0].outcome):
                    self.check_seconds += outcome.check_seconds
                    yield forks.popleft().recipe, outcome
                idle = self._jobs - sum(fork.outcome is None for fork in forks)
                forks.extend(map(_Fork, itertools.islice(waiting, idle)))
                if not forks:
                    return
                self._collect([fork for fork in forks if fork.outcome is None])
        finally:
            for fork in forks:
                fork.close()

    def _collect(self, running: list[_Fork]) -> None:
        left = None if self._deadline is None else self._deadline - time.monotonic()
        ready = wait([fork.pipe for fork in running], left)
        if not ready or (left is not None and left <= 0):
            raise OutOfTime
        for fork in running:
            if fork.pipe in ready:
                fork.collect()

"""Streams and events where torch has no device, and each launch ends before its call does."""

import time
from typing import Self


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

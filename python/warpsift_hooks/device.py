"""Requests to a device. `device/src/python/mod.rs` lists and answers them."""

import ctypes
import functools
import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from .errors import InputError

_MOST_REPLY_BYTES = 1 << 20
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=int).encode


class Device:
    def __init__(self, exchange: Callable[[str, int], str | bytes]) -> None:
        """`exchange` takes a request and the handle of its stream, and gives the reply."""
        self._exchange = exchange
        #: What a signal's handler raised where nothing could catch it. The next request raises it.
        self.postponed: BaseException | None = None

    def ask(self, request: str, stream: int = 0, /, **fields: Any) -> Any:
        __tracebackhide__ = True
        if self.postponed:
            interruption, self.postponed = self.postponed, None
            raise interruption
        value, error = json.loads(self._exchange(_encode({request: fields}), stream))
        if error is not None:
            raise InputError(error)
        return value


@functools.cache
def runtime() -> ctypes.CDLL:
    """warpsift's stand-in, which is loaded already."""
    return ctypes.CDLL("libcudart.so.13")


@functools.cache
def stand_in() -> Device:
    """The device that CUDA's libraries reach."""
    ask, flush, own = runtime().cudaWarpsiftAsk, ctypes.CDLL(None).fflush, threading.local()
    ask.argtypes = [
        ctypes.c_char_p,
        ctypes.c_size_t,
        ctypes.c_size_t,
        ctypes.c_char_p,
        ctypes.c_int,
    ]

    def exchange(request: str, stream: int) -> bytes:
        if not hasattr(own, "reply"):
            own.reply = ctypes.create_string_buffer(_MOST_REPLY_BYTES)
        if code := ask(request.encode(), len(request), stream, own.reply, _MOST_REPLY_BYTES):
            raise RuntimeError(f"CUDA error {code}: warpsift's device refused a request")
        # What kernels print goes to the C library's buffer.
        flush(None)
        return own.reply.value

    return Device(exchange)


def shown(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep)


def calling_line() -> tuple[str, int] | None:
    """The innermost file and line outside torch and warpsift."""
    frame: Any = sys._getframe(1)
    ours = ("torch", "warpsift", "warpsift_hooks")
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ours:
        frame = frame.f_back
    return (shown(frame.f_code.co_filename), frame.f_lineno) if frame else None


def callers() -> list[tuple[str, int]]:
    return [line] if (line := calling_line()) else []

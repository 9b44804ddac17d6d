"""Lets code that asks torch for a GPU run on the CPU.

With no real GPU, every tensor lives on the host, and tells the user's code that it is on `cuda:0`.
Torch's own code is told the truth. A move between devices still copies, since programs rely on it.
"""

import functools
import gc
import os
import sys
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from types import ModuleType, SimpleNamespace
from typing import Any, Self
from unittest.mock import patch

import torch
from torch.autograd.function import BackwardCFunction
from torch.library import CustomOpDef
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext
from triton.runtime import driver as drivers

from ..device import calling_line
from ..memory import marked, note_allocation
from . import addresses, markers
from .host_streams import Event, Stream
from .targets import REGISTERS

Tensor = torch.Tensor
_CUDA = torch.device("cuda", 0)
_EMPTY = {torch.empty, torch.empty_like, torch.empty_strided, Tensor.new_empty}
_MOVES = {Tensor.to, Tensor.cuda, Tensor.cpu}
_ANSWERS: dict[Any, object] = {
    Tensor.device.__get__: _CUDA,  # type: ignore[attr-defined]
    Tensor.is_cuda.__get__: True,  # type: ignore[attr-defined]
    Tensor.is_cpu.__get__: False,  # type: ignore[attr-defined]
    Tensor.get_device: 0,
}


def _is_cuda(device: object) -> bool:
    if isinstance(device, torch.device):
        return device.type == "cuda"
    return type(device) is int or (isinstance(device, str) and device.startswith("cuda"))


def _is_asked_by_user() -> bool:
    """Whether the caller of the function that calls this one is outside torch."""
    return sys._getframe(2).f_globals.get("__name__", "").partition(".")[0] != "torch"


class Torch(TorchFunctionMode):
    """Changes torch until `stack` is closed."""

    unchanged: Callable[[], AbstractContextManager[None]] = torch._C.DisableTorchFunction

    def __init__(self, stack: ExitStack) -> None:
        super().__init__()
        self._pretends = not torch.cuda.is_available()
        self._on_device: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._has_searched = False
        stack.enter_context(self)
        self._is_active = True
        stack.callback(setattr, self, "_is_active", False)
        backward = self._following(BackwardCFunction.apply)
        stack.enter_context(patch.object(BackwardCFunction, "apply", backward))
        self._follow_into_custom_operators(stack)
        describe_target(stack)
        if self._pretends:
            _stand_in_for_runtime(stack)

    def __torch_function__(
        self, function: Any, types: Any, values: Any = (), named: Any = None
    ) -> Any:
        named = named or {}
        if function is Tensor.data_ptr and not values[0].is_meta:
            addresses.expose(values[0].untyped_storage())
        elif self._pretends and function in _ANSWERS:
            if values[0].is_cpu and _is_asked_by_user():
                return _ANSWERS[function]
        elif self._pretends and function in _MOVES:
            moved = self._move(function, values[0], list(values[1:]), dict(named))
            devices = [*values[1:], named.get("device")]
            is_for_host = function is Tensor.cpu or any(
                str(it) == "cpu" for it in devices if isinstance(it, str | torch.device)
            )
            _follow_unwritten(function, values[:1], moved, is_for_host)
            return moved
        elif self._pretends and function is Tensor.pin_memory:
            return values[0].clone()
        is_for_device = self._pretends and _is_cuda(named.get("device"))
        if is_for_device:
            named = {**named, "device": "cpu"}
        if self._pretends and named.get("pin_memory"):
            named = {**named, "pin_memory": False}
        result = function(*values, **named)
        if function in _EMPTY and "out" not in named:
            markers.mark(result)
        else:
            _follow_unwritten(function, values, result)
        return self._placed(result) if is_for_device else result

    def _move(self, function: Any, tensor: Any, values: list[Any], named: dict[str, Any]) -> Any:
        if function is Tensor.to:
            is_positional = bool(values) and isinstance(values[0], str | int | torch.device)
            device = values.pop(0) if is_positional else named.pop("device", None)
        else:
            device, values, named = function.__name__, [], {}
        if device is None:
            return tensor.to(*values, **named)
        if not _is_cuda(device):
            return self._copied(tensor, tensor.to(device, *values, **named))
        moved = tensor.to("cpu", *values, **named)
        is_there = (
            tensor.layout == torch.strided and id(tensor.untyped_storage()) in self._on_device
        )
        return self._placed(moved if is_there else self._copied(tensor, moved))

    @staticmethod
    def _copied(tensor: Any, moved: Any) -> Any:
        return moved.clone() if moved is tensor else moved

    def _placed(self, result: Any) -> Any:
        if isinstance(result, Tensor) and result.layout == torch.strided:
            storage = result.untyped_storage()
            self._on_device[id(storage)] = storage
            note_allocation(storage)
        return result

    def _following(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A mode is off inside the calls that it handles, some of which call the user back."""

        @functools.wraps(function)
        def in_mode(*values: Any, **named: Any) -> Any:
            with self if self._is_active else nullcontext():
                return function(*values, **named)

        return in_mode

    def _follow_into_custom_operators(self, stack: ExitStack) -> None:
        register = CustomOpDef.register_kernel

        def register_for_host(operator: Any, devices: Any, function: Any = None, /) -> Any:
            if function is None:
                return functools.partial(register_for_host, operator, devices)
            # With no device named, it serves each device that has no kernel of its own.
            is_for_gpu = self._pretends and devices in ("cuda", ["cuda"], ("cuda",))
            register(operator, None if is_for_gpu else devices, self._following(function))
            return function

        stack.enter_context(patch.object(CustomOpDef, "register_kernel", register_for_host))

    def expose_earlier_tensors(self) -> None:
        """Any tensor from before the simulation may have given out its address unseen."""
        if not self._has_searched:
            self._has_searched = True
            for value in gc.get_objects():
                is_plain = type(value) in (Tensor, torch.nn.Parameter) and not value.is_meta
                if is_plain and torch._C._has_storage(value):
                    addresses.expose(value.untyped_storage())


def _follow_unwritten(function: Any, values: Any, result: Any, is_for_host: bool = False) -> None:
    name = getattr(function, "__name__", "")
    if marked and (count := markers.follow(name, values, result, is_for_host)):
        elements = "element" if count == 1 else "elements"
        if line := calling_line():
            message = f"`{name}` reads {count} unwritten {elements}"
            drivers.active.patch.device.ask("unwritten", message=message, at=line)


def _for_users(stack: ExitStack, name: str, answer: Callable[..., object]) -> None:
    real = getattr(torch.cuda, name)

    def choose(*values: Any, **named: Any) -> object:
        return (answer if _is_asked_by_user() else real)(*values, **named)

    stack.enter_context(patch.object(torch.cuda, name, choose))


def _properties(device: object = None) -> SimpleNamespace:
    simulated = drivers.active.patch.target
    limits = simulated.limits
    return SimpleNamespace(
        name=simulated.description,
        major=simulated.capability[0],
        minor=simulated.capability[1],
        gcnArchName=str(simulated.triton.arch),
        total_memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        warp_size=simulated.triton.warp_size,
        multi_processor_count=limits["multiprocessors"],
        max_threads_per_multi_processor=limits["threads_per_multiprocessor"],
        regs_per_multiprocessor=REGISTERS,
        L2_cache_size=32 << 20,
        shared_memory_per_block=limits["shared_bytes_per_cta"] if simulated.is_amd else 48 << 10,
        shared_memory_per_block_optin=limits["shared_bytes_per_cta"],
        shared_memory_per_multiprocessor=limits["shared_bytes_per_multiprocessor"],
    )


def _version(name: str, on_amd: str | None) -> property:
    def answer(module: ModuleType) -> object:
        is_amd = _is_asked_by_user() and drivers.active.get_current_target().backend == "hip"
        return on_amd if is_amd else vars(module).get(name)

    return property(answer, lambda module, value: vars(module).update({name: value}))


class _Versions(ModuleType):
    """Programs ask `torch.version` whether their GPU is AMD's."""

    hip = _version("hip", "6.4.0")
    cuda = _version("cuda", None)


def describe_target(stack: ExitStack) -> None:
    """Programs pick their kernels by these, so they describe the target even beside a real GPU."""
    stack.callback(setattr, torch.version, "__class__", type(torch.version))
    torch.version.__class__ = _Versions
    _for_users(stack, "get_device_properties", _properties)
    _for_users(stack, "get_device_name", lambda device=None: _properties().name)
    _for_users(
        stack, "get_device_capability", lambda *_, **__: drivers.active.get_device_capability()
    )


def _stand_in_for_runtime(stack: ExitStack) -> None:
    answers: dict[str, Callable[[], object]] = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "is_current_stream_capturing": lambda: False,
        **dict.fromkeys(["current_stream", "default_stream"], Stream),
        **dict.fromkeys(["init", "synchronize", "set_device", "set_stream"], lambda: None),
        "stream": nullcontext,
    }
    for name, answer in answers.items():
        _for_users(stack, name, lambda *_, answer=answer, **__: answer())
    stack.enter_context(patch.multiple(torch.cuda, Event=Event, Stream=Stream))
    stack.enter_context(patch.multiple(torch.cuda, device=nullcontext, device_of=nullcontext))
    stack.enter_context(patch.object(torch, "Generator", _Generator))
    set_default = DeviceContext.__init__

    def default_to_host(context: DeviceContext, device: Any) -> None:
        set_default(context, "cpu" if _is_cuda(device) else device)

    stack.enter_context(patch.object(DeviceContext, "__init__", default_to_host))


class _Generator(torch.Generator):
    def __new__(cls, device: Any = "cpu") -> Self:
        return super().__new__(cls, "cpu" if _is_cuda(device) else device)  # type: ignore[call-arg]

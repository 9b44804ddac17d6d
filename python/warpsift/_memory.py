"""The memory behind arrays and tensors, in the shapes that the native module takes.

A view is passed as its whole allocation and an offset, so views of one allocation alias in the
simulation as they would on a device.
"""

import ctypes
import os
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_DTYPES = {
    "bool": "u8",
    "bfloat16": "bf16",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "float8_e4m3fnuz": "e4m3fnuz",
    "float8_e5m2fnuz": "e5m2fnuz",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
}

#: The torch storages that were filled with `_native.UNWRITTEN`, by their `id`.
marked: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()

_ALLOCATED_AT = "_warpsift_allocated_at"

#: An allocation's index among a launch's, and an offset in bytes.
Pointer = tuple[int, int]
Shape = tuple[int, int, int]


@dataclass(slots=True)
class Allocation:
    name: str
    dtype: str
    bytes: memoryview
    is_marked: bool = False
    is_pinned: bool = False
    #: The first view of it: its offset in bytes, its extents, and its strides in elements.
    view: tuple[int, Sequence[int], Sequence[int]] | None = None
    allocated_at: tuple[str, int] | None = None


@dataclass(slots=True)
class TensorMap:
    """Lists start at the innermost dimension, and `strides` are bytes."""

    base: Pointer
    element_code: int
    dims: list[int]
    strides: list[int]
    box: list[int]
    swizzle: int
    fills_with_nan: bool
    element_strides: list[int]
    #: For im2col, whose `box` is channels and pixels: the lower corner and the upper.
    corners: tuple[list[int], list[int]] | None


Argument = int | float | bytes | Pointer | TensorMap


@dataclass(slots=True)
class Launch:
    file: str
    case: str
    grid: Shape
    block: Shape | None
    cluster: Shape | None
    shared_bytes: int
    cooperative: bool
    allocations: list[Allocation]
    arguments: list[Argument]


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def calling_line() -> tuple[str, int] | None:
    """The innermost file and line outside torch and this package."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("torch", "warpsift"):
        frame = frame.f_back
    if not frame:
        return None
    return frame.f_code.co_filename.removeprefix(os.getcwd() + os.sep), frame.f_lineno


def note_allocation(storage: Any) -> None:
    """Keeps the line that asked for a torch storage, unless it has one."""
    if not hasattr(storage, _ALLOCATED_AT):
        setattr(storage, _ALLOCATED_AT, calling_line())


def dtype_name(dtype: object) -> str:
    """Elements that warpsift has no name for are shown as bytes."""
    return _DTYPES.get(str(dtype).removeprefix("torch."), "u8")


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def bytes_at(address: int, size: int) -> memoryview:
    """The caller must keep the owner of this memory alive."""
    if size == 0:
        return memoryview(bytearray())
    return memoryview((ctypes.c_ubyte * size).from_address(address)).cast("B")


def owner_of(array: np.ndarray) -> np.ndarray:
    """The outermost array that this one is a view of."""
    owner, base = array, array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            owner = base
        # `as_strided` puts an object that is no array between a view and its owner.
        base = getattr(base, "base", None)
    return owner


def extent_of(array: np.ndarray) -> tuple[int, int]:
    """The lowest address of its elements, and the size up to their highest."""
    if array.flags.forc or array.size == 0:
        return address_of(array), array.nbytes
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides)]
    below = sum(reach for reach in reaches if reach < 0)
    return address_of(array) + below, sum(map(abs, reaches)) + array.itemsize


class Memory:
    """The allocations of one launch."""

    def __init__(self) -> None:
        self.allocations: list[Allocation] = []
        self._indices: dict[int, int] = {}
        self._owners: list[object] = []
        self._copies: list[tuple[Any, Any]] = []

    def pointer(self, name: str, value: Any) -> Pointer:
        if isinstance(value, np.ndarray):
            return self._array_pointer(name, value)
        if is_tensor(value):
            index = self.add_storage(name, dtype_name(value.dtype), value.untyped_storage())
            return self._viewed(
                index, value.storage_offset() * value.element_size(), value.shape, value.stride()
            )
        kind = type(value).__name__
        raise TypeError(f"`{name}` is a {kind}, not a NumPy array or a torch tensor")

    def _array_pointer(self, name: str, array: np.ndarray) -> Pointer:
        if array.dtype.hasobject or not array.dtype.isnative:
            raise TypeError(f"`{name}` has the dtype {array.dtype}, which no kernel can read")
        owner = owner_of(array)
        start, size = extent_of(owner)
        if id(owner) not in self._indices:
            view = bytes_at(start, size)
            view = view if owner.flags.writeable else view.toreadonly()
            self._add(owner, Allocation(name, dtype_name(array.dtype.type.__name__), view))
        strides = [stride // array.itemsize for stride in array.strides]
        index = self._indices[id(owner)]
        return self._viewed(index, address_of(array) - start, array.shape, strides)

    def _viewed(
        self, index: int, offset: int, extents: Sequence[int], strides: Sequence[int]
    ) -> Pointer:
        if self.allocations[index].view is None and min(strides, default=0) >= 0:
            self.allocations[index].view = (offset, extents, strides)
        return index, offset

    def add_storage(self, name: str, dtype: str, storage: Any) -> int:
        if id(storage) not in self._indices:
            on_host = storage.cpu()
            if on_host is not storage:
                self._copies.append((storage, on_host))
            view = bytes_at(on_host.data_ptr(), on_host.nbytes())
            self._add(storage, Allocation(name, dtype, view, id(storage) in marked))
            self.allocations[-1].allocated_at = getattr(storage, _ALLOCATED_AT, None)
        return self._indices[id(storage)]

    def _add(self, owner: object, allocation: Allocation) -> None:
        self._indices[id(owner)] = len(self.allocations)
        self._owners.append(owner)
        self.allocations.append(allocation)

    def update_devices(self) -> None:
        """Sends the results back to the tensors that are on a real device."""
        for storage, on_host in self._copies:
            storage.copy_(on_host)

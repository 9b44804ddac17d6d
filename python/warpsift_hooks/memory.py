"""The memory behind arrays and tensors, in the form that a request for a launch has.

A view is passed as its whole allocation and an offset, so views of one allocation alias in the
simulation as they would on a device.
"""

import functools
import sys
import weakref
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np

from .device import calling_line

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

#: What `torch.empty` is filled with on the host. It is a NaN as f32, f16 and bf16.
UNWRITTEN = 0x7FA5_7FA5
#: The torch storages that were filled with it, by their `id`.
marked: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()

_ALLOCATED_AT = "_warpsift_allocated_at"

#: An allocation's index among a launch's, and an offset in bytes.
Pointer = tuple[int, int]


class Allocation(TypedDict):
    name: str
    dtype: str
    #: With none, it is scratch memory of the device.
    address: int
    bytes: int
    is_read_only: NotRequired[bool]
    is_marked: NotRequired[bool]
    is_pinned: NotRequired[bool]
    #: The first view of it: its offset in bytes, its extents, and its strides in elements.
    view: NotRequired[tuple[int, Sequence[int], Sequence[int]]]
    allocated_at: NotRequired[tuple[str, int] | None]


#: Its one key is "integer", "float", "bytes", "pointer" or "map".
Argument = dict[str, Any]


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def note_allocation(storage: Any) -> None:
    """Keeps the line that asked for a torch storage, unless it has one."""
    if not hasattr(storage, _ALLOCATED_AT):
        setattr(storage, _ALLOCATED_AT, calling_line())


@functools.cache
def dtype_name(dtype: object) -> str:
    """Elements that warpsift has no name for are shown as bytes."""
    return _DTYPES.get(str(dtype).removeprefix("torch."), "u8")


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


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

    def __init__(self, holds_tensors: bool = False) -> None:
        """`holds_tensors` says that CUDA tensors lie on the device that the launch goes to."""
        self._holds_tensors = holds_tensors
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
            dtype, is_read_only = dtype_name(array.dtype.type.__name__), not owner.flags.writeable
            self._add(owner, Allocation(name=name, dtype=dtype, address=start, bytes=size))
            self.allocations[-1]["is_read_only"] = is_read_only
        strides = [stride // array.itemsize for stride in array.strides]
        index = self._indices[id(owner)]
        return self._viewed(index, address_of(array) - start, array.shape, strides)

    def _viewed(
        self, index: int, offset: int, extents: Sequence[int], strides: Sequence[int]
    ) -> Pointer:
        if "view" not in self.allocations[index] and min(strides, default=0) >= 0:
            self.allocations[index]["view"] = (offset, extents, strides)
        return index, offset

    def add_storage(self, name: str, dtype: str, storage: Any) -> int:
        if id(storage) not in self._indices:
            own = storage if self._holds_tensors else storage.cpu()
            if own is not storage:
                self._copies.append((storage, own))
            allocation = Allocation(
                name=name,
                dtype=dtype,
                # An empty tensor has no address, but a report should still name it.
                address=own.data_ptr() or (0 if self._holds_tensors else id(storage)),
                bytes=own.nbytes(),
                is_marked=id(storage) in marked,
                allocated_at=getattr(storage, _ALLOCATED_AT, None),
            )
            self._add(storage, allocation)
        return self._indices[id(storage)]

    def _add(self, owner: object, allocation: Allocation) -> None:
        self._indices[id(owner)] = len(self.allocations)
        self._owners.append(owner)
        self.allocations.append(allocation)

    def update_devices(self) -> None:
        """Sends the results back to the tensors that are on a real device."""
        for storage, on_host in self._copies:
            storage.copy_(on_host)

"""Memory that a kernel reaches through an address passed as a number, as in a grouped matmul.

Such memory is among no launch's arguments. So whatever has given out its address is remembered,
and joins a launch when one of the launch's 64-bit integers points into it.
"""

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..memory import Allocation, Memory, extent_of

#: Arrays that own their memory, and torch storages, by their `id`.
_exposed: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_DEVICE_ADDRESSES = 1 << 48
_WIDE = ("i64", "u64")


def expose(owner: object) -> None:
    _exposed[id(owner)] = owner


def holds_addresses(memory: Memory) -> bool:
    return any(allocation["dtype"] in _WIDE for allocation in memory.allocations)


def add_pointed_to(memory: Memory, numbers: Sequence[int]) -> None:
    """Follows `numbers`, the tables among the arguments, and the tables that those lead to."""
    if not (owners := list(_exposed.values())):
        return
    starts, sizes = np.array([_extent(owner) for owner in owners], np.uint64).reshape(-1, 2).T
    is_left = sizes > 0
    tables = [("", np.array([number % 2**64 for number in numbers], np.uint64))]
    tables += [(one["name"], _words(one)) for one in memory.allocations if one["dtype"] in _WIDE]
    for name, words in tables:
        for position, found in _hits(words, starts, sizes, is_left):
            is_left[found] = False
            pointed = f"*{name}[{position}]" if name else "*argument"
            allocation = memory.allocations[_add(memory, pointed, owners[found])]
            allocation["is_pinned"] = True
            tables.append((allocation["name"], _words(allocation)))


def _hits(
    words: np.ndarray, starts: np.ndarray, sizes: np.ndarray, is_left: np.ndarray
) -> list[tuple[int, int]]:
    """For each extent that is left and that some word points into: that word, and the extent."""
    if not is_left.any():
        return []
    near = np.flatnonzero((words >= starts[is_left].min()) & (words < (starts + sizes).max()))
    values, firsts = np.unique(words[near], return_index=True)
    lows, highs = np.searchsorted(values, starts), np.searchsorted(values, starts + sizes)
    found = np.flatnonzero(is_left & (lows < highs))
    return sorted((int(near[firsts[lows[extent]]]), int(extent)) for extent in found)


def _extent(owner: Any) -> tuple[int, int]:
    return extent_of(owner) if isinstance(owner, np.ndarray) else (owner.data_ptr(), owner.nbytes())


def _add(memory: Memory, name: str, owner: Any) -> int:
    if isinstance(owner, np.ndarray):
        return memory.pointer(name, owner)[0]
    return memory.add_storage(name, "u8", owner)


def _words(allocation: Allocation) -> np.ndarray:
    """There are none if it lies on the device, which needs no help to follow an address."""
    count = allocation["bytes"] // 8 if allocation["address"] < _DEVICE_ADDRESSES else 0
    words = (ctypes.c_uint64 * count).from_address(allocation["address"])
    return np.frombuffer(memoryview(words), np.uint64)

"""Gives each storage an allocation of its exact size. The caching allocator would hide overruns,
and reads of what an earlier tensor left."""

import collections
import ctypes
from typing import Any

import torch

from ..device import callers, runtime, stand_in
from .tracing import untraced

#: By device.
_peak_bytes: collections.Counter[int] = collections.Counter()


@ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_size_t)
@untraced
def _allocate(size: int, device: int, stream: int) -> int:
    try:
        address, used = stand_in().ask("allocate", stream, bytes=size, callers=callers())
    except (ValueError, RuntimeError):
        # No exception can pass through torch here. The failure is reported, and so is the next use.
        return 0
    except BaseException as interruption:  # noqa: BLE001
        stand_in().postponed = interruption
        return 0
    _peak_bytes[device] = max(_peak_bytes[device], used)
    return address


def _statistics(device: int) -> dict[str, Any]:
    free, total = torch.cuda.mem_get_info(device)
    used = {"current": total - free, "peak": max(_peak_bytes[device], total - free)}

    def pools(**counts: int) -> dict[str, Any]:
        zeros = dict.fromkeys(("current", "peak", "allocated", "freed"), 0)
        return {"all": zeros | counts, "large_pool": zeros | counts, "small_pool": zeros}

    return {
        **{f"{it}_bytes": pools(**used) for it in ("allocated", "reserved", "active", "requested")},
        # What only a caching allocator has is zero.
        **dict.fromkeys(("allocation", "segment", "active"), pools()),
        **dict.fromkeys(("inactive_split", "inactive_split_bytes"), pools()),
        **dict.fromkeys(("oversize_allocations", "oversize_segments"), pools()["all"]),
        **dict.fromkeys(("num_alloc_retries", "num_ooms"), 0),
    }


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def install() -> None:
    native: Any = torch._C
    # Tensors are still freed when the interpreter is gone, so those two are not in Python.
    allocator = native._cuda_customAllocator(
        _address(_allocate), _address(runtime().cudaWarpsiftFree)
    )
    allocator.set_record_stream_fn(_address(runtime().cudaWarpsiftRecordStream))
    native._cuda_changeCurrentAllocator(allocator)
    native._cuda_memoryStats = _statistics
    native._cuda_resetPeakMemoryStats = lambda device: _peak_bytes.pop(device, None)
    native._cuda_resetAccumulatedMemoryStats = lambda device: None

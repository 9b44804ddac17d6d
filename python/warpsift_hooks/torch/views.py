"""A CUDA tensor's elements on the host, with no gaps but in the same order of dimensions."""

from typing import Any

import torch


class View:
    """`host` starts uninitialised, unless it is given."""

    def __init__(self, tensor: Any, host: Any = None) -> None:
        self.tensor = tensor
        size, width = tensor.element_size(), 1
        self._axes: list[tuple[int, int]] = []
        packed, count = list(tensor.stride()), 1
        for stride, extent, axis in sorted(zip(packed, tensor.shape, range(len(packed)))):
            if extent == 1 or stride == 0:
                continue
            if not self._axes and stride == width:
                width *= extent
            else:
                self._axes.append((extent, stride * size))
            packed[axis], count = count, count * extent
        self._width = width * size
        self.is_dense = not self._axes and count == tensor.numel()
        self._packed = tuple(packed)
        self.host = self.like(tensor.dtype) if host is None else host
        if host is None and (tensor.is_conj() or tensor.is_neg()):
            torch._C._set_conj(self.host, tensor.is_conj())
            torch._C._set_neg(self.host, tensor.is_neg())
        elif host is not None and (
            host.stride() != self._packed or host.is_conj() or host.is_neg()
        ):
            self.host = self.like(tensor.dtype).copy_(host)
        self.bytes = count * size if tensor.numel() else 0

    def like(self, dtype: torch.dtype) -> Any:
        """Another tensor on the host, laid out as `host` is."""
        return torch.empty_strided(self.tensor.shape, self._packed, dtype=dtype, device="cpu")

    def described(self, unwritten: Any = None) -> dict[str, Any]:
        """`unwritten` has a bit for each byte."""
        return {
            "address": self.tensor.data_ptr(),
            "width": self._width,
            "axes": self._axes,
            "values": self.host.data_ptr(),
            "unwritten": 0 if unwritten is None else unwritten.data_ptr(),
        }


def mapped(function: Any, value: Any) -> Any:
    """Applies a function to all that is in some nested lists, tuples and dictionaries."""
    if type(value) in (list, tuple):
        return type(value)([mapped(function, item) for item in value])
    if type(value) is dict:
        return {key: mapped(function, item) for key, item in value.items()}
    return function(value)


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        return [value]
    return [it for item in value for it in tensors_in(item)] if type(value) in (list, tuple) else []

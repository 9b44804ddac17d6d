"""A launch's Python values, flattened into the parameters that Triton compiled for them."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from triton.backends.driver import decompose_descriptor
from triton.runtime.jit import TensorWrapper

from ..errors import InputError
from ..memory import Allocation, Argument, Memory, Pointer, is_tensor

#: Among the element codes of a tensor map.
_TF32 = 11

_FLOATS = {
    "fp16": lambda value: np.float16(value).tobytes(),
    # Triton's launcher drops the low bits, and does not round.
    "bf16": lambda value: bytes(ctypes.c_float(value))[2:],
    "fp32": lambda value: bytes(ctypes.c_float(value)),
    "fp64": lambda value: bytes(ctypes.c_double(value)),
}


class Arguments:
    def __init__(self, descriptors: Iterable[dict[str, Any]], holds_tensors: bool) -> None:
        """`descriptors` has the compiler's choices for each tensor map, if the target has those."""
        self.memory = Memory(holds_tensors)
        self._holds_tensors = holds_tensors
        self.values: list[Argument] = []
        #: The integers that may be addresses.
        self.wide_numbers: list[int] = []
        self._descriptors = iter(descriptors)

    def add(self, name: str, kind: str | Sequence[Any], value: Any) -> None:
        if not isinstance(kind, str):
            for index, (inner_kind, inner) in enumerate(zip(kind, value, strict=True)):
                self.add(f"{name}.{index}", inner_kind, inner)
        elif kind == "constexpr":
            return
        elif kind.startswith("tensordesc"):
            self._add_descriptor(name, value)
        elif kind in _FLOATS:
            self.values.append({"bytes": list(_FLOATS[kind](value))})
        elif kind == "nvTmaDesc":
            self.values.append({"bytes": list(ctypes.string_at(value.tma_desc_cpu_ptr(), 128))})
        elif kind.startswith("*") and not isinstance(value, int | None):
            self.values.append({"pointer": self._pointer(name, value)})
        else:
            number = int(value or 0)
            self.values.append({"integer": number})
            if kind[0] == "*" or (kind in ("i64", "u64") and number > 0):
                self.wide_numbers.append(number)

    def add_scratch(self, name: str, size: int) -> None:
        """Uninitialised memory, or the null pointer if the kernel needs none."""
        self.values.append(
            {"pointer": (len(self.memory.allocations), 0)} if size else {"integer": 0}
        )
        if size:
            self.memory.allocations.append(Allocation(name=name, dtype="u8", address=0, bytes=size))

    def _pointer(self, name: str, value: Any) -> Pointer:
        value = value.base if isinstance(value, TensorWrapper) else value
        if not self._holds_tensors or isinstance(value, np.ndarray):
            return self.memory.pointer(name, value)
        if not is_tensor(value):
            # Triton takes anything that has an address.
            self.memory.allocations.append(Allocation(name=name, dtype="u8", address=0, bytes=0))
            return len(self.memory.allocations) - 1, value.data_ptr()
        if not (value.is_cuda or value.numel() == 0 or value.is_pinned()):
            raise ValueError(
                f"Pointer argument `{name}` cannot be accessed from Triton (cpu tensor?)"
            )
        return self.memory.pointer(name, value)

    def _add_descriptor(self, name: str, descriptor: Any) -> None:
        base, layout = self._pointer(name, descriptor.base), next(self._descriptors, None)
        if layout is None:
            self.values += [{"pointer": base}, *_integers(decompose_descriptor(descriptor)[1:])]
            return
        if "swizzle" not in layout:
            raise InputError(f"`{name}` is a TDM descriptor, which is not modelled")
        shape, strides = list(map(int, descriptor.shape)), list(map(int, descriptor.strides))
        steps, corners = [], None
        if layout.get("is_im2col"):
            steps = list(descriptor.element_strides or [])[::-1]
            lower, upper = descriptor.pixel_box_lower_corner, descriptor.pixel_box_upper_corner
            corners = list(lower)[::-1], list(upper)[::-1]
        tensor_map = dict(  # noqa: C408
            base=base,
            element_code=_TF32 if descriptor.round_f32_to_tf32 else layout["elem_type"],
            dims=[shape[-1] * (2 if layout["fp4_padded"] else 1), *shape[-2::-1]],
            strides=[stride * layout["elem_size"] for stride in strides[-2::-1]],
            box=layout["block_size"][::-1],
            swizzle=(0, 32, 64, 128)[layout["swizzle"]],
            fills_with_nan=descriptor.padding == "nan",
            element_strides=steps,
            corners=corners,
        )
        self.values += [{"map": tensor_map}, *_integers(shape + strides)]


def _integers(values: Iterable[Any]) -> list[Argument]:
    return [{"integer": int(value)} for value in values]

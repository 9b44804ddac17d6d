"""NumPy arrays with the few methods of a tensor that Triton calls, so that torch is optional."""

import numpy as np
from numpy.typing import ArrayLike

from ..memory import address_of, extent_of, owner_of
from . import addresses


class Array(np.ndarray):
    """A kernel takes a plain array too. A tensor descriptor needs one of these."""

    def data_ptr(self) -> int:
        addresses.expose(owner_of(self))
        return address_of(self)

    def stride(self, axis: int | None = None) -> int | tuple[int, ...]:
        """In elements, as torch counts it."""
        strides = tuple(stride // self.itemsize for stride in self.strides)
        return strides if axis is None else strides[axis]

    def ptr_range(self) -> int:
        """With it, AMD's compiler picks the instructions that it would for a tensor."""
        return extent_of(owner_of(self))[1]


def asarray(values: ArrayLike) -> Array:
    """A view of the same memory, if `values` is an array."""
    return np.asarray(values).view(Array)

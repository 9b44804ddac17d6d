"""Follows the elements that nothing has written through any operator.

The operator is run again with other values in their place. Whatever comes out differently depends
on them, and so counts as unwritten too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .views import View

#: They start as zeros. Each type can hold these, or keeps their bits.
_OTHER_FLOATS = (float("nan"), 224.0, -224.0)
_OTHER_INTEGERS = (1, 127, -1)
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def new_bits(view: View) -> Any:
    return torch.zeros(-(-view.bytes // 64) * 8, dtype=torch.uint8, device="cpu")


def _weights() -> Any:
    return torch.tensor([1 << bit for bit in range(8)], dtype=torch.uint8, device="cpu")


def _flat(tensor: Any, view: View) -> Any:
    return tensor.as_strided([view.bytes // view.host.element_size()], [1])


def elements_of(view: View, bits: Any) -> Any:
    """For each of the host's elements in the order of memory, whether a byte of it is unwritten."""
    of_bytes = (bits[:, None] & _weights()).ne(0).flatten()[: view.bytes]
    return of_bytes.view(-1, view.host.element_size()).any(1)


def shaped(view: View, elements: Any) -> Any:
    """What `elements_of` gives, in the view's shape."""
    return elements.as_strided(view.host.shape, view.host.stride())


def bits_of(view: View, unwritten: Any) -> Any:
    """`unwritten` has the view's shape."""
    of_bytes = _flat(view.like(torch.bool).copy_(unwritten), view)
    of_bytes = of_bytes.repeat_interleave(view.host.element_size())
    padded = torch.nn.functional.pad(of_bytes, (0, -view.bytes % 64)).view(-1, 8)
    return (padded * _weights()).sum(1, dtype=torch.uint8)


def _raw(tensor: Any) -> Any:
    """With a last dimension of the integers that hold each element's bits."""
    tensor = tensor.resolve_conj().resolve_neg()
    parts = torch.view_as_real(tensor) if tensor.is_complex() else tensor[..., None]
    return parts.view(_BITS[parts.element_size()])


def _variant(view: View, unwritten: Any, choice: int) -> Any:
    other = view.like(view.host.dtype)
    is_float = other.is_floating_point() or other.is_complex()
    value = (_OTHER_FLOATS if is_float else _OTHER_INTEGERS)[choice]
    flat = _raw(_flat(other, view)).copy_(_raw(_flat(view.host, view)))
    if unwritten is not None:
        flat[unwritten] = _raw(torch.tensor(value, device="cpu").to(other.dtype))
    return other


def variants(
    views: Sequence[View], unwritten: dict[int, Any], written: set[int]
) -> list[list[Any]]:
    """The inputs of the further runs. `unwritten` and `written` go by the views' places."""

    def inputs(choice: int) -> list[Any]:
        return [
            _variant(view, unwritten.get(at), choice)
            if at in unwritten or at in written
            else view.host
            for at, view in enumerate(views)
        ]

    return [inputs(choice) for choice in range(len(_OTHER_FLOATS))]


def differences(outputs: list[Any], runs: list[Callable[[], list[Any]]]) -> list[Any]:
    """For each output, which of its elements some further run gives other bits."""
    differs = [torch.zeros_like(output, dtype=torch.bool) for output in outputs]
    for run in runs:
        try:
            others = run()
        except (IndexError, RuntimeError):
            # An unwritten element was an index or a size.
            return [mask.fill_(True) for mask in differs]
        for mask, output, other in zip(differs, outputs, others, strict=True):
            mask |= (_raw(output) != _raw(other)).any(-1) if output.shape == other.shape else True
    return differs

"""Where torch has no device: follows the elements that nothing has written, by a marker in their bits."""

from typing import Any

import torch

from ..memory import UNWRITTEN, marked, note_allocation

#: By the size of an element. A single byte of the marker is too likely to be data.
_MARKERS = {
    2: (torch.int16, UNWRITTEN & 0xFFFF),
    4: (torch.int32, UNWRITTEN),
    8: (torch.int64, UNWRITTEN << 32 | UNWRITTEN),
}
#: Operators that read elements, though they return no tensor.
_READERS = {
    "item",
    "tolist",
    "numpy",
    "equal",
    "allclose",
    "__repr__",
    "__bool__",
    "__float__",
    "__int__",
}


def _is_plain(value: Any) -> bool:
    return (
        type(value) is torch.Tensor
        and value.is_cpu
        and value.layout == torch.strided
        and torch._C._has_storage(value)
    )


def mark(tensor: Any) -> None:
    if _is_plain(tensor):
        storage = tensor.untyped_storage()
        halves = torch.empty(0, dtype=torch.int16, device="cpu").set_(storage)
        halves.fill_(UNWRITTEN & 0xFFFF)
        marked[id(storage)] = storage
        note_allocation(storage)


def _count(tensor: Any) -> int:
    if tensor.element_size() not in _MARKERS or tensor.is_conj() or tensor.is_neg():
        return 0
    dtype, marker = _MARKERS[tensor.element_size()]
    return int(torch.count_nonzero(tensor.detach().view(dtype) == marker))


def follow(name: str, values: Any, result: Any, is_for_host: bool) -> int:
    """Returns how many unwritten elements an operator has read. One that moves some into its result
    on the device passes them on instead."""
    if name == "__setitem__":
        result, values = values[0], values[2:]
    elif isinstance(result, tuple | list) and result and name not in _READERS:
        result = result[0]
    takes_only_shape = name.startswith("new_") or name.endswith(("_like", "_as", "__get__"))
    if takes_only_shape or not (_is_plain(result) or name in _READERS):
        return 0
    own = result.untyped_storage() if _is_plain(result) else None
    inputs = [
        one for value in values for one in (value if type(value) in (tuple, list) else [value])
    ]
    storages = ((tensor, tensor.untyped_storage()) for tensor in inputs if _is_plain(tensor))
    read = sum(
        _count(tensor)
        for tensor, storage in storages
        if storage is not own and id(storage) in marked
    )
    if read and own is not None and not is_for_host and _count(result):
        marked[id(own)] = own
        return 0
    # An index may have picked only written ones.
    return 0 if name in ("__getitem__", "index_select", "gather", "where") else read

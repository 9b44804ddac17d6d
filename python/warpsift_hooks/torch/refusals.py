"""Calls that CUDA's kernels refuse, and that would succeed once their tensors are on the host."""

import functools
import re
from typing import Any

import torch

from .kernels import PRODUCT
from .views import tensors_in

#: Others may take indices, lengths or factors on the host.
_ON_ONE_DEVICE = re.compile(
    rf"{PRODUCT.pattern}|convolution|.*(layer|batch|rms|group)_norm|cat|gather|index_select|.*_loss_forward"
)


@functools.cache
def _rules(operator: Any) -> tuple[bool, bool]:
    """Whether its tensors must share a device, and a type."""
    name = operator._opname
    return (
        torch.Tag.pointwise in operator.tags or bool(_ON_ONE_DEVICE.fullmatch(name)),
        bool(PRODUCT.fullmatch(name)) and not operator._overloadname.startswith("dtype"),
    )


def check(operator: Any, values: Any, named: Any) -> None:
    __tracebackhide__ = True
    has_one_device, has_one_type = _rules(operator)
    tensors = tensors_in([*values, *named.values()]) if has_one_device else []
    # A number may come as a tensor on the host.
    devices = {str(it.device) for it in tensors if it.is_cuda or (it.dim() and it.numel())}
    if len(devices) > 1:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{' and '.join(sorted(devices))}!"
        )
    if has_one_type and len(types := {str(it.dtype) for it in tensors}) > 1:
        raise RuntimeError(f"expected matrices of the same dtype, but got {sorted(types)}")

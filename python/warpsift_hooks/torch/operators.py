"""Takes the place of ATen's CUDA kernels, for autograd and for callers in C++ too."""

import functools
import warnings
from typing import Any

import torch

from ..device import callers, stand_in
from . import graphs, refusals
from .tasks import Task
from .tracing import untraced
from .views import View, tensors_in

#: They launch no kernel.
_KEPT = {
    "_efficientzerotensor", "_fused_sdp_choice", "_local_scalar_dense", "_nested_view_from_buffer",
    "_pin_memory", "_reshape_alias", "_use_cudnn_ctc_loss", "_use_miopen_ctc_loss", "as_strided",
    "empty", "empty_strided", "is_pinned", "is_set_to", "record_stream", "resize_", "set_", "unfold",
    "view", "view_as_complex", "view_as_real",
}  # fmt: skip
#: They serve every device, and pick a kernel themselves.
_SHARED = ["convolution", "convolution_backward"]
_HOST = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
#: A registration lasts as long as its library.
_libraries: list[object] = []


def install() -> None:
    native: Any = torch._C
    registered = native._dispatch_get_registrations_for_dispatch_key("CUDA")
    names = [name.removeprefix("aten::") for name in registered if name.startswith("aten::")]
    # Unlike `torch.library`, this lets the program replace an operator in its turn.
    library = native._dispatch_library("IMPL", "aten", "CUDA")
    _libraries.append(library)
    with warnings.catch_warnings(action="ignore"):
        for name in dict.fromkeys(names + _SHARED):
            if name.partition(".")[0] not in _KEPT:
                library.impl(name, "CUDA", functools.partial(_run, name))
        library.impl("copy_", "CUDA", _copy)


@functools.cache
def _operator(name: str) -> Any:
    stem, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, stem), overload or "default")


@untraced
def _run(name: str, /, *values: Any, **named: Any) -> Any:
    __tracebackhide__ = True
    operator = _operator(name)
    with torch._C.DisableTorchFunction():
        refusals.check(operator, values, named)
        if graphs.is_capturing():
            return graphs.defer(operator, values, named)
        task = Task(operator, values, named)
        if _waits_for_a_shape(operator, values, named):
            task.wait()
        results = task.run()
        if torch.Tag.data_dependent_output in operator.tags:
            task.wait()
        return results


def _waits_for_a_shape(operator: Any, values: Any, named: Any) -> bool:
    """Such as `nonzero`, whose result's size the host must know before it can launch the rest."""
    if operator._opname == "index":
        masks = (it for it in tensors_in(values[1]) if it.dtype in (torch.bool, torch.uint8))
        return any(mask.is_cuda for mask in masks)
    return torch.Tag.dynamic_output_shape in operator.tags and named.get("output_size") is None


@untraced
def _copy(target: Any, source: Any, non_blocking: bool = False) -> Any:
    """Torch's own code makes the copies that need no kernel, with the waits that they have."""
    __tracebackhide__ = True
    with torch._C.DisableTorchFunction():
        if _is_bytewise(target, source):
            stand_in().ask("callers", callers=callers())
            return _operator("copy_").redispatch(_HOST, target, source, non_blocking)
        if target.is_cuda and source.is_cuda:
            return _run("copy_", target, source)
        # This is the source itself if it needs no change, and then it must last until the copy ends.
        staged = source.to(target.dtype).resolve_conj().resolve_neg().expand_as(target).contiguous()
        if _is_bytewise(target, staged):
            return _copy(target, staged, non_blocking)
        return target.copy_(staged.to(target.device, non_blocking=non_blocking and target.is_cuda))


def _is_bytewise(target: Any, source: Any) -> bool:
    def traits(tensor: Any) -> tuple[Any, ...]:
        return tensor.dtype, tensor.shape, tensor.is_conj(), tensor.is_neg()

    if traits(target) != traits(source):
        return False
    if target.is_contiguous() and source.is_contiguous():
        return True
    return target.stride() == source.stride() and View(target).is_dense

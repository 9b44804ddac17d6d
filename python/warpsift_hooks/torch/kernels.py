"""The CPU's kernel for an operator, made to do what CUDA's does."""

import re
import threading
from collections.abc import Callable
from typing import Any

import torch

from . import recurrent
from .views import mapped, tensors_in

Kernel = Callable[..., Any]

PRODUCT = re.compile(r"(add|badd|addb|b)?mm_?|(add)?mv_?|v?dot")
#: On the CPU these sum 16-bit floats less exactly than CUDA does, or far more slowly than singles.
_ACCUMULATES = re.compile(
    rf"{PRODUCT.pattern}|convolution.*|(?!_foreach).*_norm(_backward|_legit)?"
    r"|cum(sum|prod)_?|_(log_)?softmax.*|embedding_dense_backward|nll_loss.*|(avg_pool|_?upsample_).*"
)
_NORM = re.compile(r".*(layer|batch|rms)_norm.*")
_default_generator = threading.Lock()


def _is_narrow(dtype: Any) -> bool:
    return isinstance(dtype, torch.dtype) and dtype.is_floating_point and dtype.itemsize < 4


def _widened(operator: Any, kernel: Kernel, values: Any, named: Any) -> Any:
    """Computes in singles, and rounds once."""
    originals: dict[int, tuple[Any, Any]] = {}
    types: list[torch.dtype] = []

    def widen(value: Any) -> Any:
        if _is_narrow(value):
            types.insert(0, value)
            return torch.float32
        if not (isinstance(value, torch.Tensor) and _is_narrow(value.dtype)):
            return value
        types.append(value.dtype)
        if id(value) not in originals:
            originals[id(value)] = value, value.float()
        return originals[id(value)][1]

    wide_values, wide_named = mapped(widen, (values, named))
    results = kernel(*wide_values, **wide_named)
    changed = {id(tensor) for tensor in written_by(operator, values, named)}
    for key in changed & originals.keys():
        narrow, wide = originals[key]
        (narrow if narrow.shape == wide.shape else narrow.resize_as_(wide)).copy_(wide)
    given = {id(wide): narrow for narrow, wide in originals.values()}
    given |= {id(it): it for it in tensors_in([*values, *named.values()])}
    # A norm's statistics stay singles, and autograd rounds the gradients of its parameters.
    narrowed = tensors_in(results)[: 1 if _NORM.fullmatch(operator._opname) else None]
    keeps_singles = not types or any(it is torch.float32 for it in [*values, *named.values()])

    def narrow_result(result: Any) -> Any:
        if id(result) in given:
            return given[id(result)]
        is_single = any(result is it for it in narrowed) and result.dtype == torch.float32
        return result.to(types[0]) if is_single and not keeps_singles else result

    return mapped(narrow_result, results)


def written_by(operator: Any, values: Any, named: Any) -> list[Any]:
    """The tensors that an operator may change."""
    arguments = operator._schema.arguments
    given = {argument.name: value for argument, value in zip(arguments, values)} | named
    # The schemas of batch norm do not say when it updates its running statistics.
    updates = given.get("training", not re.search("backward|no_", operator._opname))
    names = [
        it.name for it in arguments if (updates if it.name.startswith("running_") else it.is_write)
    ]
    return tensors_in([given.get(name) for name in names])


def _product_of_type(operator: Any) -> Kernel:
    """Such as `mm.dtype`, whose last positional argument is the type of its result."""

    def product(*values: Any, out: Any = None, **named: Any) -> Any:
        *factors, dtype = values
        result = operator.overloadpacket(*(it.float() for it in factors), **named).to(dtype)
        return result if out is None else out.resize_as_(result).copy_(result)

    return product


def _scaled_product(
    a: Any, b: Any, a_scale: Any, b_scale: Any, bias: Any = None, scale: Any = None,
    out_dtype: Any = None, fast: bool = False, out: Any = None,
) -> Any:  # fmt: skip
    if a_scale.dtype != torch.float32:
        raise NotImplementedError

    def spread(scales: Any, matrix: Any) -> Any:
        """One scale serves the whole matrix, a row, a column or a block of 128."""
        for axis in range(2 if scales.dim() == 2 else 0):
            if 1 < scales.shape[axis] < matrix.shape[axis]:
                scales = scales.repeat_interleave(128, axis).narrow(axis, 0, matrix.shape[axis])
        return matrix.float() * scales

    result = spread(a_scale, a) @ spread(b_scale, b) + (0 if bias is None else bias.float())
    result = result.to(out_dtype or a.dtype)
    return result if out is None else out.resize_as_(result).copy_(result)


def _softmax(operator: Any) -> Kernel:
    def softmax(values: Any, axis: int, to_singles: bool, **named: Any) -> Any:
        wide = values.float() if to_singles else values
        return _widened(operator, operator, (wide, axis, False), named)

    return softmax


def with_numbers(operator: Any) -> Kernel:
    """A number that torch has wrapped as a tensor reaches Python as a number again. Then only another
    overload takes it."""
    arguments = operator._schema.arguments
    places = [
        at for at, it in enumerate(arguments) if str(it.type) == "Tensor" and not it.kwarg_only
    ]
    if torch._C._should_allow_numbers_as_tensors(operator._opname):
        return operator

    def call(*values: Any, **named: Any) -> Any:
        has_number = any(isinstance(values[at], int | float | complex) for at in places)
        return (operator.overloadpacket if has_number else operator)(*values, **named)

    return call


_WRITTEN_HERE: dict[str, Kernel] = {"_scaled_mm": _scaled_product, **recurrent.KERNELS}


def kernel_of(operator: Any) -> Kernel:
    """It takes and gives tensors on the host."""
    name, overload = operator._opname, operator._overloadname
    if name.endswith("mm") and overload.startswith("dtype"):
        return _product_of_type(operator)
    if name in ("_softmax", "_log_softmax"):
        return _softmax(operator)
    own = _WRITTEN_HERE.get(name) or with_numbers(operator)
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator.name(), "CPU")
    if not has_kernel and name not in _WRITTEN_HERE:
        own = torch._decomp.decomposition_table.get(operator, own)
    accumulates = _ACCUMULATES.fullmatch(name)

    def kernel(*values: Any, **named: Any) -> Any:
        try:
            if not accumulates:
                try:
                    return own(*values, **named)
                except NotImplementedError:
                    pass
            return _widened(operator, own, values, named)
        except NotImplementedError:
            message = f"warpsift runs torch's operators on the CPU, which cannot do this {operator}"
            raise NotImplementedError(message) from None

    return kernel


def seeded(kernel: Kernel, generator: torch.Generator) -> Kernel:
    """Its numbers follow from a CUDA generator's seed and offset, though they are not Philox's."""
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    # The CPU's generator takes only 32 bits.
    seed = hash((generator.initial_seed(), offset)) % 2**32

    def draw(*values: Any, **named: Any) -> Any:
        with _default_generator:
            state = torch.default_generator.get_state()
            torch.default_generator.manual_seed(seed)
            try:
                return kernel(*values, **named)
            finally:
                torch.default_generator.set_state(state)

    return draw

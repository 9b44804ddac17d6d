"""One call of an operator on CUDA tensors, as a task that the host computes."""

import functools
import re
from typing import Any

import torch

from ..device import callers, stand_in
from . import unwritten
from .kernels import kernel_of, seeded, with_numbers, written_by
from .views import View, mapped, tensors_in

#: They replace all of their first argument, without reading it.
_OVERWRITES = re.compile(
    r"(_foreach_)?(copy|fill|zero)_|(bernoulli|cauchy|exponential|geometric|log_normal|normal|random|uniform)_"
)
#: Few values would tell that their results depend on an unwritten element.
_COMPARES = re.compile(r"(eq|ne|lt|le|gt|ge)_?")
_kernel_of = functools.cache(kernel_of)


class Task:
    def __init__(self, operator: Any, values: Any, named: Any) -> None:
        self._operator, self._arguments = operator, (values, named)
        self._device: Any = None
        self._generator: Any = None
        self._views: list[View] = []
        #: The place of each tensor's view, by the tensor's `id`.
        self._places: dict[int, int] = {}
        mapped(self._note, self._arguments)
        self._index = self._device_index()
        self._stream = torch._C._cuda_getCurrentRawStream(self._index)
        self._written = self._places_of(written_by(operator, values, named))
        inputs = values[1:] if _OVERWRITES.fullmatch(operator._opname) else values
        outputs = {argument.name for argument in operator._schema.arguments if argument.is_out}
        self._read = self._places_of([inputs, [named[key] for key in named.keys() - outputs]])

    def _note(self, value: Any) -> None:
        if isinstance(value, torch.Tensor) and value.is_cuda and id(value) not in self._places:
            self._places[id(value)] = len(self._views)
            self._views.append(View(value))
            self._device = self._device or value.device
        elif isinstance(value, torch.device) and value.type == "cuda":
            self._device = value
        elif isinstance(value, torch.Generator) and value.device.type == "cuda":
            self._generator = value

    def _device_index(self) -> int:
        index = self._device.index
        return torch.cuda.current_device() if index is None else index

    def _places_of(self, values: Any) -> list[int]:
        return sorted({self._places[id(it)] for it in tensors_in(values) if it.is_cuda})

    def _call(self, kernel: Any, tensors: list[Any], device: str = "cpu") -> Any:
        """With these in place of the views' tensors."""

        def replaced(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return tensors[self._places[id(value)]] if value.is_cuda else value
            if isinstance(value, torch.device):
                return torch.device(device)
            return None if isinstance(value, torch.Generator) else value

        values, named = mapped(replaced, self._arguments)
        return kernel(*values, **named)

    def _outputs(self, results: Any, tensors: list[Any]) -> list[Any]:
        """The arguments that were written, and then the new tensors."""
        given = {id(tensor) for tensor in tensors}
        fresh = [result for result in tensors_in(results) if id(result) not in given]
        return [tensors[place] for place in self._written] + fresh

    def _allocate(self, outputs: list[Any]) -> list[Any]:
        """The CUDA tensor for each."""
        placed = [self._views[place].tensor for place in self._written]
        for tensor, output in zip(placed, outputs):
            if tensor.shape != output.shape:
                tensor.resize_(output.shape).as_strided_(output.shape, _dense(output))
        for output in outputs[len(placed) :]:
            layout = output.shape, _dense(output)
            placed.append(torch.empty_strided(*layout, dtype=output.dtype, device=self._device))
        return placed

    def _returned(
        self, results: Any, tensors: list[Any], outputs: list[Any], placed: list[Any]
    ) -> Any:
        pairs = [*zip(tensors, [view.tensor for view in self._views]), *zip(outputs, placed)]
        on_device = {id(own): tensor for own, tensor in pairs}
        return mapped(lambda result: on_device.get(id(result), result), results)

    def plan(self) -> tuple[Any, list[Any]]:
        """Gives the results with nothing in them yet, and what `run` is to fill."""
        tensors = [torch.empty_like(view.host, device="meta") for view in self._views]
        results = self._call(with_numbers(self._operator), tensors, "meta")
        outputs = self._outputs(results, tensors)
        placed = self._allocate(outputs)
        return self._returned(results, tensors, outputs, placed), placed

    def run(self, planned: list[Any] | None = None) -> Any:
        """With `planned`, it is the deferred operation that is due."""
        is_deferred, kernel = planned is not None, _kernel_of(self._operator)
        if torch.Tag.nondeterministic_seeded in self._operator.tags:
            kernel = seeded(kernel, self._generator or torch.cuda.default_generators[self._index])
        reads = [place for place in self._read if self._views[place].bytes]
        gaps = self._fetch(reads, is_deferred)
        compares = gaps and _COMPARES.fullmatch(self._operator._opname)
        varies = gaps and not compares
        further = unwritten.variants(self._views, gaps, set(self._written)) if varies else []
        tensors = [view.host for view in self._views]
        described = [self._views[place].described() for place in reads]
        results = self._call(kernel, tensors)
        outputs = self._outputs(results, tensors)
        placed = self._allocate(outputs) if planned is None else planned
        views = [View(tensor, output) for tensor, output in zip(placed, outputs, strict=True)]
        bits: list[Any] = [None] * len(views)
        if gaps:
            runs: Any = [lambda it=it: self._outputs(self._call(kernel, it), it) for it in further]
            masks = unwritten.differences(outputs, runs)
            for place in gaps if compares else ():
                masks[0] |= unwritten.shaped(self._views[place], gaps[place])
            bits = [
                unwritten.bits_of(view, it) if it.any() else None for view, it in zip(views, masks)
            ]
        writes = [view.described(own) for view, own in zip(views, bits) if view.bytes]
        self._finish(described, writes, is_deferred)
        return self._returned(results, tensors, outputs, placed)

    def wait(self) -> None:
        torch.cuda.current_stream(self._index).synchronize()

    def _fetch(self, places: list[int], is_deferred: bool) -> dict[int, Any]:
        """Fills those views. Returns the unwritten elements of the ones that have any."""

        def read(views: list[dict[str, Any]]) -> list[int]:
            return stand_in().ask("read", self._stream, views=views, is_deferred=is_deferred)

        views = [self._views[place].described() for place in places]
        found = read(views) if views else []
        # An earlier kernel that hangs gives no answer, but it is gone after that.
        partial = [places[at] for at in (read(views) if found is None else found)]
        bits = {place: unwritten.new_bits(self._views[place]) for place in partial}
        if bits:
            read([self._views[place].described(own) for place, own in bits.items()])
        return {place: unwritten.elements_of(self._views[place], bits[place]) for place in bits}

    def _finish(self, reads: list[Any], writes: list[Any], is_deferred: bool) -> None:
        name = f"`{self._operator._opname}`"
        fields = {"reads": reads, "writes": writes, "is_deferred": is_deferred}
        stand_in().ask("write", self._stream, name=name, callers=callers(), **fields)


def _dense(tensor: Any) -> tuple[int, ...]:
    """Its strides, or if it has gaps or repeats, those of a copy."""
    return (
        tensor.stride()
        if tensor.is_contiguous()
        else torch.empty_like(tensor, device="meta").stride()
    )

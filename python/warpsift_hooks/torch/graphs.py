"""Operators in CUDA graphs. Each is a node that the host computes when a replay reaches it."""

import itertools
import weakref
from typing import Any

import torch

from ..device import stand_in
from .tasks import Task
from .views import mapped

Graph = torch.cuda.CUDAGraph
_begin, _end, _replay = Graph.capture_begin, Graph.capture_end, Graph.replay
_numbers = itertools.count()
#: By number: an operator, its arguments and its outputs.
_nodes: dict[int, tuple[Any, Any, Any, list[Any]]] = {}
#: The graphs that are being captured.
_open: list[Any] = []


def install() -> None:
    for name, method in ("capture_begin", _capture), ("capture_end", _close), ("replay", _launch):
        setattr(Graph, name, method)


def is_capturing() -> bool:
    return bool(_open) and torch.cuda.is_current_stream_capturing()


def defer(operator: Any, values: Any, named: Any) -> Any:
    results, outputs = Task(operator, values, named).plan()
    fixed: dict[int, Any] = {}

    def fix(value: Any) -> Any:
        """A graph keeps addresses, shapes and the host's values as they are now."""
        if not isinstance(value, torch.Tensor):
            return value
        return fixed.setdefault(id(value), value.data if value.is_cuda else value.clone())

    number = next(_numbers)
    _nodes[number] = (operator, *mapped(fix, (values, named, outputs)))
    weakref.finalize(_open[-1], _nodes.pop, number)
    stand_in().ask("defer", torch.cuda.current_stream().cuda_stream, number=number)
    return results


def _capture(graph: Any, *values: Any, **named: Any) -> None:
    _begin(graph, *values, **named)
    _open.append(graph)


def _close(graph: Any) -> None:
    _open[:] = [other for other in _open if other is not graph]
    _end(graph)


def _launch(graph: Any) -> None:
    __tracebackhide__ = True
    _replay(graph)
    failure = None
    while (number := stand_in().ask("next_deferred")) is not None:
        operator, values, named, outputs = _nodes[number]
        try:
            with torch.inference_mode(), torch._C.DisableTorchFunction():
                Task(operator, values, named).run(outputs)
        except Exception as error:  # noqa: BLE001
            # The nodes after it would wait for ever.
            failure = failure or error
            stand_in().ask("write", name="", callers=[], reads=[], writes=[], is_deferred=True)
    if failure:
        raise failure

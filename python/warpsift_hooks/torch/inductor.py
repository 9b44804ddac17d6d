"""`torch.compile`, less what serves only its speed."""

import importlib
from collections.abc import Callable
from typing import Any


def run_benchmarks_once() -> None:
    """All choices then tie, and each is checked once."""

    def run(_: object, launch: Callable[[], object], *values: Any, **named: Any) -> float:
        launch()
        return 1.0

    module = importlib.import_module("torch._inductor.runtime.benchmarking")
    type(module.benchmarker).benchmark_gpu = run


def leave_out_graphs() -> None:
    """Inductor's graphs share memory through the caching allocator's checkpoints."""
    module: Any = importlib.import_module("torch._inductor.compile_fx")
    module.cudagraphify = lambda model, *values, **named: model

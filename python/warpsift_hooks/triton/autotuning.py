"""Triton's autotuner as a way to check several configurations, since none is faster here."""

from typing import Any
from unittest.mock import patch

from triton.runtime import driver as drivers
from triton.runtime.autotuner import Autotuner

_tune = Autotuner.run
_NOT_RUN = [float("inf")] * 3


def tune_afresh(tuner: Autotuner, *values: Any, **named: Any) -> Any:
    """A choice from elsewhere would skip the other configurations, and ours is no use to a GPU."""
    __tracebackhide__ = True
    driver = drivers.active
    most, checked, left_out = driver.patch.described["autotune"], 0, 0

    def bench(*values: Any, **named: Any) -> Any:
        nonlocal checked, left_out
        __tracebackhide__ = True
        if checked >= most:
            left_out += 1
            return _NOT_RUN
        times = type(tuner)._bench(tuner, *values, **named)
        checked += times != _NOT_RUN
        return times

    own = {
        "cache": driver.patch.tuned.setdefault(tuner, {}),
        "cache_results": False,
        "do_bench": driver.get_benchmarker(),
        "_bench": bench,
        "prune_configs": lambda named: _spread(type(tuner).prune_configs(tuner, named), most),
    }
    with patch.dict(vars(tuner), own):
        result = _tune(tuner, *values, **named)
        best = tuner.best_config
    tuner.best_config = best
    if left_out:
        driver.patch.device.ask("left_out", configurations=left_out)
    return result


def _spread(configurations: list[Any], count: int) -> list[Any]:
    """Puts first so many that are evenly spaced, from the first to the last."""
    last = len(configurations) - 1
    chosen = {step * last // max(count - 1, 1) for step in range(min(count, last + 1))}
    if count > last:
        return configurations
    order = sorted(range(last + 1), key=lambda index: index not in chosen)
    return [configurations[index] for index in order]

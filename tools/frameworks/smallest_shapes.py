"""A pytest plugin that keeps one case of each test: the one whose whole numbers are the smallest."""

import math
from typing import Any

import pytest


def size(value: Any) -> float:
    """The logarithm of the product of its whole numbers."""
    if isinstance(value, dict):
        return size(list(value.values()))
    if isinstance(value, tuple | list):
        return sum(map(size, value))
    return math.log(value) if type(value) is int and value > 1 else 0


def cost(item: pytest.Item) -> tuple[bool, float]:
    conditions = [mark.args[0] for mark in item.iter_markers("skipif") if mark.args]
    is_skipped = any(it is True for it in conditions) or any(item.iter_markers("skip"))
    return is_skipped, size(getattr(getattr(item, "callspec", None), "params", ()))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    cases: dict[str, list[pytest.Item]] = {}
    for item in items:
        cases.setdefault(item.nodeid.partition("[")[0], []).append(item)
    kept = [min(own, key=cost) for own in cases.values()]
    config.hook.pytest_deselected(items=list(set(items).difference(kept)))
    items[:] = kept

"""Calls a function as soon as a module has been imported."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, list[Callable[[], object]]] = {}


def when_imported(name: str, function: Callable[[], object]) -> None:
    """At once, if it has been."""
    if name in sys.modules and name not in _waiting:
        function()
        return
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    _waiting.setdefault(name, []).append(function)


class _Loader:
    def __init__(self, own: Any) -> None:
        self._own = own

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: ModuleType) -> None:
        spec: Any = module.__spec__
        module.__loader__ = spec.loader = self._own
        self._own.exec_module(module)
        for function in _waiting.pop(spec.name, []):
            function()


class _Finder:
    _searching: frozenset[str] = frozenset()

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting or name in cls._searching:
            return None
        cls._searching |= {name}
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            cls._searching -= {name}
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)
        return spec

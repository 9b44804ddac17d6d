"""The driver that Triton launches through while a patch lasts."""

import importlib
import linecache
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.runtime import driver as drivers
from triton.runtime.cache import get_cache_manager

from ..device import shown
from ..errors import InputError
from . import addresses
from .arguments import Arguments
from .host_streams import Event
from .patch import Patch
from .targets import ASSUMED_REGISTERS_PER_THREAD, REGISTERS, Target

#: Where Triton cuts the names of the files in its cache.
_LONGEST_NAME = 150


class Launcher:
    """One compiled kernel. It outlives a patch, in Triton's cache."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._metadata = metadata
        self._signature = [(str(name), kind) for name, kind in source.signature.items()]
        self._variables = [entry for entry in self._signature if entry[1] != "constexpr"]
        files = get_cache_manager(metadata.hash).get_group(f"{source.name[:_LONGEST_NAME]}.json")
        ending = ".llir" if metadata.target.backend == "hip" else ".ptx"
        self._code = next((path for name, path in files.items() if name.endswith(ending)), None)
        function = getattr(source, "fn", None)
        self._file = shown(function.fn.__code__.co_filename if function else source.path)
        self._case = _configuration(source, metadata)

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        __tracebackhide__ = True
        stream, _function, _packed, described, on_enter, on_exit, *values = rest
        patch = drivers.active.patch
        if on_enter is not None:
            on_enter(described)
        if x * y * z > 0:
            with patch.unchanged_torch():
                self._launch(patch, stream or 0, (x * self._metadata.num_ctas, y, z), values)
        if on_exit is not None:
            on_exit(described)

    def _launch(self, patch: Patch, stream: int, grid: Sequence[int], values: Any) -> None:
        __tracebackhide__ = True
        metadata = self._metadata
        arguments = Arguments(getattr(metadata, "tensordesc_meta", None) or (), patch.holds_tensors)
        # As in Triton's launcher, constants may be left out: those at the end, or all.
        signature = self._signature
        if len(values) == len(self._variables):
            signature = self._variables
        for (name, kind), value in zip(signature, values):
            arguments.add(name, kind, value)
        for purpose in "global", "profile":
            per_cta = getattr(metadata, f"{purpose}_scratch_size", 0)
            arguments.add_scratch(f"{purpose} scratch", per_cta * math.prod(grid))
        if arguments.wide_numbers or addresses.holds_addresses(arguments.memory):
            if patch.host_torch:
                patch.host_torch.expose_earlier_tensors()
            addresses.add_pointed_to(arguments.memory, arguments.wide_numbers)
        patch.device.ask(
            "launch",
            stream,
            unit=self._unit(patch),
            kernel=metadata.name,
            file=self._file,
            case=self._case,
            grid=grid,
            block=(metadata.num_warps * metadata.target.warp_size, 1, 1),
            cluster=(metadata.num_ctas, 1, 1),
            shared_bytes=metadata.shared,
            cooperative=bool(metadata.launch_cooperative_grid),
            dependent=bool(getattr(metadata, "launch_pdl", False)),
            allocations=arguments.memory.allocations,
            arguments=arguments.values,
        )
        arguments.memory.update_devices()

    def _unit(self, patch: Patch) -> int:
        __tracebackhide__ = True
        if self._code is None:
            raise InputError("Triton kept only the binary: unset TRITON_STORE_BINARY_ONLY")
        if self._code not in patch.units:
            unit, unread = patch.device.ask("load", file=self._code, kernel=self._metadata.name)
            for path in filter(linecache.getlines, unread):
                patch.device.ask("source", path=path, text="".join(linecache.getlines(path)))
            patch.units[self._code] = unit
        return patch.units[self._code]


def _configuration(source: Any, metadata: Any) -> str:
    """Such as `matmul BLOCK=64 num_warps=4 num_stages=3 num_ctas=1`."""
    words = [source.name]
    if function := getattr(source, "fn", None):
        constants = [(function.params[path[0]], value) for path, value in source.constants.items()]
        words += [f"{param.name}={value}" for param, value in constants if param.is_constexpr]
    words += [f"{key}={getattr(metadata, key)}" for key in ("num_warps", "num_stages", "num_ctas")]
    return " ".join(words)


_launchers: dict[str, Launcher] = {}


class Driver(DriverBase):
    """It is also its own `utils` and device interface, of which Triton calls little."""

    Event = Event

    def __init__(self, patch: Patch) -> None:
        self.patch = patch
        self.utils = self

    @property
    def _target(self) -> Target:
        return self.patch.target

    @property
    def _cuda(self) -> Any:
        """`torch.cuda`, if its tensors are the device's."""
        return sys.modules["torch"].cuda if self.patch.holds_tensors else None

    @classmethod
    def is_active(cls) -> bool:
        return isinstance(drivers._active, cls)

    def launcher_cls(self, source: Any, metadata: Any) -> Launcher:
        if metadata.hash not in _launchers:
            _launchers[metadata.hash] = Launcher(source, metadata)
        return _launchers[metadata.hash]

    def load_binary(self, *_: object) -> tuple[None, None, int, int, int]:
        """With no module, Triton has nothing to unload once the patch is over."""
        return None, None, ASSUMED_REGISTERS_PER_THREAD, 0, self._target.limits["threads_per_cta"]

    def get_device_properties(self, device: object = None) -> dict[str, object]:
        limits, target = self._target.limits, self._target.triton
        return {
            "arch": target.arch,
            "max_shared_mem": limits["shared_bytes_per_cta"],
            "max_num_regs": REGISTERS,
            "max_threads_per_sm": limits["threads_per_multiprocessor"],
            "multiprocessor_count": limits["multiprocessors"],
            "warpSize": target.warp_size,
        }

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self._target.capability

    def get_current_target(self) -> GPUTarget:
        return self._target.triton

    def get_current_device(self) -> int:
        return self._cuda.current_device() if self._cuda else self._target.number

    current_device = get_current_device

    def get_current_stream(self, device: object = None) -> int:
        if not self._cuda:
            return 0
        index = self._cuda.current_device() if device is None else device
        return sys.modules["torch"]._C._cuda_getCurrentRawStream(index)

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device(
            "cuda", self._cuda.current_device() if self._cuda else 0
        )

    def get_device_interface(self) -> Any:
        return self._cuda or self

    def map_python_to_cpp_type(self, ty: str) -> str:
        vendor = "amd" if self._target.is_amd else "nvidia"
        return importlib.import_module(f"triton.backends.{vendor}.driver").ty_to_cpp(ty)

    def get_benchmarker(self) -> Callable[..., Sequence[float]]:
        return _run_once

    def get_empty_cache_for_benchmark(self) -> None:
        """No cache is modelled."""

    def synchronize(self, *_: object) -> None:
        """A launch is over when its call returns, and leaves nothing to flush or to clear."""

    def set_current_device(self, device: int) -> None:
        if self._cuda:
            self._cuda.set_device(device)

    clear_cache = set_printf_fifo_size = synchronize


def _run_once(launch: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
    """All configurations tie, so the autotuner picks the first that fits."""
    launch()
    return [0.0] * len(quantiles)

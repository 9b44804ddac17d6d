"""The driver that Triton launches through while a simulation lasts."""

import importlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase
from triton.runtime import driver as drivers
from triton.runtime.cache import get_cache_manager

from .. import _native
from .._memory import Launch
from . import _addresses
from ._arguments import Arguments
from ._device import ASSUMED_REGISTERS_PER_THREAD, REGISTERS, Device, Event

if TYPE_CHECKING:
    from ._simulation import Simulation

#: Where Triton cuts the names of the files in its cache.
_LONGEST_NAME = 150


class Launcher:
    """One compiled kernel. It outlives a simulation, in Triton's cache."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._metadata = metadata
        self._signature = [(str(name), kind) for name, kind in source.signature.items()]
        files = get_cache_manager(metadata.hash).get_group(f"{source.name[:_LONGEST_NAME]}.json")
        ending = ".llir" if metadata.target.backend == "hip" else ".ptx"
        self._code = next((path for name, path in files.items() if name.endswith(ending)), None)
        function = getattr(source, "fn", None)
        self._file = shown(function.fn.__code__.co_filename if function else source.path)
        self._case = _configuration(source, metadata)
        self._kernels: dict[object, _native.Kernel] = {}

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        _stream, _function, _packed, described, on_enter, on_exit, *values = rest
        simulation = drivers.active.simulation
        if on_enter is not None:
            on_enter(described)
        if x * y * z > 0:
            with simulation.launching(self._file, self._case):
                self._launch(simulation, (x * self._metadata.num_ctas, y, z), values)
        if on_exit is not None:
            on_exit(described)

    def _launch(self, simulation: "Simulation", grid: tuple[int, int, int], values: Any) -> None:
        metadata = self._metadata
        arguments = Arguments(getattr(metadata, "tensordesc_meta", None) or ())
        for (name, kind), value in zip(self._signature, values, strict=True):
            arguments.add(name, kind, value)
        for purpose in "global", "profile":
            per_cta = getattr(metadata, f"{purpose}_scratch_size", 0)
            arguments.add_scratch(f"{purpose} scratch", per_cta * math.prod(grid))
        if arguments.wide_numbers or _addresses.holds_addresses(arguments.memory):
            simulation.expose_earlier_tensors()
            _addresses.add_pointed_to(arguments.memory, arguments.wide_numbers)
        launch = Launch(
            file=self._file,
            case=self._case,
            grid=grid,
            block=(metadata.num_warps * metadata.target.warp_size, 1, 1),
            cluster=(metadata.num_ctas, 1, 1),
            shared_bytes=metadata.shared,
            cooperative=metadata.launch_cooperative_grid,
            allocations=arguments.memory.allocations,
            arguments=arguments.values,
        )
        simulation.check(self._kernel(simulation), launch)
        arguments.memory.update_devices()

    def _kernel(self, simulation: "Simulation") -> _native.Kernel:
        key = (simulation.device, *simulation.checker.settings)
        if key not in self._kernels:
            if self._code is None:
                raise _native.InputError(
                    "Triton kept only the binary: unset TRITON_STORE_BINARY_ONLY"
                )
            self._kernels[key] = simulation.checker.read(self._code, None, self._metadata.name)
        return self._kernels[key]


def shown(file: str) -> str:
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file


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

    def __init__(self, simulation: "Simulation") -> None:
        self.simulation = simulation
        self.utils = self

    @property
    def _device(self) -> Device:
        return self.simulation.device

    @classmethod
    def is_active(cls) -> bool:
        return isinstance(drivers._active, cls)

    def launcher_cls(self, source: Any, metadata: Any) -> Launcher:
        if metadata.hash not in _launchers:
            _launchers[metadata.hash] = Launcher(source, metadata)
        return _launchers[metadata.hash]

    def load_binary(self, *_: object) -> tuple[None, None, int, int, int]:
        """With no module, Triton has nothing to unload once the simulation is over."""
        return None, None, ASSUMED_REGISTERS_PER_THREAD, 0, self._device.limits["threads_per_cta"]

    def get_device_properties(self, device: object = None) -> dict[str, object]:
        limits, target = self._device.limits, self._device.target
        return {
            "arch": target.arch,
            "max_shared_mem": limits["shared_bytes_per_cta"],
            "max_num_regs": REGISTERS,
            "max_threads_per_sm": limits["threads_per_multiprocessor"],
            "multiprocessor_count": limits["multiprocessors"],
            "warpSize": target.warp_size,
        }

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self._device.capability

    def get_current_target(self) -> GPUTarget:
        return self._device.target

    def get_current_device(self) -> int:
        return self._device.number

    current_device = get_current_device

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", 0)

    def get_device_interface(self) -> "Driver":
        return self

    def map_python_to_cpp_type(self, ty: str) -> str:
        vendor = "amd" if self._device.is_amd else "nvidia"
        return importlib.import_module(f"triton.backends.{vendor}.driver").ty_to_cpp(ty)

    def get_benchmarker(self) -> Callable[..., Sequence[float]]:
        return _run_once

    def get_empty_cache_for_benchmark(self) -> None:
        """No cache is modelled."""

    def synchronize(self, *_: object) -> None:
        """A launch is over when its call returns, and leaves nothing to flush or to clear."""

    clear_cache = set_current_device = set_printf_fifo_size = synchronize


def _run_once(launch: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
    """All configurations tie, so the autotuner picks the first that fits."""
    launch()
    return [0.0] * len(quantiles)

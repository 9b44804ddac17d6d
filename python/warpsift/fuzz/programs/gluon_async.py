"""Gluon's asynchronous steps. Each has the waits and fences that Gluon asks of an author.

A step's body runs while its work is in flight, and cannot reach that work's buffers.
"""

from collections.abc import Sequence

from .gluon_steps import ORDERS, SLOTS, Gluon
from .recipe import SWITCH, Incidental, Step, kind, require
from .script import window

_NVIDIA = "from triton.experimental.gluon.language.nvidia"


def _tiled_layout(shape: tuple[int, int], dtype: str) -> str:
    return f"gl.NVMMASharedLayout.get_default_for({list(shape)}, gl.{dtype})"


def _buffer(script: Gluon, shape: tuple[int, int], dtype: str, *value: str) -> str:
    name, rest = script.fresh("buffer"), ", ".join([_tiled_layout(shape, dtype), *value])
    script.emit(f"{name} = gl.allocate_shared_memory(gl.{dtype}, {shape}, {rest})")
    return name


def _descriptor(script: Gluon, array: str) -> str:
    require(script.capability >= 90 and script.ctas == 1)
    script.imports.add(f"{_NVIDIA} import hopper")
    script.imports.add("from triton.experimental.gluon.nvidia.hopper import TensorDescriptor")
    fields = f"{array}, {list(script.shape)}, {_tiled_layout(script.shape, 'float32')}"
    script.parameters[f"{array}_tiles"] = f"TensorDescriptor.from_tensor({fields})"
    return f"{array}_tiles"


def _mbarrier(script: Gluon) -> str:
    script.imports.add(f"{_NVIDIA}.hopper import mbarrier")
    name = script.fresh("done")
    script.emit(f"{name} = mbarrier.allocate_mbarrier()\nmbarrier.init({name}, 1)")
    return name


def _await(script: Gluon, mbarrier: str) -> None:
    script.emit(f"mbarrier.wait({mbarrier}, 0)\nmbarrier.invalidate({mbarrier})")


def _start_copy(script: Gluon, buffer: str) -> str:
    require(script.capability >= 80)
    script.imports.add(f"{_NVIDIA}.ampere import async_copy")
    places, expected = script.places(script.own)
    script.emit(f"async_copy.async_load({buffer}, {places})\nasync_copy.commit_group()")
    return expected


@kind(bodies=1, order=ORDERS, added=SWITCH)
def async_load(script: Gluon, body: Sequence[Step], order: str, added: bool) -> None:
    buffer, layout = script.fresh("buffer"), script.layout(order)
    fields = f"gl.float32, {script.shape}, {script.shared_layout()}"
    script.emit(f"{buffer} = gl.allocate_shared_memory({fields})")
    expected = _start_copy(script, buffer)
    script.steps(body)
    script.emit("async_copy.wait_group(0)")
    script.take(f"{buffer}.load({layout})", expected, layout, added)


@kind(slot=SLOTS)
def async_put(script: Gluon, slot: int | str) -> None:
    buffer, array = script.slot(slot)
    script.emit("async_copy.wait_group(0)", f"{array} = {_start_copy(script, buffer)}")


@kind(bodies=1, order=ORDERS, added=SWITCH)
def tma_load(script: Gluon, body: Sequence[Step], order: str, added: bool) -> None:
    layout = script.layout(order)
    expected, tiles = script.places(layout)[1], _descriptor(script, "source")
    buffer, done = _buffer(script, script.shape, "float32"), _mbarrier(script)
    script.emit(
        f"mbarrier.expect({done}, {tiles}.block_type.nbytes)\n"
        f"hopper.tma.async_load({tiles}, [0, {script.moving()}], {done}, {buffer})"
    )
    script.steps(body)
    _await(script, done)
    script.take(f"{buffer}.load({layout})", expected, layout, added)


@kind(bodies=1)
def tma_store(script: Gluon, body: Sequence[Step]) -> None:
    out, row, _ = script.output(script.shape, "float32")
    tiles, buffer = _descriptor(script, out), _buffer(script, script.shape, "float32", script.tile)
    script.emit(
        f"hopper.fence_async_shared()\nhopper.tma.async_store({tiles}, [{row}, 0], {buffer})",
        f"{window(out, row, 0, script.shape)} = {script.tile}",
    )
    script.steps(body)
    script.emit(f"hopper.tma.store_wait(0)\n{buffer}._keep_alive()")


_VARIANTS = Incidental(("32x32b", "16x64b", "16x128b", "16x256b"))


def _tensor_memory(script: Gluon, variant: str) -> tuple[str, str]:
    """A new tile of it, and a layout of registers that suits it."""
    require(script.capability // 10 == 10 and script.ctas == 1)
    require(script.shape[0] in (64, 128) and script.settings.warps >= 4)
    script.imports.add(f"{_NVIDIA} import blackwell")
    name, shape = script.fresh("cells"), script.shape
    fields = f"gl.float32, {shape}, blackwell.TensorMemoryLayout({shape}, col_stride=1)"
    script.emit(f"{name} = blackwell.allocate_tensor_memory({fields})")
    return name, f'{name}.get_reg_layout(instr_variant="{variant}")'


@kind(bodies=1, stored=_VARIANTS, loaded=_VARIANTS, copied=SWITCH, added=SWITCH)
def park(
    script: Gluon, body: Sequence[Step], stored: str, loaded: str, copied: bool, added: bool
) -> None:
    """The tile waits in tensor memory."""
    cells, layout = _tensor_memory(script, stored)
    if copied:
        require(script.shape[0] == 128)
        buffer, done = _buffer(script, script.shape, "float32", script.tile), _mbarrier(script)
        script.emit(
            f"blackwell.fence_async_shared()\nblackwell.tcgen05_copy({buffer}, {cells})\n"
            f"blackwell.tcgen05_commit({done})",
            f"{cells} = {script.tile}",
        )
        _await(script, done)
        script.emit(f"{buffer}._keep_alive()")
    else:
        script.emit(f"{cells}.store(gl.load({script.places(layout)[0]}) + 1)")
        script.emit(reference=f"{cells} = {script.places(layout)[1]} + 1")
    script.steps(body)
    layout = layout.replace(stored, loaded)
    script.take(f"{cells}.load({layout})", cells, layout, added)


@kind(bodies=1, added=SWITCH)
def mma(script: Gluon, body: Sequence[Step], added: bool) -> None:
    (m, n), warps, tile = script.shape, script.settings.warps, script.tile
    require(script.capability in (90, 100) and script.ctas == 1 and warps == 4 and m >= 64)
    script.imports.add(f"{_NVIDIA} import hopper")
    weights, expected = script.read(script.own, (n, n))
    left = _buffer(script, (m, n), "float16", f"({tile}.to(gl.int32) & 3).to(gl.float16)")
    right = _buffer(script, (n, n), "float16", f"{weights}.to(gl.float16)")
    product = script.fresh("product")
    script.emit("hopper.fence_async_shared()", f"{product} = ({tile} & 3) @ {expected}")
    if script.capability == 90:
        fields = f"[3, 0], [{warps}, 1], [16, {n}, 16]"
        layout = script.constant("PRODUCT", f"gl.NVMMADistributedLayout({fields})")
        zeros = f"gl.zeros({script.shape}, gl.float32, {layout})"
        script.emit(f"{product} = hopper.warpgroup_mma({left}, {right}, {zeros}, is_async=True)")
        script.steps(body)
        script.emit(f"{product} = hopper.warpgroup_mma_wait(0, [{product}])")
        value = product
    else:
        (cells, layout), done = _tensor_memory(script, "32x32b"), _mbarrier(script)
        operands = f"{left}, {right}, {cells}"
        script.emit(f"blackwell.tcgen05_mma({operands}, use_acc=False, mbarriers=[{done}])")
        script.steps(body)
        _await(script, done)
        value = f"{cells}.load({layout})"
    script.emit(f"{left}._keep_alive()\n{right}._keep_alive()")
    script.take(value, product, layout, added)

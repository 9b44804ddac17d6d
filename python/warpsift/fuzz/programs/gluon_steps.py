"""Gluon's steps on one tile and a ring of two buffers, between which Triton places the barriers.

Gluon leaves accesses of two CTAs to one buffer to the author, so a CTA keeps to its own part.
"""

from collections.abc import Sequence
from textwrap import indent

from .recipe import SWITCH, Incidental, Recipe, Step, kind, require
from .script import PARAMETERS, PLAIN_PARAMETERS, Script, window

#: How the threads lie on a tile.
ORDERS = Incidental(("columns", "rows", "warps", "scattered"))
AXIS = Incidental((1, 0))

_CTA_BASES = {
    "rows": [[1, 0], [2, 0]],
    "columns": [[0, 1], [0, 2]],
    "none": [[0, 0], [0, 0]],
    "both": [[0, 1], [1, 0]],
}
_POINTERS = """\
@gluon.jit
def pointers(start, width: gl.constexpr, shape: gl.constexpr, layout: gl.constexpr):
    rows = gl.arange(0, shape[0], gl.SliceLayout(1, layout))
    columns = gl.arange(0, shape[1], gl.SliceLayout(0, layout))
    return start + rows[:, None] * width + columns[None, :]"""


class Gluon(Script):
    jit, module = "gluon.jit", "gl"

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.imports.add("from triton.experimental import gluon")
        self.imports.add("from triton.experimental.gluon import language as gl")
        self.helpers["pointers"] = _POINTERS
        self.shape: tuple[int, int] = (self.settings.m, self.settings.n)
        #: A worker partition has a tile of its own.
        self.tile = "x"
        self.is_in_function = False
        self.own = self.layout("rows")
        value, expected = self.read(self.own)
        self.open_with("x", f"x = {value}", f"x = {expected}")

    def cta_bases(self, split: str | None = None) -> list[list[int]]:
        return _CTA_BASES[split or self.settings.split][: self.ctas.bit_length() - 1]

    def constant(self, name: str, value: str) -> str:
        self.helpers[name] = f"{name} = gl.constexpr({value})"
        return name

    def layout(self, order: str, split: str | None = None) -> str:
        lanes, warps = 64 if self.target.startswith("gfx9") else 32, self.settings.warps
        fields = {
            "rows": ([1, 4], [lanes // 4, 4], [warps, 1], [1, 0]),
            "columns": ([4, 1], [4, lanes // 4], [1, warps], [0, 1]),
            "warps": ([1, 1], [lanes // 16, 16], [warps, 1], [1, 0]),
            "scattered": ([2, 2], [lanes // 2, 2], [1, warps], [1, 0]),
        }[order]
        name = f"{order}_{split}" if split and self.ctas > 1 else order
        fields_text = ", ".join(map(str, [*fields, self.cta_bases(split)]))
        return self.constant(name.upper(), f"gl.BlockedLayout({fields_text})")

    def shared_layout(self) -> str:
        fields = f"4, 1, 4, [1, 0], {self.cta_bases()}"
        return self.constant("SHARED", f"gl.SwizzledSharedLayout({fields})")

    def places(self, layout: str, shape: tuple[int, int] | None = None) -> tuple[str, str]:
        """Pointers to a tile of the input, and its values in NumPy."""
        shape, array, at = shape or self.shape, self.input("source", "float32"), self.moving()
        return (
            f"pointers({array} + {at}, {self.side}, {shape}, {layout})",
            f"{window(array, 0, at, shape)}.astype(int)",
        )

    def read(self, layout: str, shape: tuple[int, int] | None = None) -> tuple[str, str]:
        places, expected = self.places(layout, shape)
        return f"gl.load({places})", expected

    def write(self, value: str, expected: str, layout: str, shape: tuple[int, int]) -> None:
        out, row, _ = self.output(shape, "float32")
        places = f"pointers({out} + {row} * {shape[1]}, {shape[1]}, {shape}, {layout})"
        self.emit(f"gl.store({places}, {value})", f"{window(out, row, 0, shape)} = {expected}")

    def add(self, value: str, expected: str) -> None:
        self.emit(f"{self.tile} += {value}", f"{self.tile} = {self.tile} + {expected}")

    def take(self, value: str, expected: str, layout: str, added: bool) -> None:
        """A conversion has barriers, which a store to an output does not bring."""
        if not added:
            self.write(value, expected, layout, self.shape)
        else:
            self.add(f"gl.convert_layout({value}, {self.own})", expected)

    def slot(self, index: int | str) -> tuple[str, str]:
        """One buffer of the ring."""
        require(not self.is_in_function)
        self.open_with(
            "ring",
            f"ring = gl.allocate_shared_memory(gl.float32, {(2, *self.shape)}, "
            f"{self.shared_layout()})\nring.index(0).store(x)\nring.index(1).store(x + 1)",
            "ring = np.stack([x, x + 1])",
        )
        if isinstance(index, str):
            counter = self.loops[-1][0] if self.loops else self.number("slot", 0)
            index = f"{counter} % 2" if index == "even" else f"({counter} + 1) % 2"
        return f"ring.index({index})", f"ring[{index}]"

    def function(self, body: Sequence[Step], tile: str, inline: bool = True) -> tuple[str, str]:
        """Makes a function of some steps. Returns its name and its arguments."""
        name, counters = self.fresh("part"), "".join(f"{it}, " for it, _ in self.loops)
        arguments = (
            f"{'x, ' * (tile == 'x')}pid, {counters}{PARAMETERS if inline else PLAIN_PARAMETERS}"
        )
        outer = self.kernel_lines, self.kernel_depth, self.tile, self.is_in_function
        self.kernel_lines, self.kernel_depth, self.tile, self.is_in_function = [], 0, tile, True
        if tile != "x":
            self.emit(*(f"{tile} = {value}" for value in self.read(self.own)))
        self.steps(body)
        if tile == "x":
            self.emit("return x")
        else:
            self.write(tile, tile, self.own, self.shape)
        lines = indent("\n".join(self.kernel_lines), "    ")
        options = "" if inline else "(noinline=True)"
        self.helpers[name] = f"@gluon.jit{options}\ndef {name}({arguments}):\n{lines}"
        self.kernel_lines, self.kernel_depth, self.tile, self.is_in_function = outer
        return name, arguments


SLOTS = Incidental((0, 1, "even", "odd"))
_HALVES = (None, "upper", "lower", "right")


def _half(script: Gluon, half: str | None) -> tuple[str, str, tuple[int, int]]:
    """What slices a buffer in Gluon and in NumPy, and the shape that is left."""
    rows, columns = script.shape
    if half is None:
        return "", "", script.shape
    require(script.ctas == 1)
    if half == "right":
        width = columns // 2
        return f".slice({width}, {width}, dim=1)", f"[:, {width}:]", (rows, width)
    start = rows // 2 * (half == "lower")
    return f".slice({start}, {rows // 2})", f"[{start}:{start + rows // 2}]", (rows // 2, columns)


@kind()
def output(script: Gluon) -> None:
    script.write(script.tile, script.tile, script.own, script.shape)


@kind(order=ORDERS, split=(None, *_CTA_BASES), added=SWITCH)
def convert(script: Gluon, order: str, split: str | None, added: bool) -> None:
    layout, tile = script.layout(order, split), script.tile
    script.take(f"(gl.convert_layout({tile}, {layout}) + 1)", f"({tile} + 1)", layout, added)


@kind(axis=Incidental((1, 0, None)), how=("sum", "max"))
def fold(script: Gluon, axis: int | None, how: str) -> None:
    spread = {None: "", 0: "[None, :]", 1: "[:, None]"}[axis]
    tile = script.tile
    script.add(f"gl.{how}({tile}, {axis}){spread}", f"{tile}.{how}({axis}){spread}")


@kind(axis=AXIS)
def scan(script: Gluon, axis: int) -> None:
    require(script.ctas == 1 or script.settings.split == ("rows" if axis else "columns"))
    script.helpers["plus"] = "@gluon.jit\ndef plus(a, b):\n    return a + b"
    tile = script.tile
    script.add(f"gl.associative_scan({tile}, {axis}, plus)", f"{tile}.cumsum({axis})")


@kind(row=SWITCH, relaxed=SWITCH)
def count(script: Gluon, row: bool, relaxed: bool) -> None:
    width = script.shape[1] if row else 1
    out, slot, _ = script.output((1, width), "int32")
    columns = f" + gl.arange(0, {width}, gl.SliceLayout(0, {script.own}))" * row
    order = ', sem="relaxed"' * relaxed
    script.add(
        f"gl.atomic_add({out} + {slot} * {width}{columns}, 2{order}){'[None, :]' * row}", "1"
    )
    script.emit(reference=f"{out}[{slot}] += 2")


@kind(bodies=1, order=ORDERS, added=SWITCH)
def stage(script: Gluon, body: Sequence[Step], order: str, added: bool) -> None:
    """The tile waits in a buffer whose bytes the allocator gives to others before and after."""
    buffer, layout = script.fresh("buffer"), script.layout(order)
    fields = f"gl.float32, {script.shape}, {script.shared_layout()}, {script.tile}"
    script.emit(f"{buffer} = gl.allocate_shared_memory({fields})", f"{buffer} = {script.tile}")
    script.steps(body)
    script.take(f"{buffer}.load({layout})", buffer, layout, added)


@kind(slot=SLOTS, order=ORDERS, half=_HALVES)
def put(script: Gluon, slot: int | str, order: str, half: str | None) -> None:
    (buffer, array), (view, part, shape) = script.slot(slot), _half(script, half)
    value, expected = script.read(script.layout(order), shape)
    number = script.fresh("")
    script.emit(
        f"{buffer}{view}.store({value} + {number})", f"{array}{part}[:] = {expected} + {number}"
    )


@kind(slot=SLOTS, order=ORDERS, half=_HALVES, view=(None, "permute", "gather"))
def get(script: Gluon, slot: int | str, order: str, half: str | None, view: str | None) -> None:
    (buffer, array), (sliced, part, shape) = script.slot(slot), _half(script, half)
    require(view is None or script.ctas == 1)
    layout, buffer, array = script.layout(order), buffer + sliced, array + part
    if view == "permute":
        script.write(f"{buffer}.permute((1, 0)).load({layout})", f"{array}.T", layout, shape[::-1])
    elif view == "gather":
        rows = f"pointers(0, 1, {shape}, {layout}) % {shape[0]}"
        sums = f"np.add.outer(range({shape[0]}), range({shape[1]})) % {shape[0]}"
        expected = f"np.take_along_axis({array}, {sums}, 0)"
        script.write(f"{buffer}.gather({rows}, 0)", expected, layout, shape)
    else:
        script.write(f"{buffer}.load({layout})", array, layout, shape)


@kind(bodies=1)
def subroutine(script: Gluon, body: Sequence[Step]) -> None:
    """A function that is not inlined takes no tensors, so it has its own tile."""
    require(not script.is_in_function)
    require(not any(it.kind.startswith("tma") for step in body for it in step.walk()))
    name, arguments = script.function(body, "y", inline=False)
    script.emit(f"{name}({arguments})")


@kind(bodies=2)
def specialize(script: Gluon, default: Sequence[Step], worker: Sequence[Step]) -> None:
    """The two partitions share nothing."""
    require(not script.is_in_function and script.capability and script.settings.warps >= 4)
    parts = [script.function(default, "x"), script.function(worker, "y")]
    listed = ", ".join(f"({name}, ({arguments}))" for name, arguments in parts)
    script.emit(f"x = gl.warp_specialize([{listed}], [{script.settings.warps}])")

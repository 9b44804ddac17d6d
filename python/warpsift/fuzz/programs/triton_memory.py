"""Triton's four tiles, and the steps that move them between registers and global memory.

`a` and `b` are the operands of a product. `acc` and `t` have the product's shape and wider type.
"""

import numpy as np

from .recipe import SWITCH, Incidental, Recipe, kind, require
from .script import COUNTER, STRIDE, Script, window

Shape = tuple[int, int]

ANY_TILE = Incidental(("acc", "t", "a", "b"))
WIDE_TILE = Incidental(("acc", "t"))
VIA = ("pointers", "descriptor")


class Triton(Script):
    jit, module = "triton.jit", "tl"

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        settings = self.settings
        self.imports.add("import triton.language as tl")
        self.options["num_stages"] = settings.stages
        self.narrow = settings.dtype
        self.wide = "int32" if self.narrow == "int8" else "float32"
        m, n, k = settings.m, settings.n, settings.k
        self.shapes: dict[str, Shape] = {"a": (m, k), "b": (k, n), "acc": (m, n), "t": (m, n)}

    def dtype(self, tile: str) -> str:
        return self.wide if tile in WIDE_TILE else self.narrow

    def use(self, tile: str) -> str:
        """A tile that no step has set starts as zeros, or an operand as a load."""
        if not self.has(tile):
            shape = self.shapes[tile]
            if tile in WIDE_TILE:
                value = f"tl.zeros({shape}, tl.{self.wide})", f"np.zeros({shape}, int)"
            else:
                value = self.read(f"{tile}_in", self.narrow, STRIDE, "0", shape)
            self.open_with(tile, f"{tile} = {value[0]}", f"{tile} = {value[1]}")
        return tile

    def assign(self, tile: str, kernel: str, reference: str, operator: str = "=") -> None:
        name = self.define(tile) if operator == "=" else self.use(tile)
        grown = reference if operator == "=" else f"{name} + {reference}"
        self.emit(f"{name} {operator} {kernel}", f"{name} = {grown}")

    def origin(self) -> str:
        """Of this program's tiles, which also move with an outer loop."""
        self.open_with("start", *[f"start = pid % 2 * {STRIDE}"] * 2)
        return f"start + {self.loops[0][0]} * {STRIDE}" if len(self.loops) > 1 else "start"

    def descriptor(self, array: str, dtype: str, rows: object, width: int, shape: Shape) -> str:
        require(shape[1] * np.dtype(dtype).itemsize >= 16)
        name = f"{array}_{shape[0]}x{shape[1]}"
        if self.settings.descriptors == "host":
            self.imports.add("from triton.tools.tensor_descriptor import TensorDescriptor")
            self.parameters[name] = f"TensorDescriptor.from_tensor({array}, {list(shape)})"
            return name
        fields = f"{array}, [{rows}, {width}], [{width}, 1], {list(shape)}"
        if self.settings.descriptors == "device":
            self.open_with(name, f"{name} = tl.make_tensor_descriptor({fields})")
        else:
            name = self.fresh("descriptor")
            self.emit(f"{name} = tl.make_tensor_descriptor({fields})")
        return name

    def read(
        self,
        array: str,
        dtype: str,
        row: object,
        column: object,
        shape: Shape,
        via: str = "pointers",
        padding: int | None = None,
    ) -> tuple[str, str]:
        """A tile of an input, in Triton and in NumPy."""
        if array not in self.contents:
            self.input(array, dtype)
        expected = f"{window(array, row, column, shape)}.astype(int)"
        if via == "gather":
            require(self.capability >= 100 and shape[1] * np.dtype(dtype).itemsize >= 32)
            descriptor = self.descriptor(array, dtype, self.side, self.side, (1, shape[1]))
            return f"{descriptor}.gather({row} + tl.arange(0, {shape[0]}), {column})", expected
        if via == "descriptor":
            descriptor = self.descriptor(array, dtype, self.side, self.side, shape)
            return f"{descriptor}.load([{row}, {column}])", expected
        places = pointers(array, row, column, shape, self.side)
        if padding is None:
            return f"tl.load({places})", expected
        limit = self.number("rows", shape[0] - 3)
        mask = f"arange(0, {shape[0]})[:, None] < {limit}"
        return (
            f"tl.load({places}, tl.{mask}, {padding})",
            f"np.where(np.{mask}, {expected}, {padding})",
        )


def pointers(array: str, row: object, column: object, shape: Shape, width: int) -> str:
    rows, columns = (
        f"({at} + tl.arange(0, {size}))" if str(at) != "0" else f"tl.arange(0, {size})"
        for at, size in zip((row, column), shape, strict=True)
    )
    return f"{array} + {rows}[:, None] * {width} + {columns}[None, :]"


@kind(
    tile=ANY_TILE,
    via=(*VIA, "gather"),
    transposed=SWITCH,
    at=("moving", "fixed", "equal", "indirect"),
    padding=(None, 0, 1),
    halves=(None, 0, 1),
    widened=SWITCH,
    add=SWITCH,
)
def load(
    script: Triton,
    tile: str,
    via: str,
    transposed: bool,
    at: str,
    padding: int | None,
    halves: int | None,
    widened: bool,
    add: bool,
) -> None:
    fixed, moving = script.origin(), script.moving()
    if at == "indirect":
        script.array("offsets", "random.integers(0, 8, 16).astype(np.int32)")
        counter, moving = script.loops[-1][0] if script.loops else 0, script.fresh("offset")
        script.emit(
            f"{moving} = tl.load(offsets + {counter}) * {STRIDE}",
            f"{moving} = offsets[{counter}] * {STRIDE}",
        )
    place = {"fixed": [fixed, "0"], "equal": [moving, moving]}.get(at, [fixed, moving])
    shape = list(script.shapes[tile])
    if (tile == "b") != transposed:
        place.reverse()
    if transposed:
        shape.reverse()
    array, dtype = (f"{tile}_bytes", "int8") if widened else (f"{tile}_in", script.narrow)
    if halves is not None:
        shape[halves] //= 2

    def part() -> tuple[str, str]:
        return script.read(array, dtype, place[0], place[1], (shape[0], shape[1]), via, padding)

    value, expected = part()
    if halves is not None:
        place[halves] += f" + {STRIDE}"
        second, second_expected = part()
        value = f"tl.cat({value}, {second}, dim={halves})"
        expected = f"np.concatenate([{expected}, {second_expected}], {halves})"
    if transposed:
        value, expected = f"{value}.T", f"{expected}.T"
    if dtype != script.dtype(tile):
        value += f".to(tl.{script.dtype(tile)})"
    script.assign(tile, value, expected, "+=" if add else "=")


@kind(
    tile=ANY_TILE,
    via=(*VIA, "scatter"),
    transposed=SWITCH,
    narrowed=SWITCH,
    halves=SWITCH,
    atomic=SWITCH,
)
def store(
    script: Triton,
    tile: str,
    via: str,
    transposed: bool,
    narrowed: bool,
    halves: bool,
    atomic: bool,
) -> None:
    value, (height, width) = script.use(tile), script.shapes[tile]
    expected, dtype = value, script.narrow if narrowed else script.dtype(tile)
    if atomic:
        dtype = script.wide
    if dtype != script.dtype(tile):
        value += f".to(tl.{dtype})"
    if transposed:
        value, expected, height, width = f"{value}.T", f"{expected}.T", width, height
    out, row, rows = script.output((height, width), dtype)
    script.emit(reference=f"{window(out, row, 0, (height, width))} = {expected}{' + 1' * atomic}")
    parts, shape = [value], (height, width)
    if halves:
        parts, shape = [script.fresh("left"), script.fresh("right")], (height, width // 2)
        split = f"{value}.reshape({height}, 2, {shape[1]}).permute(0, 2, 1).split()"
        script.emit(f"{', '.join(parts)} = {split}")
    verb, all_rows = "atomic_add" if atomic else "store", f"tl.num_programs(0) * {rows}"
    for column, part in zip((0, shape[1]), parts, strict=False):
        if via == "pointers":
            script.emit(f"tl.{verb}({pointers(out, row, column, shape, width)}, {part})")
        elif via == "descriptor":
            descriptor = script.descriptor(out, dtype, all_rows, width, shape)
            script.emit(f"{descriptor}.{verb}([{row}, {column}], {part})")
        else:
            require(script.capability // 10 == 10 and not atomic)
            descriptor = script.descriptor(out, dtype, all_rows, width, (1, shape[1]))
            script.emit(f"{descriptor}.scatter({part}, {row} + tl.arange(0, {height}), {column})")


@kind(
    tile=WIDE_TILE,
    used=SWITCH,
    form=("add", "cas", "xchg", "row"),
    relaxed=SWITCH,
)
def atomic(script: Triton, tile: str, used: bool, form: str, relaxed: bool) -> None:
    """On a counter of the program's own, or on a row of them for this trip."""
    order = ', sem="relaxed"' * relaxed
    if form == "row":
        width = script.shapes[tile][1]
        out, row, _ = script.output((1, width), "int32")
        call = f"tl.atomic_add({out} + {row} * {width} + tl.arange(0, {width}), 2{order})"
        place, new = f"{out}[{row}]", "old + 2"
    else:
        out = script.array(script.fresh(COUNTER), "np.full(programs, 7, np.int32)")
        operands, new = {
            "add": ("1", "old + 1"),
            "cas": ("7, 9", "9"),
            "xchg": ("3", "3"),
        }[form]
        # Additions whose results are not used give the same total in any order.
        at = "pid" if used or form != "add" else "0"
        call, place = f"tl.atomic_{form}({out} + {at}, {operands}{order})", f"{out}[{at}]"
    script.emit(reference=f"old = {place}.copy()\n{place} = {new}")
    if used:
        script.assign(tile, call, "old", "+=")
    else:
        script.emit(call)


@kind(tile=WIDE_TILE)
def lock(script: Triton, tile: str) -> None:
    """Two programs add to one array in turn."""
    # `debug_barrier` is for one CTA.
    require(script.ctas == 1)
    script.programs, shape = 2, script.shapes[script.use(tile)]
    held = script.array(script.fresh("lock"), "np.zeros(1, np.int32)")
    total = script.array(script.fresh("total"), f"np.zeros({shape}, np.{script.wide})")
    places, value = pointers(total, 0, 0, shape, shape[1]), script.fresh("sum")
    script.emit(
        f"while tl.atomic_cas({held}, 0, 1) == 1:\n    pass\n"
        f"{value} = tl.load({places}) + {tile}\ntl.debug_barrier()\n"
        f"tl.store({places}, {value})\ntl.debug_barrier()\ntl.atomic_xchg({held}, 0)",
        f"{total} += {tile}",
    )

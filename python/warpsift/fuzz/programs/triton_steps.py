"""Triton's steps that compute: most of them go through scratch or tensor memory."""

from .recipe import SWITCH, Incidental, kind, require
from .script import window
from .triton_memory import ANY_TILE, VIA, WIDE_TILE, Triton, pointers


def _narrowed(script: Triton, tile: str) -> tuple[str, str]:
    """A wide tile, made small enough to be an operand."""
    return f"({script.use(tile)}.to(tl.int32) & 3).to(tl.{script.narrow})", f"({tile} & 3)"


def _multiply(script: Triton, tile: str, factors: str, product: str, mode: str) -> None:
    wide = ", out_dtype=tl.int32" * (script.wide == "int32")
    if mode == "accumulate":
        script.assign(tile, f"tl.dot({factors}, {script.use(tile)}{wide})", f"{tile} + {product}")
    elif mode == "subtract":
        script.assign(tile, f"{script.use(tile)} - tl.dot({factors}{wide})", f"{tile} - {product}")
    else:
        script.assign(tile, f"tl.dot({factors}{wide})", product)


_MODES = ("accumulate", "fresh", "subtract")


@kind(tile=WIDE_TILE, mode=_MODES, square=(None, "a", "b"))
def dot(script: Triton, tile: str, mode: str, square: str | None) -> None:
    settings = script.settings
    require(
        (square is None or settings.m == settings.n)
        and (script.narrow != "int8" or settings.k > 16)
    )
    left, right = {None: ("a", "b"), "a": ("a", "a.T"), "b": ("b.T", "b")}[square]
    script.use(left[0])
    script.use(right[0])
    _multiply(script, tile, f"{left}, {right}", f"{left} @ {right}", mode)


@kind(source=WIDE_TILE, tile=WIDE_TILE, mode=_MODES, via=VIA, right=SWITCH, transposed=SWITCH)
def chain(
    script: Triton, source: str, tile: str, mode: str, via: str, right: bool, transposed: bool
) -> None:
    """A product of which one factor was computed, as in attention."""
    m, n = script.shapes[source]
    side, (value, expected) = m if right else n, _narrowed(script, source)
    require(side <= 128 and (script.narrow != "int8" or side > 16))
    if transposed:
        require(m == n)
        value, expected = f"{value}.T", f"{expected}.T"
    weights = script.read("w_in", script.narrow, script.moving(), 0, (side, side), via)
    kernel, reference = (
        pair[::-1] if right else pair for pair in zip((value, expected), weights, strict=True)
    )
    _multiply(script, tile, ", ".join(kernel), " @ ".join(reference), mode)


@kind(tile=WIDE_TILE, via=VIA, one_scale=SWITCH)
def scaled_dot(script: Triton, tile: str, via: str, one_scale: bool) -> None:
    """An e5m2 number is the upper byte of a float16, and these scales are 1 and 2."""
    (m, n), k = script.shapes[tile], max(script.settings.k, 64)
    require(script.wide == "float32")
    size = (script.side, script.side)
    script.array("fp8_in", f"random.choice(np.uint8([0, 0x3C, 0xBC, 0x40]), {size})")
    script.array("scales", f"random.integers(127, 129, {size}).astype(np.uint8)")
    moving, operands, factors = script.moving(), [], []
    for rows, row in (m, 0), (n, 32):
        value, expected = script.read("fp8_in", "uint8", row, moving, (rows, k), via)
        expected = f"({expected} << 8).astype(np.uint16).view(np.float16).astype(int)"
        scale, shape = "None", (rows, k // 32)
        if not (one_scale and row):
            scale = f"tl.load({pointers('scales', row, moving, shape, script.side)})"
            expected += f" << ({window('scales', row, moving, shape)} - 127).repeat(32, 1)"
        operands.append(f'{value}{".T" * bool(row)}, {scale}, "e5m2"')
        factors.append(f"({expected})")
    call = f"tl.dot_scaled({', '.join(operands)}, {script.use(tile)})"
    script.assign(tile, call, f"{tile} + {factors[0]} @ {factors[1]}.T")


@kind(tile=ANY_TILE, how=("negate", "clamp", "zero"))
def elementwise(script: Triton, tile: str, how: str) -> None:
    if how == "zero":
        shape = script.shapes[tile]
        script.assign(
            tile, f"tl.zeros({shape}, tl.{script.dtype(tile)})", f"np.zeros({shape}, int)"
        )
    elif how == "negate":
        script.assign(tile, f"-{script.use(tile)}", f"-{tile}")
    else:
        script.use(tile)
        script.assign(tile, f"tl.where({tile} > 0, {tile}, -{tile})", f"abs({tile})")


@kind(source=ANY_TILE, tile=ANY_TILE)
def copy(script: Triton, source: str, tile: str) -> None:
    """Adds to a wide tile, or replaces an operand."""
    require(source != tile and script.shapes[source] == script.shapes[tile])
    if tile in WIDE_TILE:
        script.assign(tile, f"{script.use(source)}.to(tl.{script.wide})", source, "+=")
    else:
        script.assign(tile, *_narrowed(script, source))


@kind(tile=ANY_TILE, how=("swap", "transpose", "flip", "gather", "cumsum"), axis=Incidental((1, 0)))
def shuffle(script: Triton, tile: str, how: str, axis: int) -> None:
    shape = rows, columns = script.shapes[script.use(tile)]
    if how == "transpose":
        script.assign(tile, *[f"{tile}.T" + f".reshape({rows}, {columns})" * (rows != columns)] * 2)
    elif how == "swap":
        pairs = f"{tile}.reshape({rows}, {columns // 2}, 2)"
        left, right = script.fresh("even"), script.fresh("odd")
        script.emit(f"{left}, {right} = {pairs}.split()")
        script.assign(
            tile,
            f"tl.cat({right}, {left}, dim=1)",
            f"np.hstack([{tile}[:, 1::2], {tile}[:, ::2]])",
        )
    elif how == "gather":
        order = f"arange(0, {shape[axis]}) * 5 % {shape[axis]}"
        spread = f"(tl.{order})[{'None, :' if axis else ':, None'}].broadcast_to({rows}, {columns})"
        script.assign(
            tile, f"tl.gather({tile}, {spread}, {axis})", f"{tile}.take(np.{order}, {axis})"
        )
    else:
        require(how == "flip" or tile in WIDE_TILE)
        script.assign(tile, f"tl.{how}({tile}, {axis})", f"np.{how}({tile}, {axis})")


@kind(
    source=ANY_TILE,
    tile=WIDE_TILE,
    axis=Incidental((1, 0, None)),
    how=("sum", "max", "argmax"),
    stored=SWITCH,
)
def reduce(
    script: Triton, source: str, tile: str, axis: int | None, how: str, stored: bool
) -> None:
    require(axis is not None or how != "argmax")
    value = script.use(source) + f".to(tl.{script.wide})" * (source not in WIDE_TILE)
    value = f"tl.{how}({value}, {axis}, keep_dims={axis is not None})"
    expected = f"{source}.{how}({axis}, keepdims=True)"
    rows, columns = script.shapes[source]
    shape = (rows if axis == 1 else 1, columns if axis == 0 else 1)
    if stored:
        out, row, _ = script.output(shape, script.wide)
        places = f"{out} + {row}" if axis is None else pointers(out, row, 0, shape, shape[1])
        script.emit(f"tl.store({places}, {value})", f"{window(out, row, 0, shape)} = {expected}")
    else:
        require(all(it in (1, size) for it, size in zip(shape, script.shapes[tile], strict=True)))
        script.assign(tile, value, expected, "+=")


@kind(source=ANY_TILE, tile=WIDE_TILE)
def histogram(script: Triton, source: str, tile: str) -> None:
    bins = script.shapes[tile][1]
    script.assign(
        tile,
        f"tl.histogram({script.use(source)}.to(tl.int32).ravel() & {bins - 1}, {bins})[None, :]",
        f"np.bincount({source}.ravel() & {bins - 1}, minlength={bins})",
        "+=",
    )


@kind(tile=WIDE_TILE)
def call(script: Triton, tile: str) -> None:
    """Of a function that is not inlined, and has scratch of its own."""
    script.array("vector", "random.integers(-2, 3, 1024).astype(np.int32)")
    script.helpers["total"] = (
        "@triton.jit(noinline=True)\ndef total(start):\n"
        "    return tl.sum(tl.load(start + tl.arange(0, 512)))"
    )
    at = script.moving()
    script.assign(tile, f"total(vector + {at})", f"vector[{at} :][:512].sum()", "+=")

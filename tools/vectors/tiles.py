"""Instructions that work on matrices and tensors."""

import itertools
import math
from typing import Any

from suite import Suite, spellings
from values import element_bits, register_bits

NARROW_INTEGERS = ["s8", "u8", "s4", "u4"]


def packed(ty: str) -> str:
    """The kind of a register full of elements."""
    count = max(32 // element_bits(ty), 1)
    return (
        "b32" if ty in ("s32", "b1") else f"{'' if ty in NARROW_INTEGERS else 'small_'}{ty}x{count}"
    )


def fragment(ty: str, elements: int) -> list[str]:
    """The registers in which each lane of a warp holds its share."""
    return [packed(ty)] * (elements * min(element_bits(ty), 32) // 1024)


def group(letter: str, first: int, count: int) -> str:
    return "{" + ", ".join(f"${letter}{first + index}" for index in range(count)) + "}"


def warp_products(suite: Suite) -> None:
    families = [
        "(16 8 8|16 8 16) (f32 f16 f16|f16 f16 f16|f32 bf16 bf16)",
        "16 8 (4|8) f32 tf32 tf32",
        "16 8 32 f32 (e4m3|e5m2) (e4m3|e5m2)",
        "(8 8 4|16 8 4|16 8 8|16 8 16) f64 f64 f64",
        "(8 8 16|16 8 16|16 8 32) s32 (s8|u8) (s8|u8)",
        "(8 8 128|16 8 128|16 8 256) s32 b1 b1",
        "(8 8 32|16 8 32|16 8 64) s32 (s4|u4) (s4|u4)",
    ]
    for spelling in itertools.chain(*map(spellings, families)):
        *shape, sum_type, a_type, b_type = spelling.split()
        m, n, k = map(int, shape)
        a, b, c = (
            fragment(a_type, m * k),
            fragment(b_type, k * n),
            fragment(sum_type, m * n),
        )
        operands = [
            group("d", 0, len(c)),
            group("a", 0, len(a)),
            group("a", len(a), len(b)),
        ]
        operands.append(group("a", len(a + b), len(c)))
        opcode = f"mma.sync.aligned.m{m}n{n}k{k}.row.col(|.satfinite)"
        counts = "(.and.popc|.xor.popc)" if a_type == "b1" else ""
        types = f"{sum_type}.{a_type}.{b_type}.{sum_type}{counts}"
        suite.family(f"{opcode}.{types} {', '.join(operands)}", " ".join(c), " ".join(a + b + c))
    for d_type, c_type in [("f16", "f16"), ("f32", "f16"), ("f32", "f32")]:
        # Four products at once.
        d, c = fragment(d_type, 256), fragment(c_type, 256)
        operands = [
            group("d", 0, len(d)),
            group("a", 0, 2),
            group("a", 2, 2),
            group("a", 4, len(c)),
        ]
        opcode = f"mma.sync.aligned.m8n8k4(.row|.col)(.row|.col).{d_type}.f16.f16.{c_type}"
        inputs = " ".join(fragment("f16", 256) + c)
        suite.family(f"{opcode} {', '.join(operands)}", " ".join(d), inputs)


def rare_products(suite: Suite) -> None:
    suite.family("fma.rn.oob(|.relu).(f16x2|bf16x2)", "b32", "filled filled filled")
    for m, k in [(8, 4), (16, 4), (16, 8), (16, 16)]:
        a, b, c = m * k // 32, k // 4, m // 4
        operands = [group("d", 0, c), group("a", 0, a), group("a", a, b)]
        opcode = f"mma.sync.aligned.m{m}n8k{k}.row.col.f64.f64.f64.f64(.rz|.rm|.rp)"
        text = f"{opcode} {', '.join(operands)}, {group('a', a + b, c)}"
        suite.family(text, "f64 " * c, "one_f64 " * (a + b + c))


def opaque_products(suite: Suite) -> None:
    """Only what `wmma` leaves in memory is defined."""
    suite.lines.append(".reg .b32 %w32_<24>; .reg .b64 %w64_<24>;")
    families = [
        "(16 16 16|8 32 16|32 8 16) (f32 f16|f16 f16|f32 bf16|s32 s8|s32 u8) (row col|col row)",
        "(16 16 8 f32 tf32|8 8 4 f64 f64) (row col|col row)",
        "(8 8 32 s32 s4|8 8 128 s32 b1) row col",
    ]
    for spelling in itertools.chain(*map(spellings, families)):
        *sides, sum_type, ty, a_major, b_major = spelling.split()
        m, n, k = map(int, sides)
        shape, lists = f"m{m}n{n}k{k}", []
        operands = [
            (ty, m * k, a_major),
            (ty, k * n, b_major),
            (sum_type, m * n, a_major),
        ]
        for position, (held, elements, major) in enumerate(operands):
            count = 8 if held == "f16" and position < 2 else len(fragment(held, elements))
            names = (f"%w{register_bits(packed(held))}_{8 * position + i}" for i in range(count))
            lists.append("{" + ", ".join(names) + "}")
            source = f"[%inputs+{suite.input_at(packed(held), position, 1024)}]"
            opcode = f"wmma.load.{'abc'[position]}.sync.aligned.{major}.{shape}.global.{held}"
            suite.lines.append(f"{opcode} {lists[-1]}, {source}, {max(k, 32)};")
        types = f"{sum_type}.{sum_type}" if ty == "f16" else f"{sum_type}.{ty}.{ty}.{sum_type}"
        opcode = f"wmma.mma{'.xor.popc' * (ty == 'b1')}.sync.aligned.{a_major}.{b_major}.{shape}"
        suite.lines.append(f"{opcode}.{types} {lists[2]}, {', '.join(lists)};")
        offset = suite.row(element_bits(sum_type) // 8, m * n, f"{opcode}.{types}")
        store = f"wmma.store.d.sync.aligned.{b_major}.{shape}.global.{sum_type}"
        suite.lines.append(f"{store} [%results+{offset}], {lists[2]};")


def matrix_moves(suite: Suite) -> None:
    suite.fill_shared("b8x4")
    rows = "mul.lo.u32 %t, %thread, 37; and.b32 %t, %t, 127; mad.lo.u32 %u, %t, 16, %tile"
    for count, transposed in itertools.product((1, 2, 4), ("", ".trans")):
        modes, words = (
            f"sync.aligned.m8n8.x{count}{transposed}.shared.b16",
            "b8x4 " * count,
        )
        suite.case(f"{rows}; ldmatrix.{modes} {group('d', 0, count)}, [%u]", words, "")
        stored = [suite.load("b8x4", position)[0] for position in range(count)]
        suite.lines.append(f"bar.sync 0; stmatrix.{modes} [%u], {{{', '.join(stored)}}};")
        suite.save_shared(2048, f"stmatrix.{modes}")


def descriptor(register: str, start: int, swizzle: int, base: int = 0) -> str:
    """Its two offsets differ, so that taking one for the other shows."""
    fields = start >> 4 | 2048 >> 4 << 16 | 1024 >> 4 << 32 | base << 49 | swizzle << 62
    units = f"shr.u32 %t, %tile, 4; cvt.u64.u32 {register}, %t"
    return f"{units}; add.s64 {register}, {register}, {fields:#x}"


def group_product(
    suite: Suite, types: str, n: int, a_tile: str, b_tile: str, flags: str, title: str
) -> None:
    """With no `a_tile`, the left operand is in registers."""
    *_, sum_type, a_type, _ = types.split(".")
    k = 256 // element_bits(a_type)
    c, a = fragment(sum_type, 16 * n), [] if a_tile else fragment(a_type, 16 * k)
    left = "%x" if a_tile else group("a", len(c), len(a))
    opcode = f"wgmma.mma_async.sync.aligned.m64n{n}k{k}.{types}"
    steps = [
        a_tile,
        b_tile,
        *(f"mov.b32 $d{index}, $a{index}" for index in range(len(c))),
    ]
    steps += [
        "wgmma.fence.sync.aligned",
        f"{opcode} {group('d', 0, len(c))}, {left}, %y, {flags}",
    ]
    steps += ["wgmma.commit_group.sync.aligned", "wgmma.wait_group.sync.aligned 0"]
    text = "; ".join(filter(None, steps))
    suite.case(text, " ".join(c), " ".join(c + a), title=f"{opcode} {flags} {title}")


def group_products(suite: Suite) -> None:
    families = {
        "small_f16x2": ["f32.f16.f16", "f16.f16.f16"],
        "small_bf16x2": ["f32.bf16.bf16"],
        "small_tf32": ["f32.tf32.tf32"],
        "small_e4m3x4": ["f32.e4m3.e4m3", "f16.e4m3.e4m3"],
        "small_e5m2x4": ["f32.e5m2.e5m2"],
        "b8x4": ["s32.s8.s8", "s32.u8.s8", "satfinite.s32.s8.u8"],
    }
    for kind, family in families.items():
        suite.fill_shared(kind)
        for types, swizzle in itertools.product(family, range(4)):
            scales = "1" if "s32" in types else "1, 1, 1"
            is_half = types.endswith("f16")
            a, b = descriptor("%x", 1024, swizzle), descriptor("%y", 0, swizzle)
            title = f"swizzle {swizzle}"
            group_product(suite, types, 16, a, b, scales + ", 0, 0" * is_half, title)
            group_product(suite, types, 8, "", b, scales + ", 0" * is_half, title)
            if types != "f32.f16.f16":
                continue
            group_product(suite, types, 72, a, b, "1, 1, 1, 1, 1", title)
            for flags in ["0, -1, 1, 0, 1", "1, 1, -1, 1, 0", "1, -1, -1, 0, 0"]:
                group_product(suite, types, 8, a, b, flags, title)
            for start, base in [(32, 0), (128, 0), (128, 1), (384, 3), (512, 4)]:
                moved = descriptor("%y", start, swizzle, base)
                where = f"{title} start {start} base {base}"
                group_product(suite, types, 16, a, moved, "1, 1, 1, 0, 0", where)


def tensor_map(suite: Suite, buffer: str, offset: int, dims: list[int], **keys: object) -> str:
    """Adds a map of a dense tensor, and puts its address in `%x`."""
    size = element_bits(str(keys["dtype"])) // 8
    strides = [size * math.prod(dims[:axis]) for axis in range(1, len(dims))]
    keys = {
        "buffer": buffer,
        "offset": offset,
        "dims": dims,
        "strides": strides,
        **keys,
    }
    suite.tensor_maps.append("".join(f"{key} = {value!r}\n" for key, value in keys.items()))
    suite.lines.append(f"mov.b64 %x, map{len(suite.tensor_maps) - 1}; cvta.param.u64 %x, %x;")
    return " ".join(f"{key}={value}" for key, value in keys.items())


def tensor_loads(suite: Suite) -> None:
    source = suite.input_at("b8x4", 0, 8192)
    suite.fill_shared("b8x4")
    suite.init_mbarrier()
    phases = itertools.count()

    def load(
        ty: str,
        dims: list[int],
        box: list[int],
        at: list[int],
        to: int = 0,
        **keys: Any,
    ) -> None:
        title = tensor_map(suite, "inputs", source, dims, dtype=ty, box=box, **keys)
        # The first axis is never strided.
        steps = keys.get("element_strides", [1] * len(box))[1:]
        count = box[0] * math.prod(-(-n // step) for n, step in zip(box[1:], steps, strict=True))
        size, phase = count * element_bits(ty) // 8, next(phases)
        opcode = f"cp.async.bulk.tensor.{len(dims)}d.shared::cluster.global"
        tensor = f"[%x, {{{', '.join(map(str, at))}}}]"
        suite.copy_and_wait(opcode, f"[%tile+{to}], {tensor}, [arrived]", size, phase)
        suite.save_shared(4096, f"load {title} at {at} to {to}")

    for swizzle in (0, 32, 64, 128):
        width = (swizzle or 48) // 2
        load("f16", [88, 20], [width, 16], [8, 2], swizzle=swizzle)
        load("f16", [88, 20], [width, 16], [-8, 11], 384, swizzle=swizzle)
        load("f16", [88, 20], [8, 16], [16, 1], swizzle=swizzle)
    load("u8", [1000], [256], [896])
    load("f32", [12, 9, 7], [8, 4, 3], [8, -1, 5], swizzle=32)
    load("f64", [6, 5, 4, 3], [4, 3, 2, 2], [2, 3, 1, 2])
    load("u16", [8, 4, 3, 3, 3], [8, 2, 3, 2, 2], [0, 3, -1, 1, 1])
    load("u32", [16, 20, 9], [8, 7, 6], [4, 15, -1], element_strides=[1, 2, 3])
    for ty in ("f16", "bf16", "f32", "f64"):
        load(ty, [16, 6], [16, 4], [8, 4], fill="nan")


def tensor_stores(suite: Suite) -> None:
    def store(opcode: str, ty: str, swizzle: int, at: list[int]) -> None:
        size = element_bits(ty) // 8
        dims, box = [160 // size, 12], [(swizzle or 48) // size, 8]
        offset = suite.row(4, 480, f"{opcode} {ty} swizzle {swizzle} at {at}")
        tensor_map(suite, "results", offset, dims, dtype=ty, box=box, swizzle=swizzle)
        for start in (0, 1152)[: 1 + ("reduce" in opcode)]:
            suite.lines += [
                f"@%first {opcode}.bulk_group [%x, {{{at[0]}, {at[1]}}}], [%tile+{start}];",
                "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
            ]

    suite.fill_shared("b8x4")
    for swizzle in (0, 32, 64, 128):
        store("cp.async.bulk.tensor.2d.global.shared::cta", "u16", swizzle, [64, 6])
    for spelling in itertools.chain(
        spellings("(add|min|max) (u32|i32|u64|f16|bf16)"),
        spellings("(inc|dec|and|or|xor) u32"),
        ["add f32"],
    ):
        op, ty = spelling.split()
        store(f"cp.reduce.async.bulk.tensor.2d.global.shared::cta.{op}", ty, 64, [0, 1])

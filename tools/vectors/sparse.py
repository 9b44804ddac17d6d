"""Products with a sparse factor."""

import itertools

from suite import Suite, spellings
from tiles import descriptor, fragment, group
from values import element_bits


def metadata(ty: str, is_ordered: bool) -> str:
    if ty == "tf32":
        return "whole"
    return "rising" if is_ordered else "distinct"


def sparse_warp_products(suite: Suite) -> None:
    families = [
        "(16|32) (f32 f16 f16|f16 f16 f16|f32 bf16 bf16)",
        "(8|16) f32 tf32 tf32",
        "64 f32 (e4m3 e5m2|e5m2 e5m2)",
        "(32|64) s32 (s8 s8|u8 s8)",
        "(64|128) s32 (s4 s4|s4 u4)",
    ]
    for spelling in itertools.chain(*map(spellings, families)):
        depth, sum_type, a_type, b_type = spelling.split()
        k = int(depth)
        a, b = fragment(a_type, 8 * k), fragment(b_type, 8 * k)
        c = fragment(sum_type, 128)
        operands = [
            group("d", 0, len(c)),
            group("a", 0, len(a)),
            group("a", len(a), len(b)),
            group("a", len(a + b), len(c)),
            f"$a{len(a + b + c)}",
        ]
        for form in ("sp", "sp::ordered_metadata"):
            opcode = f"mma.{form}.sync.aligned.m16n8k{k}.row.col"
            types = f"{sum_type}.{a_type}.{b_type}.{sum_type}"
            inputs = [*a, *b, *c, metadata(a_type, form != "sp")]
            bits = element_bits(a_type)
            selectors = "|".join("0123"[: (1024 if bits > 8 else 512) // (k * bits)])
            text = f"{opcode}.{types} {', '.join(operands)}, ({selectors})"
            suite.family(text, " ".join(c), " ".join(inputs))


def sparse_group_products(suite: Suite) -> None:
    families = {
        "small_f16x2": ["f32.f16.f16", "f16.f16.f16"],
        "small_tf32": ["f32.tf32.tf32"],
        "small_e4m3x4": ["f32.e4m3.e4m3"],
        "b8x4": ["s32.s8.u8"],
    }
    for kind, family in families.items():
        suite.fill_shared(kind)
        for types, swizzle in itertools.product(family, range(4)):
            scales = "1" if "s32" in types else "1, 1, 1"
            is_half = types.endswith("f16")
            for selector in range(1 if kind.endswith("x4") else 2):
                product = suite, types, swizzle, selector
                sparse_group_product(*product, True, scales + ", 0, 0" * is_half)
                sparse_group_product(*product, False, scales + ", 0" * is_half)
            if types == "f32.f16.f16":
                sparse_group_product(suite, types, swizzle, 0, True, "1, 1, 1, 1, 1")


def sparse_group_product(
    suite: Suite, types: str, swizzle: int, selector: int, is_shared: bool, flags: str
) -> None:
    sum_type, ty, _ = types.split(".")
    k = 512 // element_bits(ty)
    c, a = fragment(sum_type, 16 * 16), [] if is_shared else fragment(ty, 8 * k)
    left = "%x" if is_shared else group("a", len(c), len(a))
    opcode = f"wgmma.mma_async.sp.sync.aligned.m64n16k{k}.{types}"
    steps = [
        descriptor("%x", 1024, swizzle),
        descriptor("%y", 0, swizzle),
        *(f"mov.b32 $d{index}, $a{index}" for index in range(len(c))),
        "wgmma.fence.sync.aligned",
        f"{opcode} {group('d', 0, len(c))}, {left}, %y, $a{len(c + a)}, {selector}, {flags}",
        "wgmma.commit_group.sync.aligned",
        "wgmma.wait_group.sync.aligned 0",
    ]
    title = f"{opcode} {left[0]} {selector}, {flags} swizzle {swizzle}"
    inputs = " ".join([*c, *a, metadata(ty, True)])
    suite.case("; ".join(steps), " ".join(c), inputs, title=title)

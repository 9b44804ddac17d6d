"""Copies that gather the pixels under a filter."""

import itertools
from typing import Any

from suite import Suite
from tiles import tensor_map

CHANNELS, PIXELS = 16, 56


def pixel_map(
    suite: Suite,
    place: tuple[str, int],
    dims: list[int],
    corners: tuple[list[int], list[int]],
    **keys: Any,
) -> str:
    box = {"channels": CHANNELS, "pixels": PIXELS}
    box_and_corners = {"lower": corners[0], "upper": corners[1], **box}
    keys |= {f"im2col.{key}": value for key, value in box_and_corners.items()}
    return tensor_map(suite, *place, dims, dtype="f16", **keys)


def listed(numbers: list[int]) -> str:
    return "{" + ", ".join(map(str, numbers)) + "}"


def pixel_copies(suite: Suite) -> None:
    source = "inputs", suite.input_at("b8x4", 0, 8192)
    suite.fill_shared("b8x4")
    suite.init_mbarrier()
    phases = itertools.count()

    def load(
        dims: list[int],
        corners: tuple[list[int], list[int]],
        at: list[int],
        offsets: list[int],
        **keys: Any,
    ) -> None:
        title = pixel_map(suite, source, dims, corners, **keys)
        size, phase = 2 * CHANNELS * PIXELS, next(phases)
        opcode = f"cp.async.bulk.tensor.{len(dims)}d.shared::cluster.global.im2col"
        operands = f"[%tile], [%x, {listed(at)}], [arrived], {listed(offsets)}"
        suite.copy_and_wait(opcode, operands, size, phase)
        suite.save_shared(4096, f"load {title} at {at} offsets {offsets}")

    def store(
        opcode: str, corners: tuple[list[int], list[int]], at: list[int], **keys: Any
    ) -> None:
        offset = suite.row(4, 1260, f"{opcode} {corners} at {at} {keys}")
        pixel_map(suite, ("results", offset), [24, 7, 5, 3], corners, **keys)
        suite.lines += [
            f"@%first {opcode}.im2col_no_offs.bulk_group [%x, {listed(at)}], [%tile];",
            "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
        ]

    image, padded = [24, 7, 5, 3], ([-1, -1], [-1, -1])
    load(image, ([0, 0], [0, 0]), [0, 0, 0, 0], [0, 0])
    load(image, padded, [0, -1, -1, 0], [0, 0])
    load(image, padded, [16, 3, 2, 0], [2, 1], swizzle=32)
    load(image, ([-2, 1], [1, -1]), [8, 4, 1, 2], [1, 0], fill="nan")
    load(image, padded, [0, -1, -1, 0], [1, 2], element_strides=[1, 2, 2, 1])
    load(image, padded, [0, 2, 1, 1], [0, 1], element_strides=[1, 3, 2, 1], swizzle=64)
    load(image, padded, [0, 0, 0, 0], [0, 0], element_strides=[1, 2, 3, 1])
    load([16, 20, 4], ([-2], [-1]), [0, 5, 0], [3])
    load([16, 4, 3, 3, 2], ([-1, 0, -1], [0, -1, -1]), [0, 1, 1, 0, 0], [1, 0, 2])
    copy = "cp.async.bulk.tensor.4d.global.shared::cta"
    store(copy, ([0, 0], [0, 0]), [16, 2, 1, 0])
    store(copy, ([1, 0], [-1, -2]), [0, 2, 1, 0], swizzle=32)
    store(copy, ([0, 0], [0, 0]), [0, 0, 0, 0], element_strides=[1, 2, 2, 1])

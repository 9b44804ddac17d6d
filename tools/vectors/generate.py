"""Writes the kernels, launch files and inputs of the arithmetic vectors. Needs `ptxas`."""

import argparse
from pathlib import Path

import im2col
import scalar
import sparse
import tiles
from suite import Suite


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets a folder for each family of instructions")
    parser.add_argument("--ctas", type=int, default=1, help="CTAs of 256 inputs to each case")
    options = parser.parse_args()
    lanes = 256 * options.ctas
    for build, threads in [
        (scalar.integers, lanes),
        (scalar.bits, lanes),
        (scalar.video, lanes),
        (scalar.floats, lanes),
        (scalar.approximations, lanes),
        (scalar.comparisons, lanes),
        (scalar.conversions, lanes),
        (scalar.atomics, lanes),
        (scalar.collectives, lanes),
        (tiles.warp_products, 64),
        (tiles.opaque_products, 32),
        (tiles.matrix_moves, 32),
        (tiles.group_products, 128),
        (tiles.tensor_loads, 128),
        (tiles.tensor_stores, 128),
        (tiles.rare_products, 64),
        (im2col.pixel_copies, 128),
        (sparse.sparse_warp_products, 32),
        (sparse.sparse_group_products, 128),
    ]:
        suite = Suite(build.__name__, threads)
        build(suite)
        suite.write(options.folder)


if __name__ == "__main__":
    main()

"""Compiles sm_90 kernels with CUTLASS's Python DSL or TileLang, and writes a launch file for each.

    python tools/hopper/compile_cases.py cute_dsl OUT
    warpsift check OUT/*/launch.toml

It needs no GPU: only `nvidia-cutlass-dsl`, or `tilelang` and nvcc. A case named `KERNEL.BUG` has
that bug planted in it.
"""

import argparse
import importlib
from pathlib import Path

import launch


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("compiler", choices=["cute_dsl", "tile_lang"])
    parser.add_argument("out", type=Path, help="gets a new folder for each case")
    parser.add_argument("names", nargs="*", help="the cases to write; all by default")
    arguments = parser.parse_args()
    cases = importlib.import_module(f"with_{arguments.compiler}").CASES
    folders = {name: arguments.out / name for name in arguments.names or cases}
    for name, folder in folders.items():
        if name not in cases:
            parser.error(f"there is no case {name}; there are {', '.join(cases)}")
        if folder.exists():
            parser.error(f"{folder} exists already")
    for name, folder in folders.items():
        launch.write(folder, *cases[name]())
        print(folder, flush=True)


if __name__ == "__main__":
    main()

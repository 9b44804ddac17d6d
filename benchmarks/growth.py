#!/usr/bin/env python3
"""Shows how a check's time and memory grow with the grid, and what a race costs to report.

It needs GNU time, since a child's own peak memory would include this script's.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from workloads import DEFAULT_COMMAND, HERE

REDUCE = HERE / "opencl" / "reduce" / "kernel.ptx"
SGEMM = HERE / "cuda" / "sgemm-1024"
LOOKBACK = HERE / "lookback" / "kernel.ptx"


def launch_file(
    folder: Path, ptx: str, kernel: str, shape: tuple[int, int], buffers: dict[str, int]
) -> Path:
    """The first buffer is the input, and the others start as zeros."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    (folder / "kernel.ptx").write_text(ptx)
    text = 'source = "kernel.ptx"\n'
    for index, (name, length) in enumerate(buffers.items()):
        fill = '"hash"' if index == 0 else 0
        text += f'[buffers.{name}]\ndtype = "u32"\nlen = {length}\nfill = {fill}\n'
    text += f'[[launch]]\nkernel = "{kernel}"\nargs = {list(buffers)}\n'
    text += f"grid = [{shape[0]}, 1, 1]\nblock = [{shape[1]}, 1, 1]\n"
    (folder / "launch.toml").write_text(text)
    return folder / "launch.toml"


def reduction(folder: Path, ctas: int, is_racy: bool) -> Path:
    ptx = REDUCE.read_text().replace("bar.sync \t0;", "", int(is_racy))
    return launch_file(folder, ptx, "reduce", (ctas, 256), {"x": 256 * ctas, "out": ctas})


def racy_sgemm(folder: Path) -> Path:
    folder = Path(tempfile.mkdtemp(dir=folder))
    ptx = (SGEMM / "kernel.ptx").read_text().replace("bar.sync \t0;", "", 1)
    (folder / "kernel.ptx").write_text(ptx)
    return Path(shutil.copy(SGEMM / "launch.toml", folder))


def lookback(folder: Path, ctas: int) -> Path:
    buffers = {"in": 128 * ctas, "tickets": 1, "states": ctas, "totals": ctas, "prefixes": ctas}
    buffers["out"] = 128 * ctas
    return launch_file(folder, LOOKBACK.read_text(), "lookback_scan", (ctas, 128), buffers)


def cost(command: str, file: Path, status: int, runs: int) -> tuple[float, float]:
    """The median wall time in milliseconds on one thread, and the peak memory in MiB."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        words = ["time", "--quiet", "--format=%M", command, "check", str(file), "--jobs", "1"]
        run = subprocess.run(words, capture_output=True, text=True, check=False)
        times.append(1000 * (time.perf_counter() - started))
        if run.returncode != status:
            raise SystemExit(run.stdout + run.stderr)
    return statistics.median(times), int(run.stderr) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warpsift", nargs="?", default=str(DEFAULT_COMMAND))
    command = parser.parse_args().warpsift
    print("| Kernel | CTAs | ms | MiB |\n| --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [("reduce", n, reduction(folder, n, False), 0, 9) for n in (4_096, 40_960)]
        rows += [("reduce, racy", n, reduction(folder, n, True), 1, 9) for n in (4_096, 40_960)]
        rows += [("sgemm-1024", 4_096, SGEMM / "launch.toml", 0, 3)]
        rows += [("sgemm-1024, racy", 4_096, racy_sgemm(folder), 1, 3)]
        rows += [("look-back scan", n, lookback(folder, n), 0, 3) for n in (10_000, 100_000)]
        for kernel, ctas, file, status, runs in rows:
            milliseconds, mebibytes = cost(command, file, status, runs)
            print(f"| {kernel} | {ctas:,} | {milliseconds:,.0f} | {mebibytes:,.0f} |")


if __name__ == "__main__":
    main()

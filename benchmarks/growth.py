#!/usr/bin/env python3
"""Times each command and each front door on an input, and on one ten times as large.

It gives the CPU time of all the processes, and the peak memory of the largest. It needs GNU time.
A row is skipped for want of nvcc or hipcc on PATH, or of a package in this script's Python.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import inputs
from inputs import ptx_swaps, reductions, scenario_swaps
from workloads import DEFAULT_COMMAND, HERE, print_header, print_row, under_time

SUMS, ROWS = (shlex.quote(str(HERE / "programs" / name)) for name in ("sums.cu", "rows.py"))
ONE_CTA = "--grid 1 --arg u32[64]"
TRITON = "torch triton"
# A row that takes less is run again, and its least time counts.
ENOUGH_SECONDS = 0.5
MOST_RUNS = 5


@dataclass(frozen=True)
class Row:
    title: str
    size: int
    """0 if it has only one."""
    line: Callable[[int], str]
    """Writes an input of a size, and gives the command line."""
    status: int = 0
    needs: str = ""


def words_of(line: str) -> list[str]:
    program, *words = shlex.split(line)
    if program == "python":
        return [sys.executable, *words]
    jobs = [] if program in ("merge", "dump", "learn", "explain") else ["--jobs", "1"]
    return [os.environ["WARPSIFT"], program, *jobs, *words]


def output_of(line: str) -> bytes:
    return subprocess.run(words_of(line), capture_output=True, check=False).stdout


def racy_kernels(flags: str) -> Callable[[int], str]:
    return lambda n: f"check {ptx_swaps(1, n, is_racy=True)} {ONE_CTA} {flags}"


def replay(ctas: int) -> str:
    file = reductions(ctas, is_racy=True)
    token = json.loads(output_of(f"check {file} --format json"))["findings"][0]["replay"]
    return f"replay {file} {token}"


def merge(kernels: int) -> str:
    for shard in (1, 2):
        output_of(racy_kernels(f"--shard {shard}/2 --output {shard}.json")(kernels))
    return "merge 1.json 2.json"


def source(name: str) -> Callable[[int], str]:
    return lambda n: f"check {inputs.source_swaps(name, n)} {ONE_CTA} --block 64"


def hip_sums(arguments: str) -> str:
    return f"run {shutil.copy(HERE / 'programs' / 'sums.cu', 'sums.hip')} -O2 -- {arguments}"


TABLE = [
    Row("`check`: CTAs of a reduction", 4_096, lambda n: f"check {reductions(n)}"),
    Row("`check`: CTAs of a racy reduction", 4_096, lambda n: f"check {reductions(n, 1, True)}", 1),
    Row("`check`: CTAs of a look-back scan", 10_000, lambda n: f"check {inputs.lookback(n)}"),
    Row("`check`: sgemm-1024", 0, lambda _: f"check {inputs.sgemm(is_racy=False)}"),
    Row("`check`: sgemm-1024, racy", 0, lambda _: f"check {inputs.sgemm(is_racy=True)}", 1),
    Row("`check`: launches on their own buffers", 1_000, lambda n: f"check {reductions(1, n)}"),
    Row("`check`: launches with a race each", 100, lambda n: f"check {inputs.racy_launches(n)}", 1),
    Row(
        "`check`: races in one kernel", 30, lambda n: f"check {ptx_swaps(n, 1, True)} {ONE_CTA}", 1
    ),
    Row("`check`: swaps in PTX", 5_000, lambda n: f"check {ptx_swaps(n)} {ONE_CTA}"),
    Row(
        "`check`: swaps in LLVM IR",
        5_000,
        lambda n: f"check {inputs.llvm_swaps(n)} --grid 1 --block 128",
    ),
    Row("`check`: swaps in a scenario", 5_000, lambda n: f"check {scenario_swaps(n)}"),
    Row("`check`: kernels in a CUDA source", 20, source("swaps.cu"), needs="nvcc"),
    Row("`check`: kernels in a HIP source", 20, source("swaps.hip"), needs="hipcc"),
    Row("`check`: nested loops, refused", 5_000, lambda n: f"check {inputs.nested_loops(n)}", 2),
    Row("`check`: racy kernels in a file", 100, racy_kernels(""), 1),
    Row("`check --format json`: racy kernels", 100, racy_kernels("--format json"), 1),
    Row("`check --format sarif`: racy kernels", 100, racy_kernels("--format sarif"), 1),
    Row("`check --html`: racy kernels", 100, racy_kernels("--html page.html"), 1),
    Row(
        "`check --schedules`: schedules",
        5_000,
        lambda n: f"check {inputs.tickets(8)} --schedules {n}",
    ),
    Row("`test`: cases", 400, lambda n: f"test {scenario_swaps(4, n)}"),
    Row("`replay`: CTAs of a racy reduction", 4_096, replay, 1),
    Row("`barriers`: CTAs of a reduction", 4_096, lambda n: f"barriers {reductions(n)}"),
    Row("`barriers`: swaps in PTX", 15, lambda n: f"barriers {ptx_swaps(n)} {ONE_CTA}"),
    Row(
        "`barriers --fix`: CTAs of a reduction",
        4_096,
        lambda n: f"barriers --fix {reductions(n, 1, True)}",
    ),
    Row(
        "`barriers --fix`: races in one kernel",
        2,
        lambda n: f"barriers --fix {ptx_swaps(n, 1, True)} {ONE_CTA}",
    ),
    Row("`fuzz`: CTAs of a reduction", 409, lambda n: f"fuzz {reductions(n)}"),
    Row("`fuzz`: swaps in PTX", 30, lambda n: f"fuzz {ptx_swaps(n)} {ONE_CTA}"),
    Row("`litmus`: tests", 300, lambda n: f"litmus {inputs.litmus_tests(n)}"),
    Row("`merge`: racy kernels", 100, merge, 1),
    Row("`dump`: swaps in PTX", 5_000, lambda n: f"dump {ptx_swaps(n)} {ONE_CTA}"),
    Row("`learn 3 --predict a`", 0, lambda _: "learn 3 --predict a"),
    Row("`learn --html`", 0, lambda _: "learn --html course --force"),
    Row("`explain race`", 0, lambda _: "explain race"),
    Row("`run`, CUDA: CTAs", 20_000, lambda n: f"run {SUMS} -O2 -- 1 {n}", needs="nvcc"),
    Row("`run`, CUDA: racy CTAs", 20_000, lambda n: f"run {SUMS} -O2 -- 1 {n} racy", 1, "nvcc"),
    Row("`run`, CUDA: launches", 1_000, lambda n: f"run {SUMS} -O2 -- {n} 2", needs="nvcc"),
    Row("`run`, CUDA: racy launches", 300, lambda n: f"run {SUMS} -O2 -- {n} 2 racy", 1, "nvcc"),
    Row("`run`, HIP: CTAs", 20_000, lambda n: hip_sums(f"1 {n}"), needs="hipcc"),
    Row("`run`, HIP: launches", 1_000, lambda n: hip_sums(f"{n} 2"), needs="hipcc"),
    Row("`run`, Python: CTAs", 20_000, lambda n: f"run {ROWS} -- run 1 {n}", needs=TRITON),
    Row("`run`, Python: launches", 200, lambda n: f"run {ROWS} -- run {n} 4", needs=TRITON),
    Row(
        "`pytest --warpsift`: tests",
        50,
        lambda n: f"python -m pytest -q --warpsift {inputs.test_suite(n)}",
        needs=f"{TRITON} pytest warpsift",
    ),
    Row("`warpsift.check`: CTAs", 20_000, lambda n: f"python {ROWS} check 1 {n}", needs="warpsift"),
    Row("`warpsift.check`: calls", 200, lambda n: f"python {ROWS} check {n} 4", needs="warpsift"),
    Row(
        "`simulate`: launches",
        200,
        lambda n: f"python {ROWS} simulate {n} 4",
        needs=f"{TRITON} warpsift",
    ),
]


def is_present(need: str) -> bool:
    return bool(shutil.which(need) if need.endswith("cc") else importlib.util.find_spec(need))


def cost(row: Row, size: int) -> tuple[float, float]:
    """CPU seconds and MiB."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        words = words_of(row.line(size))
        runs: list[tuple[float, float]] = []
        while len(runs) < MOST_RUNS and sum(seconds for seconds, _ in runs) < ENOUGH_SECONDS:
            spent, mebibytes = under_time(words, row.status, is_quiet=False)
            runs.append((spent.cpu_s, mebibytes))
        return min(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="?", type=Path, default=DEFAULT_COMMAND)
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the rows' titles")
    options = parser.parse_args()
    os.environ["WARPSIFT"] = str(options.command.absolute())
    print_header(["What grows", "Size", "s", "Ten times, s", "MiB", "Ten times, MiB"])
    for row in (row for row in TABLE if re.search(options.only, row.title)):
        if missing := [need for need in row.needs.split() if not is_present(need)]:
            print(f"skipped for want of {missing[0]}: {row.title}", file=sys.stderr)
            continue
        costs = [cost(row, size) for size in sorted({row.size, 10 * row.size})]
        blank = [""] * (2 - len(costs))
        times = [f"{seconds:.3f}" for seconds, _ in costs] + blank
        peaks = [f"{mebibytes:,.0f}" for _, mebibytes in costs] + blank
        print_row([row.title, f"{row.size:,}" if row.size else "", *times, *peaks])


if __name__ == "__main__":
    main()

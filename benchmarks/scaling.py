#!/usr/bin/env python3
"""Times long checks on 1, 2 and all of this machine's cores, which must print the same report.

CTAs, sampled and exhaustive schedules, mutants and cases each have their rows.
"""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from inputs import tickets
from workloads import CORES, DEFAULT_COMMAND, HERE, JOBS, print_header, print_row

RUNS = 3


def enlarged(scratch: Path, workload: str, times: int) -> str:
    """A launch file with so many times the CTAs, and the elements in each buffer."""
    folder = HERE / workload
    text = (folder / "launch.toml").read_text().partition("[expect")[0]
    text = text.replace('"kernel.ptx"', f"'{folder / 'kernel.ptx'}'")
    text = re.sub(r"(len = |grid = \[)(\d+)", lambda at: f"{at[1]}{int(at[2]) * times}", text)
    file = scratch / f"{folder.name}.toml"
    file.write_text(text)
    return str(file)


def timed(words: list[str], jobs: int) -> tuple[float, bytes]:
    """Confined to as many cores as there are jobs."""
    os.sched_setaffinity(0, CORES[:jobs])
    started = time.perf_counter()
    run = subprocess.run([*words, "--jobs", str(jobs)], capture_output=True, check=False)
    seconds = time.perf_counter() - started
    os.sched_setaffinity(0, CORES)
    if run.returncode > 1:
        raise SystemExit(f"{' '.join(words)}:\n{run.stderr.decode()}")
    return seconds, run.stdout


def compare(title: str, words: list[str]) -> None:
    rounds = [[timed(words, jobs) for jobs in JOBS] for _ in range(RUNS)]
    if len({report for runs in rounds for _, report in runs}) != 1:
        raise SystemExit(f"{title}: the reports differ")
    walls = [statistics.median(wall for wall, _ in runs) for runs in zip(*rounds, strict=True)]
    speed_ups = [f"{walls[0] / wall:.2f}" for wall in walls[1:]]
    print_row([title, *(f"{1000 * wall:,.0f}" for wall in walls), *speed_ups])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warpsift", nargs="?", default=str(DEFAULT_COMMAND))
    command = parser.parse_args().warpsift
    times = [f"{jobs} of the cores, ms" for jobs in JOBS]
    print_header(["Work", *times, *(f"Speed-up on {jobs}" for jobs in JOBS[1:])])
    with tempfile.TemporaryDirectory() as name:
        grids = {"cuda/bitonic-1m": 32, "cuda/reduce-16m": 24, "cuda/scan-4m": 32}
        for workload, factor in {**grids, "varied/divergent": 3, "varied/radix-sort": 3}.items():
            file = enlarged(Path(name), workload, factor)
            compare(f"CTAs: {Path(workload).name} x {factor}", [command, "check", file])
        with contextlib.chdir(name):
            draws = str(Path(tickets(9)).absolute())
        compare("all 48,620 orders of 18 tickets", [command, "check", draws, "--exhaustive"])
    lock = str(HERE / "protocols" / "scenarios" / "ticket-lock.sift")
    schedules = ["check", lock, "--case", "n=4", "--schedules", "50000"]
    compare("50,000 schedules of a ticket lock", [command, *schedules])
    scan = str(HERE / "opencl" / "scan" / "launch.toml")
    compare("mutants of a scan", [command, "fuzz", scan])
    compare("cases of the library", [command, "test"])


if __name__ == "__main__":
    main()

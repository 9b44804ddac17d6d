#!/usr/bin/env python3
"""Times warpsift's whole process beside the kernel alone under compute-sanitizer's racecheck.

warpsift runs on 1, 2 and all of this machine's cores, and is compared on 2. It must prove each
workload clean, and compute the same bytes on any number of cores. Those must have the digest in
the workload's `out.sha256`, as must the GPU's. A workload with no digest uses approximate
instructions, and must come within a tolerance of the GPU. With --no-gpu, only warpsift runs.
"""

import argparse
import hashlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from workloads import (
    CORES,
    DEFAULT_COMMAND,
    HERE,
    JOBS,
    Array,
    Checker,
    Workload,
    print_header,
    print_row,
    workloads_in,
)

TOLERANCE = 0.005


def run_racecheck(workload: Workload) -> tuple[float, Array]:
    """The kernel's seconds, and the final `out`."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out.npy"
        sanitizer = ["compute-sanitizer", "--tool", "racecheck"]
        host = [sys.executable, str(HERE / "gpu_host.py"), str(workload.folder), str(out)]
        text = subprocess.check_output([*sanitizer, *host], text=True)
        seconds = re.search(r"kernel seconds: (\S+)", text)
        if seconds is None:
            raise SystemExit(f"{workload.name} under racecheck:\n{text[:2000]}")
        if "0 hazards displayed" not in text:
            print(f"racecheck reports a hazard in {workload.name}", file=sys.stderr)
        return float(seconds[1]), np.load(out)


def check_outputs(workload: Workload, ours: list[Array], theirs: Array | None) -> None:
    def digest(out: Array) -> str:
        return hashlib.sha256(out.tobytes()).hexdigest()

    digests = {digest(out) for out in ours}
    if (recorded := workload.folder / "out.sha256").exists():
        digests.add(recorded.read_text().split()[0])
        digests.update([] if theirs is None else [digest(theirs)])
    elif theirs is not None and not np.allclose(ours[0], theirs, TOLERANCE, TOLERANCE):
        raise SystemExit(f"{workload.name}: the output is far from the GPU's")
    if len(digests) != 1:
        raise SystemExit(f"{workload.name}: the outputs differ")


def wall_s(checker: Checker, workload: Workload, jobs: int) -> float:
    """Confined to as many cores as there are jobs."""
    os.sched_setaffinity(0, CORES[:jobs])
    cost = checker.cost(workload, jobs)
    os.sched_setaffinity(0, CORES)
    return cost.wall_s


def compare(workload: Workload, checker: Checker, has_gpu: bool) -> list[float]:
    """The speed-up on each number of cores but one, then the ratio to racecheck."""
    racecheck_s, theirs = run_racecheck(workload) if has_gpu else (0.0, None)
    check_outputs(workload, [checker.output(workload, jobs) for jobs in JOBS], theirs)
    walls = [wall_s(checker, workload, jobs) for jobs in JOBS]
    ratios = [walls[0] / wall for wall in walls[1:]]
    if has_gpu:
        ratios.append(racecheck_s / walls[1])
        walls.append(racecheck_s)
    times = [f"{1000 * wall:,.1f}" for wall in walls]
    print_row([workload.name, *times, *(f"{ratio:.2f}" for ratio in ratios)])
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=HERE / "cuda")
    parser.add_argument("--warpsift", type=Path, default=DEFAULT_COMMAND)
    parser.add_argument("--repeat", type=int, default=5, help="runs of warpsift for each median")
    parser.add_argument("--no-gpu", dest="has_gpu", action="store_false")
    parser.add_argument("--sampled", action="store_true", help="accept a sample of schedules")
    options = parser.parse_args()

    times = [f"{jobs} of the cores, ms" for jobs in JOBS] + ["racecheck, ms"] * options.has_gpu
    titles = [f"Speed-up on {jobs}" for jobs in JOBS[1:]] + [
        "racecheck / 2 cores"
    ] * options.has_gpu
    print_header(["Workload", *times, *titles])
    checker = Checker(options.warpsift, options.repeat, options.sampled)
    rows = [compare(each, checker, options.has_gpu) for each in workloads_in(options.folder)]
    means = [f"{statistics.geometric_mean(column):.2f}" for column in zip(*rows, strict=True)]
    print_row(["Geometric mean", *[""] * len(times), *means])


if __name__ == "__main__":
    main()

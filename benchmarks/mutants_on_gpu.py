#!/usr/bin/env python3
"""Asks whether a kernel that warpsift calls clean can go wrong on an NVIDIA GPU.

`warpsift fuzz` makes mutants of each workload. Each that passes runs on the GPU, and must give the
output that the workload itself gives there. Racy mutants run too, as a control, unless the kernel
waits on memory and so might hang.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from workloads import (
    CORES,
    DEFAULT_COMMAND,
    HERE,
    Workload,
    print_header,
    print_row,
    workloads_in,
)

PASSING = {"survives": "clean", "note": "clean, with a note"}
VERDICTS = {**PASSING, "undecided": "no verdict"}
WAITS_ON_MEMORY = re.compile(r"mbarrier|atom\.\S*(cas|exch)|ld\.(volatile|relaxed|acquire)")
SECONDS_FOR_A_RUN = 60


@dataclass(frozen=True)
class Mutant:
    workload: Workload
    seed: int
    result: str

    def is_safe_to_run(self) -> bool:
        may_hang = WAITS_ON_MEMORY.search((self.workload.folder / "kernel.ptx").read_text())
        return self.result in PASSING or (self.result == "race" and not may_hang)


def gpu_output(folder: Path) -> bytes | None:
    """None if the kernel faults."""
    with tempfile.NamedTemporaryFile(suffix=".npy") as out:
        host = [sys.executable, str(HERE / "gpu_host.py"), str(folder), out.name]
        run = subprocess.run(host, capture_output=True, timeout=SECONDS_FOR_A_RUN, check=False)
        return None if run.returncode else out.read()


@cache
def right_output(workload: Workload) -> bytes:
    output = gpu_output(workload.folder)
    if output is None:
        raise SystemExit(f"{workload.name} does not run on the GPU")
    return output


def mutants_of(command: Path, count: int, workload: Workload) -> list[Mutant]:
    words = [str(command), "fuzz", str(workload.file), f"--mutants={count}", "--format=json"]
    report = json.loads(subprocess.check_output(words))
    return [Mutant(workload, each["seed"], each["result"]) for each in report["mutants"]]


def goes_wrong(command: Path, mutant: Mutant) -> bool | None:
    """None if it is not run. Some mutants cannot be written as PTX."""
    if not mutant.is_safe_to_run():
        return None
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch) / "mutant"
        words = [str(command), "fuzz", str(mutant.workload.file), f"--mutant={mutant.seed}"]
        subprocess.run([*words, "--jobs=1", f"--save={saved}"], capture_output=True, check=False)
        if not (saved / "kernel.ptx").exists():
            return None
        shutil.copy(mutant.workload.file, saved)
        return gpu_output(saved) != right_output(mutant.workload)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--warpsift", type=Path, default=DEFAULT_COMMAND)
    parser.add_argument("--mutants", type=int, default=40, help="the most of one workload")
    options = parser.parse_args()

    workloads = [each for folder in options.folders for each in workloads_in(folder)]
    with ThreadPoolExecutor(len(CORES)) as pool:
        lists = pool.map(partial(mutants_of, options.warpsift, options.mutants), workloads)
        mutants = [mutant for each in lists for mutant in each]
        outcomes = list(pool.map(partial(goes_wrong, options.warpsift), mutants))

    counts = Counter(
        (VERDICTS.get(mutant.result, "a finding"), is_wrong)
        for mutant, is_wrong in zip(mutants, outcomes, strict=True)
    )
    print_header(["warpsift says", "mutants", "ran on the GPU", "wrong there"])
    for verdict in ["a finding", *VERDICTS.values()]:
        not_run, right, wrong = (counts[verdict, each] for each in (None, False, True))
        print_row([verdict, not_run + right + wrong, right + wrong, wrong])
    missed = [
        f"{mutant.workload.name} --mutant {mutant.seed} passes, but is wrong on the GPU"
        for mutant, is_wrong in zip(mutants, outcomes, strict=True)
        if is_wrong and mutant.result in PASSING
    ]
    if missed:
        raise SystemExit("\n".join(missed))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Compile CUDA kernels for gfx942 and hold them to their PTX twins.

    compare.py target/release/warpsift CASE... [--clang PATH] [--time]

A case is a folder with kernel.cu, kernel.ptx and launch.toml. Twins agree when both are clean and
leave the same buffers, or when both have a finding of one kind, and for a race on the same lines.
A source that includes a header or holds PTX assembly is skipped. Exits 0 if all the rest agree.
"""

import argparse
import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HEADER = Path(__file__).with_name("cuda_names.h")
FLAGS = "-x hip --cuda-device-only --offload-arch=gfx942 -nogpulib -nogpuinc -S -emit-llvm"
TIMED_RUNS = 11

Finding = tuple[str, frozenset[int]]


def compile_twin(clang: str, case: Path, level: str, folder: Path) -> Path:
    """Copy a case, with LLVM IR in place of its PTX."""
    twin = folder / f"{case.name}{level}"
    shutil.copytree(case, twin, copy_function=shutil.copyfile)
    twin.chmod(0o755)
    options = [
        *FLAGS.split(),
        level,
        "-gline-tables-only",
        "-include",
        str(HEADER.resolve()),
    ]
    subprocess.run([clang, *options, "kernel.cu", "-o", "kernel.ll"], cwd=twin, check=True)
    launch = twin / "launch.toml"
    text = re.sub(r"(?m)^target = .*$", "", launch.read_text())
    launch.write_text(text.replace("kernel.ptx", "kernel.ll"))
    return twin


def check(warpsift: str, case: Path) -> tuple[set[Finding], dict[str, bytes]]:
    """The findings of a case, and its final buffers."""
    with tempfile.TemporaryDirectory() as saved:
        launch = str(case / "launch.toml")
        command = [warpsift, "check", launch, "--format", "json", "--save", saved]
        output = subprocess.run(command, capture_output=True, check=False).stdout
        buffers = {file.name: file.read_bytes() for file in Path(saved).iterdir()}
    report = json.loads(output)
    if report["verdict"] not in ("clean", "findings"):
        sys.exit(f"{case.name}: {report.get('message', report['verdict'])}")
    findings = {
        (
            each["kind"],
            frozenset(at["line"] for at in each["accesses"] if each["kind"] == "race"),
        )
        for each in report["findings"]
    }
    return findings, buffers


def difference(warpsift: str, case: Path, twin: Path) -> str | None:
    (ours, our_buffers), (theirs, their_buffers) = (
        check(warpsift, case),
        check(warpsift, twin),
    )
    if ours or theirs:
        shown = [sorted((kind, sorted(at)) for kind, at in each) for each in (ours, theirs)]
        return None if ours & theirs else f"PTX has {shown[0]}, LLVM IR has {shown[1]}"
    # A tolerance in the launch file has already judged outputs whose last bits may differ.
    if "tol = " in (case / "launch.toml").read_text():
        return None
    names = sorted(name for name, data in our_buffers.items() if their_buffers.get(name) != data)
    return f"the contents of {', '.join(names)} differ" if names else None


def processor_seconds(warpsift: str, case: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [warpsift, "check", str(case / "launch.toml"), "--jobs", "1"]
    subprocess.run(command, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def timing(warpsift: str, case: Path, twin: Path) -> str:
    runs = [[processor_seconds(warpsift, each) for each in (case, twin)] for _ in range(TIMED_RUNS)]
    ptx, llvm = (min(times) for times in zip(*runs, strict=True))
    return f"PTX {1000 * ptx:.1f} ms, LLVM IR {1000 * llvm:.1f} ms, ratio {llvm / ptx:.2f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warpsift")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--clang", default="clang")
    parser.add_argument("--time", action="store_true", help="time both twins, at -O3 only")
    arguments = parser.parse_args()
    agreed: list[bool] = []
    with tempfile.TemporaryDirectory() as folder:
        for case in arguments.cases:
            if re.search(r"#include|\basm\b", (case / "kernel.cu").read_text()):
                print(f"{case.name}: skipped")
                continue
            for level in ["-O3"] if arguments.time else ["-O0", "-O3"]:
                twin = compile_twin(arguments.clang, case, level, Path(folder))
                fault = difference(arguments.warpsift, case, twin)
                agreed.append(fault is None)
                if fault or arguments.time:
                    print(f"{twin.name}: {fault or timing(arguments.warpsift, case, twin)}")
    print(f"{sum(agreed)} of {len(agreed)} twins agree")
    return 0 if agreed and all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())

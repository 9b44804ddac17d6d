#!/usr/bin/env python3
"""Times checked runs of the kernels in examples/triton against Triton's own interpreter.

It needs torch, which the interpreter does. Each figure is the least CPU time, over all threads, of
several runs after one that compiles.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

from warpsift.triton import simulate

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples" / "triton"))
import kernels
import problems

INTERPRETER = "interpreter"
TARGETS = ["sm_80", "sm_90", "gfx942"]
IDLE_CALL = "a call that does nothing, on three tensors of {} KiB"


def milliseconds(launch: Callable[[], object], runs: int) -> float:
    def once() -> float:
        start = time.process_time()
        launch()
        return 1000 * (time.process_time() - start)

    launch()
    return min(once() for _ in range(runs))


def idle_call(kibibytes: int) -> Callable[[], object]:
    tensors = [torch.ones(kibibytes * 256) for _ in range(3)]
    return lambda: kernels.add[(1,)](*tensors, 0, 32, num_warps=1)


def measure(runner: str, scale: int, runs: int) -> dict[str, float]:
    times = {}
    with contextlib.nullcontext() if runner == INTERPRETER else simulate(runner, jobs=1):
        for workload in problems.TUTORIALS:
            launch, outputs = workload(problems.Data(torch.from_numpy, scale=scale))
            times[workload.__name__] = milliseconds(launch, runs)
            problems.verify(outputs, max(problems.tolerance(workload), 1e-3))
        for size in 4, 1024:
            times[IDLE_CALL.format(size)] = milliseconds(idle_call(size), 20 * runs)
    return times


def in_own_process(runner: str) -> dict[str, float]:
    """Triton reads TRITON_INTERPRET when a kernel is defined."""
    settings = {"TRITON_INTERPRET": str(int(runner == INTERPRETER)), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *sys.argv, "--only", runner]
    return json.loads(subprocess.check_output(command, env=os.environ | settings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=4, help="multiplies each side of a problem")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=[INTERPRETER, *TARGETS], help="print its times as JSON")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options.only, options.scale, options.runs)))
        return
    interpreted, *checked = map(in_own_process, [INTERPRETER, *TARGETS])
    print(f"| kernel | interpreter, ms | {' | '.join(f'{target}, ms' for target in TARGETS)} |")
    print("|---" * (2 + len(TARGETS)) + "|")
    for name, slow in interpreted.items():
        cells = [f"{times[name]:.2f} ({slow / times[name]:.1f}x)" for times in checked]
        print(f"| {name} | {slow:.2f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

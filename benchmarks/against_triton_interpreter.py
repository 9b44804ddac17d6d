#!/usr/bin/env python3
"""Times checked runs of the kernels in examples/triton against Triton's own interpreter.

It needs torch, which the interpreter does. Each figure is the least CPU time, over all threads, of
several runs. A run is the second launch of a simulation: its code has been read, its schedules are
searched, and it is not yet taken for a repeat.
"""

import argparse
import contextlib
import itertools
import json
import os
import subprocess
import sys
import time
import timeit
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
BATCH = 20


def milliseconds(runner: str, launch: Callable[[], object], runs: int) -> float:
    def once() -> float:
        with contextlib.nullcontext() if runner == INTERPRETER else simulate(runner, jobs=1):
            launch()
            start = time.process_time()
            launch()
            return 1000 * (time.process_time() - start)

    return min(once() for _ in range(runs))


def idle_calls(kibibytes: int, device: str = "cpu") -> Callable[[], None]:
    """Each has other arguments, so that none is a repeat."""
    tensors = [torch.ones(kibibytes * 256, device=device) for _ in range(3)]
    lengths = itertools.count(0, -16)

    def batch() -> None:
        for _ in range(BATCH):
            kernels.add[(1,)](*tensors, next(lengths), 32, num_warps=1)
        if device == "cuda":
            torch.cuda.synchronize()

    return batch


def measure(runner: str, scale: int, runs: int) -> dict[str, float]:
    times = {}
    for workload in problems.TUTORIALS:
        launch, outputs = workload(problems.Data(torch.from_numpy, scale=scale))
        times[workload.__name__] = milliseconds(runner, launch, runs)
        problems.verify(outputs, max(problems.tolerance(workload), 1e-3))
    for size in 4, 1024:
        times[IDLE_CALL.format(size)] = milliseconds(runner, idle_calls(size), 10 * runs) / BATCH
    return times


def time_on_device() -> None:
    """Under `warpsift run`, where another process does the work, so this is wall time."""
    for size in 4, 512 << 10:
        least = min(timeit.repeat(idle_calls(size, "cuda"), number=1, repeat=50))
        print(f"On the device, {IDLE_CALL.format(size)}: {1000 * least / BATCH:.2f} ms")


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
    parser.add_argument("--device", action="store_true", help="time launches under `warpsift run`")
    options = parser.parse_args()
    if options.device:
        time_on_device()
        return
    if options.only:
        print(json.dumps(measure(options.only, options.scale, options.runs)))
        return
    interpreted, *checked = map(in_own_process, [INTERPRETER, *TARGETS])
    print(f"| kernel | interpreter, ms | {' | '.join(f'{target}, ms' for target in TARGETS)} |")
    print("|---" * (2 + len(TARGETS)) + "|")
    for name, slow in interpreted.items():
        cells = [f"{times[name]:.2f} ({slow / times[name]:.1f}x)" for times in checked]
        print(f"| {name} | {slow:.2f} | {' | '.join(cells)} |", flush=True)
    command = [sys.executable, "-m", "warpsift", "run", sys.argv[0], "--", "--device"]
    subprocess.run(command, check=True)


if __name__ == "__main__":
    main()

"""rows.py DOOR LAUNCHES ROWS: sums the rows of new arrays, through one of Python's front doors."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

COLUMNS = 256


def with_triton(launches: int, rows: int, device: str = "cuda") -> None:
    import torch
    from kernel import sum_rows

    for _ in range(launches):
        values, sums = torch.ones(rows, COLUMNS, device=device), torch.empty(rows, device=device)
        sum_rows[(rows,)](values, sums, COLUMNS=COLUMNS)
        assert sums.min().item() == COLUMNS


def with_simulate(launches: int, rows: int) -> None:
    import warpsift

    with warpsift.triton.simulate():
        with_triton(launches, rows, "cpu")


def with_check(launches: int, rows: int) -> None:
    import warpsift

    ptx = Path(__file__).parents[1] / "opencl" / "reduce" / "kernel.ptx"
    for _ in range(launches):
        values, sums = np.ones((rows, COLUMNS), np.float32), np.zeros(rows, np.float32)
        report = warpsift.check(ptx, values, sums, grid=rows, block=COLUMNS, jobs=1)
        assert not report.findings and sums.min() == COLUMNS


if __name__ == "__main__":
    door, launches, rows = sys.argv[1:]
    doors: dict[str, Callable[[int, int], None]]
    doors = {"run": with_triton, "simulate": with_simulate, "check": with_check}
    doors[door](int(launches), int(rows))

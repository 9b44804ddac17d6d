#!/usr/bin/env python3
"""Counts the corpus's races that `barriers --fix` repairs, and holds the repairs to two checks.

A repair of PTX must assemble with `ptxas`. Where the corpus has a correct kernel with the same
launches and an expected output, the repair must give that output in the simulator.
"""

import argparse
import csv
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from workloads import Workload, print_header, print_row


def succeeds(*words: str | Path) -> bool:
    return subprocess.run(words, capture_output=True, check=False).returncode == 0


def correct_twin(case: Path) -> Path | None:
    """The corpus names a faulty kernel `NAME-FAULT`, and its original `NAME-ok`."""
    twin = case.with_name(f"{case.name.partition('-')[0]}-ok")
    table = Workload(twin).table() if twin.exists() else {}
    return (
        twin if "expect" in table and table["launch"] == Workload(case).table()["launch"] else None
    )


def checks_of(command: Path, case: Path, scratch: Path) -> dict[str, bool]:
    fixed = scratch / Workload(case).table()["source"]
    is_repaired = succeeds(command, "barriers", case / "launch.toml", "--fix", "--output", fixed)
    checks = {"Racy kernels that are repaired": is_repaired}
    if is_repaired and (twin := correct_twin(case)):
        shutil.copytree(twin, scratch / "twin", copy_function=shutil.copyfile)
        shutil.copyfile(fixed, scratch / "twin" / fixed.name)
        is_right = succeeds(command, "check", scratch / "twin" / "launch.toml")
        checks["Repairs that give the correct kernel's output in the simulator"] = is_right
    if is_repaired and (target := re.search(r"^\.target (\w+)", fixed.read_text(), re.MULTILINE)):
        assembles = succeeds("ptxas", f"-arch={target[1]}", fixed, "-o", scratch / "cubin")
        checks["Repaired PTX files that `ptxas` assembles"] = assembles
    return checks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warpsift", type=Path)
    parser.add_argument("index", nargs="+", type=Path, help="each index.tsv of the corpus")
    options = parser.parse_args()
    results = defaultdict[str, dict[str, bool]](dict)
    for index in options.index:
        rows = csv.DictReader(index.read_text().splitlines(), dialect="excel-tab")
        for name in (row["case"] for row in rows if row.get("verdict", "").startswith("race")):
            with tempfile.TemporaryDirectory() as scratch:
                checks = checks_of(options.warpsift, index.parent / name, Path(scratch))
            for title, holds in checks.items():
                results[title][name] = holds
    print_header(["result", "count", "the others"])
    for title, cases in results.items():
        others = ", ".join(name for name, holds in cases.items() if not holds)
        print_row([title, f"{sum(cases.values())} of {len(cases)}", others])


if __name__ == "__main__":
    main()

"""Count the corpus's races whose witness shows a changed output.

Exits 1 if a race that gave a wrong output on a GPU has no such witness.
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path


def changes_an_output(program: str, case: Path) -> bool:
    command = [program, "check", str(case / "launch.toml"), "--format", "json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    return any((finding["witness"] or {}).get("output") for finding in report["findings"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warpsift")
    parser.add_argument("index", nargs="+", type=Path, help="each index.tsv of the corpus")
    arguments = parser.parse_args()
    program = arguments.warpsift
    groups: dict[tuple[str, bool], dict[str, bool]] = {}
    for index in arguments.index:
        with index.open(newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        for row in rows:
            if row.get("verdict") == "race":
                wrong_runs = row["gpu_wrong_runs"].split("/")[0]
                key = (row["tier"], wrong_runs.isdigit() and int(wrong_runs) > 0)
                shown = changes_an_output(program, index.parent / row["case"])
                groups.setdefault(key, {})[row["case"]] = shown
    for (tier, was_wrong), cases in sorted(groups.items()):
        which = "wrong on a GPU" if was_wrong else "others"
        missed = ", ".join(case for case, shown in cases.items() if not shown)
        print(f"{tier}, {which}: {sum(cases.values())} of {len(cases)}", missed, sep="\t")
    return int(any(not all(cases.values()) for key, cases in groups.items() if key[1]))


if __name__ == "__main__":
    sys.exit(main())

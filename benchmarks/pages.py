"""Measures what `check --html` adds: the size of each page, and the CPU time beyond the check."""

import argparse
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    status = subprocess.run(command, capture_output=True, check=False).returncode
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if status not in (0, 1):
        raise SystemExit(f"{' '.join(command)} exited with {status}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warpsift")
    parser.add_argument("inputs", nargs="+")
    arguments = parser.parse_args()
    sizes, seconds = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        for name in arguments.inputs:
            check = [arguments.warpsift, "check", name, "--jobs", "1"]
            seconds[name] = cpu_seconds([*check, "--html", str(page)]) - cpu_seconds(check)
            sizes[name] = page.stat().st_size / 1000
    print(f"{len(sizes)} inputs")
    for unit, figures in (("kB", sizes), ("s", seconds)):
        most, name = max((figure, name) for name, figure in figures.items())
        print(
            f"median {statistics.median(figures.values()):.3f} {unit}, most {most:.3f} {unit}: {name}"
        )


if __name__ == "__main__":
    main()

"""Holds the outcomes that a GPU shows under stress to those that warpsift allows.

stress.py generate DIR     write each test as DIR/NAME.litmus, and all as DIR/tests.inc
stress.py judge DIR SEEN   check what stress.cu printed, and print the manual's table
"""

import argparse
import itertools
import json
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

# Each shape's threads, and its outcome that sequential consistency forbids. `x=1` is a store and
# `x` a load. An outcome has each load's value in turn; with no loads, the final x and y.
SHAPES: dict[str, tuple[list[str], tuple[int, ...]]] = {
    "MP": (["x=1 y=1", "y x"], (1, 0)),
    "SB": (["x=1 y", "y=1 x"], (0, 0)),
    "LB": (["x y=1", "y x=1"], (1, 1)),
    "CoRR": (["x=1", "x x"], (1, 0)),
    "2+2W": (["x=1 y=2", "y=1 x=2"], (1, 1)),
    "WRC": (["x=1", "x y=1", "y x"], (1, 1, 0)),
    "ISA2": (["x=1 y=1", "y z=1", "z x"], (1, 1, 0)),
    "IRIW": (["x=1", "y=1", "x y", "y x"], (1, 0, 1, 0)),
}

# The qualifiers of loads and of stores, and the fence between a thread's accesses.
STYLES: dict[str, tuple[str, str, str]] = {
    "weak": ("weak", "weak", ""),
    "relaxed.gpu": ("relaxed.gpu", "relaxed.gpu", ""),
    "rel/acq.cta": ("acquire.cta", "release.cta", ""),
    "rel/acq.gpu": ("acquire.gpu", "release.gpu", ""),
    "fence.sc.cta": ("relaxed.gpu", "relaxed.gpu", "fence.sc.cta"),
    "fence.sc.gpu": ("relaxed.gpu", "relaxed.gpu", "fence.sc.gpu"),
}

VALUE_BITS = 2


@dataclass(frozen=True)
class Test:
    shape: str
    style: str
    one_cta: bool

    @property
    def name(self) -> str:
        placement = "one-cta" if self.one_cta else "apart"
        return f"{self.shape}_{self.style.replace('/', '-')}_{placement}"

    def threads(self, load: str, store: str) -> list[list[str]]:
        """Each thread's instructions, in the given formats. Loads are numbered across threads."""
        load_order, store_order, fence = STYLES[self.style]
        numbers = itertools.count()

        def spell(access: str) -> str:
            location, _, value = access.partition("=")
            if value:
                return store.format(order=store_order, location=location, value=value)
            return load.format(order=load_order, location=location, number=next(numbers))

        accesses = [[spell(it) for it in thread.split()] for thread in SHAPES[self.shape][0]]
        return [[it for it in (own[0], fence * len(own[1:]), *own[1:]) if it] for own in accesses]

    def observed(self) -> list[str]:
        threads = enumerate(SHAPES[self.shape][0])
        owners = [index for index, thread in threads for it in thread.split() if "=" not in it]
        return [f"{owner}:r{number}" for number, owner in enumerate(owners)] or ["x", "y"]

    def litmus(self) -> str:
        threads = self.threads("ld.{order} r{number}, {location}", "st.{order} {location}, {value}")
        heading = [f"P{it}@cta {0 if self.one_cta else it},gpu 0" for it in range(len(threads))]
        rows = [heading, *itertools.zip_longest(*threads, fillvalue="")]
        table = "".join(" | ".join(row) + " ;\n" for row in rows)
        values = zip(self.observed(), SHAPES[self.shape][1], strict=True)
        claim = " /\\ ".join(f"{name} == {value}" for name, value in values)
        return f"PTX {self.name}\n{{}}\n{table}exists ({claim})\n"

    def cuda(self, index: int) -> str:
        threads = self.threads(
            "ld.{order}.global.u32 %{number}, [%{location}]",
            "st.{order}.global.u32 [%{location}], {value}",
        )
        operands = ", ".join(f'"+r"(r{it})' for it in range(4)) + ' : "l"(x), "l"(y), "l"(z)'
        cases = ""
        for role, instructions in enumerate(threads):
            code = (
                "; ".join(instructions).replace("%x", "%4").replace("%y", "%5").replace("%z", "%6")
            )
            cases += f'    if (role == {role}) asm volatile("{code};" : {operands} : "memory");\n'
        packed = " | ".join(f"r{it} << {VALUE_BITS * it}" for it in range(4))
        finals = f"*x | *y << {VALUE_BITS}" if self.observed() == ["x", "y"] else "0"
        return f"""struct Test{index} {{
  static constexpr const char *name = "{self.name}";
  static constexpr unsigned threads = {len(threads)}, one_cta = {int(self.one_cta)};
  __device__ static unsigned finals(unsigned *x, unsigned *y) {{ return {finals}; }}
  __device__ static unsigned play(unsigned role, unsigned *x, unsigned *y, unsigned *z) {{
    unsigned r0 = 0, r1 = 0, r2 = 0, r3 = 0;
{cases}    return {packed};
  }}
}};
"""


TESTS = [
    Test(shape, style, one_cta)
    for shape, one_cta, style in itertools.product(SHAPES, (False, True), STYLES)
]


def generate(folder: Path) -> None:
    folder.mkdir(parents=True)
    for test in TESTS:
        (folder / f"{test.name}.litmus").write_text(test.litmus())
    each = " ".join(f"DO(Test{index})" for index in range(len(TESTS)))
    structs = "".join(test.cuda(index) for index, test in enumerate(TESTS))
    (folder / "tests.inc").write_text(f"{structs}#define EACH_TEST(DO) {each}\n")


def allowed_outcomes(warpsift: str, folder: Path, test: Test) -> set[tuple[int, ...]]:
    file = folder / f"{test.name}.litmus"
    command = [warpsift, "litmus", "--model", "ptx", "--format", "json", str(file)]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return {tuple(state[name] for name in test.observed()) for state in report["outcomes"]}


def judge(warpsift: str, folder: Path, printed: Path) -> bool:
    """Prints the table, and says whether all that was seen is allowed."""
    counts: dict[str, dict[int, int]] = defaultdict(dict)
    for line in printed.read_text().splitlines():
        name, packed, count = line.split("\t")
        counts[name][int(packed)] = int(count)
    rows: dict[str, list[str]] = defaultdict(list)
    totals: Counter[str] = Counter()
    for test in TESTS:
        shifts = [VALUE_BITS * it for it in range(len(test.observed()))]
        seen = {
            tuple((packed >> shift) % 2**VALUE_BITS for shift in shifts): count
            for packed, count in counts[test.name].items()
        }
        allowed = allowed_outcomes(warpsift, folder, test)
        for outcome in sorted(seen.keys() - allowed):
            print(f"{test.name}: {outcome} was seen and is forbidden", file=sys.stderr)
            totals["forbidden"] += 1
        totals.update(runs=sum(seen.values()), seen=len(seen), allowed=len(allowed), unrun=not seen)
        weak = SHAPES[test.shape][1]
        cell = f"{seen.get(weak, 0):,}" if weak in allowed or weak in seen else "–"
        rows[f"{test.shape} | {'one' if test.one_cta else 'each its own'}"].append(cell)
    print(f"| shape | CTAs | {' | '.join(STYLES)} |\n|---|---|{'--:|' * len(STYLES)}")
    print("".join(f"| {heading} | {' | '.join(cells)} |\n" for heading, cells in rows.items()))
    print(
        f"{len(TESTS) - totals['unrun']} of {len(TESTS)} tests, {totals['runs']:,} runs: "
        f"{totals['seen']} outcomes seen, {totals['forbidden']} of them forbidden; "
        f"{totals['allowed']} are allowed."
    )
    return totals["forbidden"] + totals["unrun"] == 0


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("generate").add_argument("folder", type=Path)
    judging = commands.add_parser("judge")
    judging.add_argument("folder", type=Path)
    judging.add_argument("seen", type=Path)
    judging.add_argument("--warpsift", default="warpsift")
    arguments = parser.parse_args()
    if arguments.command == "generate":
        generate(arguments.folder)
    elif not judge(arguments.warpsift, arguments.folder, arguments.seen):
        sys.exit(1)


if __name__ == "__main__":
    main()

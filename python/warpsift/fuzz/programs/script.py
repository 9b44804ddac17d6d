"""Writes `kernel.py`: the kernel, and line by line beside it the same work in NumPy."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from string import Template
from textwrap import indent
from types import SimpleNamespace

from .recipe import KINDS, SETTINGS, Recipe, Step, with_defaults

#: What the kernel's functions take is known only at the end.
PARAMETERS, PLAIN_PARAMETERS = "<parameters>", "<plain parameters>"
#: How far a tile moves in its input with each trip, and how far it can get.
STRIDE, MARGIN = 16, 192
#: How the names of the arrays begin that only a scalar atomic writes. No tile's values reach them.
COUNTER = "counter"

_TEXT = Template('''\
"""Compares a kernel with NumPy on $target. Usage: kernel.py [PROGRAMS [RUNS]]"""

import sys

import numpy as np
import triton
$imports

PROGRAMS = $programs
$helpers

@$jit(do_not_specialize=$numbers)
def kernel($parameters):
$kernel

def launch(programs, $arrays):
    return kernel[(programs,)]($arguments)


def reference(programs, $arrays):
$constants    for pid in range(programs):
$reference

def arrays(programs):
    random = np.random.default_rng(0)
    return {
$contents    }


def main(programs=128, runs=100):
    import torch

    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    given, expected = arrays(programs), arrays(programs)
    reference(programs, **expected)
    given = {name: torch.from_numpy(array).cuda() for name, array in given.items()}
    expected = {name: torch.from_numpy(array).cuda() for name, array in expected.items()}
    wrong = 0
    for _ in range(runs):
        got = {name: tensor.clone() for name, tensor in given.items()}
        launch(programs, **got)
        wrong += not all(torch.equal(got[name], expected[name]) for name in got)
    print(f"{wrong} of {runs} runs gave wrong values")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
''')


def window(array: str, row: object, column: object, shape: tuple[int, int]) -> str:
    """A tile of an array, in NumPy."""
    spans = [
        f"{at} : {at} + {size}" if str(at) != "0" else f":{size}"
        for at, size in zip((row, column), shape, strict=True)
    ]
    return f"{array}[{', '.join(spans)}]"


class Script:
    #: The decorator of a kernel, and the name of the language's module.
    jit: str
    module: str

    def __init__(self, recipe: Recipe) -> None:
        self.target = recipe.target
        self.settings = SimpleNamespace(**with_defaults(SETTINGS, recipe.settings))
        self.ctas = self.settings.ctas if self.settings.cluster else 1
        self.capability = int(found[1]) if (found := re.match(r"sm_(\d+)", self.target)) else 0
        self.options = {"num_warps": self.settings.warps, "num_ctas": self.ctas}
        self.programs = 1
        self.imports: set[str] = set()
        self.helpers: dict[str, str] = {}
        #: The kernel's parameters, each with what the host passes.
        self.parameters: dict[str, str] = {}
        self.numbers: dict[str, int] = {}
        self.contents: dict[str, str] = {}
        #: The counter and the most trips of each loop around this point.
        self.loops: list[tuple[str, int]] = []
        self.kernel_lines: list[str] = []
        self._reference_lines: list[str] = []
        self._openings: dict[str, tuple[str, str]] = {}
        self._scopes: list[set[str]] = [set()]
        self.kernel_depth = self._reference_depth = self._names = 0
        self.side = max(self.settings.m, self.settings.n, self.settings.k, 64) + MARGIN
        self.open_with("pid", f"pid = {self.module}.program_id(0)")

    def steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            kind = KINDS[step.kind]
            kind.write(self, *step.bodies, **with_defaults(kind.choices, step.knobs))

    def emit(self, kernel: str = "", reference: str = "") -> None:
        self.kernel_lines += indent(kernel, "    " * self.kernel_depth).splitlines()
        self._reference_lines += indent(reference, "    " * self._reference_depth).splitlines()

    def both(self, line: str) -> None:
        self.emit(line, line)

    def open_with(self, name: str, kernel: str, reference: str = "") -> None:
        """Defines a name at the kernel's start, once."""
        self._openings.setdefault(name, (kernel, reference))
        self._scopes[0].add(name)

    def has(self, name: str) -> bool:
        return any(name in scope for scope in self._scopes)

    def define(self, name: str) -> str:
        self._scopes[-1].add(name)
        return name

    @contextmanager
    def block(self, kernel: str, reference: str) -> Iterator[None]:
        self.emit(kernel, reference)
        lengths = len(self.kernel_lines), len(self._reference_lines)
        self.kernel_depth += 1
        self._reference_depth += 1
        self._scopes.append(set())
        yield
        self.emit(
            "pass" * (len(self.kernel_lines) == lengths[0]),
            "pass" * (len(self._reference_lines) == lengths[1]),
        )
        self._scopes.pop()
        self.kernel_depth -= 1
        self._reference_depth -= 1

    def fresh(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def number(self, stem: str, value: int) -> str:
        """A parameter whose value the compiler does not know."""
        name = self.fresh(stem)
        self.parameters[name], self.numbers[name] = str(value), value
        return name

    def array(self, name: str, contents: str) -> str:
        self.parameters[name], self.contents[name] = name, contents
        return name

    def input(self, name: str, dtype: str) -> str:
        size = (self.side, self.side)
        return self.array(name, f"random.integers(-2, 3, {size}).astype(np.{dtype})")

    def output(self, shape: tuple[int, int], dtype: str) -> tuple[str, str, int]:
        """A new array, the row at which this trip's slot starts, and the rows of each program."""
        slot = "pid"
        for counter, trips in self.loops:
            slot = f"({slot} * {trips} + {counter})"
        rows = shape[0] * math.prod(trips for _, trips in self.loops)
        contents = f"np.ones((programs * {rows}, {shape[1]}), np.{dtype})"
        return self.array(self.fresh("out"), contents), f"{slot} * {shape[0]}", rows

    def moving(self) -> str:
        """A coordinate that differs from trip to trip."""
        counters = " + ".join(counter for counter, _ in self.loops)
        if len(self.loops) > 1:
            return f"({counters}) * {STRIDE}"
        return f"{counters} * {STRIDE}" if counters else "0"

    def text(self) -> str:
        def body(side: int, lines: list[str], depth: int) -> str:
            openings = [pair[side] for pair in self._openings.values() if pair[side]]
            return indent("\n".join([*openings, *lines] or ["pass"]), "    " * depth) + "\n"

        options = [f"{name}={value}" for name, value in self.options.items()]
        text = _TEXT.substitute(
            target=self.target,
            imports="\n".join(sorted(self.imports, key=lambda line: (line[0] == "f", line))),
            programs=self.programs,
            helpers="".join(f"\n\n{helper}\n" for helper in self.helpers.values()),
            jit=self.jit,
            numbers=list(self.numbers),
            parameters=PARAMETERS,
            kernel=body(0, self.kernel_lines, 1),
            arrays=", ".join(self.contents),
            arguments=", ".join([*self.parameters.values(), *options]),
            constants="".join(f"    {name} = {value}\n" for name, value in self.numbers.items()),
            reference=body(1, self._reference_lines, 2),
            contents="".join(f'        "{name}": {it},\n' for name, it in self.contents.items()),
        )
        text = text.replace("(do_not_specialize=[])", "")
        # Only the kernel and its partitions can take a descriptor.
        plain = [name for name, value in self.parameters.items() if "Descriptor" not in value]
        text = text.replace(PLAIN_PARAMETERS, ", ".join(plain))
        return text.replace(PARAMETERS, ", ".join(self.parameters))

"""What a program is made from: steps, each with a choice for each of its knobs.

Any step can be taken out and any knob reset, and what is left is still a correct program.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

Knobs = Mapping[str, Any]
Choices = Mapping[str, tuple[Any, ...]]

SWITCH = (False, True)


class Incidental(tuple[Any, ...]):
    """The choices of a knob, such as a size, that is no feature of a program."""


SETTINGS: Choices = {
    "cluster": SWITCH,
    "descriptors": ("host", "device", "local"),
    "ctas": Incidental((2, 4)),
    "split": Incidental(("rows", "columns", "none", "both")),
    "dtype": Incidental(("float16", "float32", "int8")),
    "warps": Incidental((4, 8, 2, 1)),
    "stages": Incidental((1, 2, 3, 4)),
    "m": Incidental((16, 32, 64, 128, 256)),
    "n": Incidental((16, 32, 64, 128, 256)),
    "k": Incidental((16, 32, 64, 128)),
}


class Unfit(Exception):
    """Some choices do not go together, or not on this target."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit


@dataclass(frozen=True)
class Kind:
    write: Callable[..., None]
    #: Each knob's plainest choice comes first.
    choices: Choices
    bodies: int


KINDS: dict[str, Kind] = {}


def kind(bodies: int = 0, **choices: tuple[Any, ...]) -> Callable[[Callable[..., None]], Any]:
    """Makes a function a kind of step. It gets the script, the step's bodies and its knobs."""

    def register(write: Callable[..., None]) -> Callable[..., None]:
        KINDS[write.__name__] = Kind(write, choices, bodies)
        return write

    return register


def feature(owner: str, knob: str, choice: object) -> str:
    """Such as `cluster`, `loop.flatten` or `load.via=descriptor`."""
    name = f"{owner}.{knob}" if owner else knob
    return name if choice is True else f"{name}={choice}"


def knob_features(owner: str, choices: Choices, knobs: Knobs) -> dict[str, str]:
    """The feature of each knob that has one."""
    return {
        knob: feature(owner, knob, choice)
        for knob, choice in knobs.items()
        if choice != choices[knob][0] and not isinstance(choices[knob], Incidental)
    }


def with_defaults(choices: Choices, knobs: Knobs) -> dict[str, Any]:
    return {knob: knobs.get(knob, options[0]) for knob, options in choices.items()}


@dataclass(frozen=True)
class Step:
    kind: str
    knobs: Knobs = field(default_factory=dict)
    bodies: tuple[tuple["Step", ...], ...] = ()

    def walk(self) -> Iterator["Step"]:
        yield self
        for body in self.bodies:
            for step in body:
                yield from step.walk()


@dataclass(frozen=True)
class Recipe:
    language: str
    target: str
    settings: Knobs
    steps: tuple[Step, ...]

    def walk(self) -> Iterator[Step]:
        return (inner for step in self.steps for inner in step.walk())

    def features(self) -> frozenset[str]:
        found = set(knob_features("", SETTINGS, self.settings).values())
        for step in self.walk():
            found.add(step.kind)
            found.update(knob_features(step.kind, KINDS[step.kind].choices, step.knobs).values())
        return frozenset(found)

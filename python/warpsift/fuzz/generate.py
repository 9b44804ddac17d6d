"""Draws recipes. A theme aims at some passes, and each program has its own set of features on."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .programs import Recipe, Step, Unfit, source_of
from .programs.recipe import KINDS, SETTINGS, Choices, Incidental, feature

_TILE_STEPS = ("load", "store", "atomic", "elementwise", "copy", "shuffle", "reduce", "reduce")
_RARER_STEPS = ("dot", "chain", "histogram", "call")
_GLUON_STEPS = ("convert", "fold", "scan", "count", "stage", "put", "get", "subroutine")
_GLUON_ASYNC = ("async_load", "async_put", "tma_load", "tma_store", "park", "mma", "specialize")
#: How the names of the targets with clusters begin.
_CLUSTERS = ("sm_90", "sm_10")
#: The share of the features that a program has on. A plain one gets further into some passes.
_DENSITIES = (0.1, 0.2, 0.3, 0.45)
#: Hints that only some themes give.
_NO_HINTS = {"warp_specialize": False, "one_accumulator": False}


class Draw:
    """The choices of one program."""

    def __init__(self, dice: random.Random, target: str, weight: Callable[[str], float]) -> None:
        self.dice, self.target, self._weight = dice, target, weight
        self._density = dice.choice(_DENSITIES)
        self._switches: dict[str, bool] = {}
        self.language = "triton"
        self.settings: dict[str, Any] = {}
        #: What this theme's steps have, whatever is drawn.
        self.fixed: dict[str, dict[str, Any]] = {"loop": dict(_NO_HINTS)}

    def is_on(self, name: str) -> bool:
        if name not in self._switches:
            self._switches[name] = self.dice.random() < self._density * self._weight(name)
        return self._switches[name]

    def one_in(self, count: float) -> bool:
        return self.dice.random() * count < 1

    def pick(self, *options: Any) -> Any:
        return self.dice.choice(options)

    def knobs(self, owner: str, choices: Choices) -> dict[str, Any]:
        drawn = {}
        for knob, options in choices.items():
            if isinstance(options, Incidental):
                drawn[knob] = self.pick(*options)
            elif on := [it for it in options[1:] if self.is_on(feature(owner, knob, it))]:
                drawn[knob] = self.pick(*on) if self.one_in(1.6) else options[0]
        return drawn

    def set(self, **settings: Any) -> None:
        self.settings = self.settings or self.knobs("", SETTINGS) | {"cluster": False}
        self.settings |= settings

    def step(self, kind: str, *bodies: Sequence[Step], **knobs: Any) -> Step:
        """One that suits the settings and the target, if a few tries give one."""
        for _ in range(8):
            drawn = self.knobs(kind, KINDS[kind].choices) | self.fixed.get(kind, {}) | knobs
            step = Step(kind, drawn, tuple(map(tuple, bodies)))
            if self._fits(step):
                break
        return step

    def _fits(self, step: Step) -> bool:
        try:
            source_of(self.recipe((step,)))
        except Unfit:
            return False
        return True

    def some(self, kinds: Sequence[str], count: int, depth: int = 0) -> list[Step]:
        on = [kind for kind in kinds if self.is_on(kind)] or list(kinds)
        steps = []
        for kind in self.dice.choices(on, k=count):
            inside = [self.pick(0, 1, 1, 2) * (depth < 2) for _ in range(KINDS[kind].bodies)]
            step = self.step(kind, *(self.some(kinds, size, depth + 1) for size in inside))
            steps += [step] * self._fits(step)
        return steps

    def mixed(self, steps: Sequence[Step], others: Sequence[Step]) -> list[Step]:
        """The others go anywhere among the steps, and some of either into a branch."""
        steps = list(steps)
        for other in others:
            steps.insert(self.dice.randint(0, len(steps)), other)
        while steps and self.is_on("branch") and self.one_in(1.5):
            start = self.dice.randrange(len(steps))
            end = start + self.pick(1, 1, 2, 3)
            then = steps[start:end]
            kinds = [it for it in then if not it.bodies]
            again = [self.step(it.kind, **_tiles_of(it)) for it in kinds if self.one_in(2)]
            steps[start:end] = [self.step("branch", then, again)]
        return steps

    def recipe(self, steps: Sequence[Step]) -> Recipe:
        return Recipe(self.language, self.target, self.settings, tuple(steps))


def _tiles_of(step: Step) -> dict[str, Any]:
    return {knob: choice for knob, choice in step.knobs.items() if knob == "tile"}


def _outputs(draw: Draw, steps: Sequence[Step]) -> list[Step]:
    written = {it.knobs.get("tile") for step in steps for it in step.walk() if it.kind != "store"}
    return [draw.step("store", tile=tile) for tile in ("acc", "t") if tile in written]


def _around(draw: Draw, body: Sequence[Step], kinds: Sequence[str], **hints: Any) -> list[Step]:
    """A loop, with steps before and after it, and perhaps all of that in another loop."""
    is_nested = draw.one_in(3.5)
    is_outer = is_nested and draw.one_in(1.5)
    loop = draw.step("loop", body, **({} if is_outer else hints))
    steps = [*draw.some(kinds, draw.pick(0, 0, 0, 1)), loop, *draw.some(kinds, draw.pick(0, 0, 1))]
    steps += _outputs(draw, steps)
    if not is_nested:
        return steps
    fresh = [Step("elementwise", {"tile": "acc", "how": "zero"})] * draw.one_in(1.3)
    flatten = {"flatten": draw.one_in(2), "trips": draw.pick(2, 3)}
    return [draw.step("loop", [*fresh, *steps], **flatten, **(hints if is_outer else {}))]


def _second_use(draw: Draw) -> Step:
    """Of an operand or of the accumulator, which the pipeliner must then keep for longer."""
    tile = draw.pick("a", "b", "acc")
    kind, knobs = draw.pick(
        ("store", {"tile": tile}), ("reduce", {"source": tile}), ("dot", {"tile": "t"})
    )
    return draw.step(kind, **knobs)


def _matmul(draw: Draw, **hints: Any) -> list[Step]:
    kinds = (*_TILE_STEPS, "dot", "chain")
    loads = [draw.step("load", tile=tile, add=False) for tile in "ab" if not draw.one_in(10)]
    if draw.is_on("scaled_dot") and draw.one_in(4):
        draw.set(dtype="float16")
        core = [draw.step("scaled_dot", tile="acc")]
    else:
        core = [*loads, draw.step("dot", tile="acc")]
    if draw.is_on("chain") and draw.one_in(2):
        core.append(draw.step("chain", source="acc", tile="t"))
    if draw.one_in(7):
        core.append(core.pop(0))
    others = draw.some(kinds, draw.pick(0, 0, 1, 1, 2))
    if draw.one_in(2.5):
        others.append(_second_use(draw))
    start = [Step("load", {"tile": "acc"})] * draw.one_in(6)
    return [*start, *_around(draw, draw.mixed(core, others), kinds, **hints)]


def _plain_matmul(draw: Draw, kinds: Sequence[str], **hints: Any) -> list[Step]:
    loads = [draw.step("load", tile=tile, add=False) for tile in "ab"]
    others = draw.some(kinds, draw.pick(0, 0, 1, 1, 2))
    body = draw.mixed([*loads, draw.step("dot", tile="acc")], others)
    return _around(draw, body, kinds, **hints)


def _product_sizes(draw: Draw) -> None:
    m, dtype = draw.pick(32, 64, 64, 64, 128), draw.pick(*["float16"] * 6, "float32", "int8")
    n = min(m, 64) if draw.one_in(2) else draw.pick(16, 32)
    k = n if draw.one_in(2) else draw.pick(16, 32, 32, 64)
    draw.set(m=m, n=n, k=max(k, 32 * (dtype == "int8")), dtype=dtype)
    draw.set(warps=draw.pick(4, 4, 4, 8), stages=draw.pick(2, 3, 3, 4))


def scratch(draw: Draw) -> list[Step]:
    draw.set(m=draw.pick(16, 32, 64), n=draw.pick(16, 32), k=draw.pick(16, 32))
    kinds = (*_TILE_STEPS, *_RARER_STEPS, "atomic", "lock")
    first = Step("load", {"tile": draw.pick("acc", "t")})
    steps = draw.mixed(draw.some(kinds, draw.pick(2, 3, 4)), ())
    if draw.one_in(2):
        return [first, *_around(draw, steps, kinds)]
    return [first, *steps, *_outputs(draw, [first, *steps])]


def pipeline(draw: Draw) -> list[Step]:
    _product_sizes(draw)
    if draw.target.startswith(_CLUSTERS) and draw.one_in(3):
        draw.fixed["load"] = {"via": "descriptor"}
    draw.fixed["loop"].pop("one_accumulator")
    return _matmul(draw)


def specialization(draw: Draw) -> list[Step]:
    _product_sizes(draw)
    draw.set(m=draw.pick(128, 128, 64), n=draw.pick(16, 32, 32, 64), warps=4)
    if draw.target == "sm_90" or draw.one_in(1.5):
        draw.fixed |= {kind: {"via": "descriptor"} for kind in ("load", "chain")}
    if draw.target != "sm_90" or draw.one_in(5):
        return _matmul(draw, warp_specialize=True, form="range")
    # Hopper's pass crashes on most else, or leaves it alone.
    is_split = draw.settings["m"] == 128
    draw.set(dtype="float16", descriptors=draw.pick("device", "local" if is_split else "host"))
    draw.fixed["load"] |= {"halves": None, "widened": False, "padding": None}
    draw.fixed["store"] = {"halves": False, "atomic": False} if is_split else {}
    kinds = ("atomic", "atomic", "store", "elementwise", "dot", "reduce")
    return _plain_matmul(draw, kinds, warp_specialize=True, form="range")


def cluster(draw: Draw) -> list[Step]:
    draw.set(cluster=True, ctas=draw.pick(2, 2, 4))
    return draw.pick(scratch, scratch, pipeline)(draw)


def descriptors(draw: Draw) -> list[Step]:
    draw.set(m=draw.pick(16, 32, 64), n=32, k=32, stages=draw.pick(2, 3))
    draw.fixed["load"] = draw.fixed["store"] = {"via": "descriptor"}
    tile = draw.pick("acc", "a")
    core = [draw.step("load", tile=tile), draw.step("store", tile=tile)]
    body = draw.mixed(core, draw.some(_TILE_STEPS, draw.pick(0, 1, 2)))
    is_specialized = draw.target != "sm_90" and draw.one_in(2)
    return _around(draw, body, _TILE_STEPS, pipeline=True, warp_specialize=is_specialized)


def ping_pong(draw: Draw) -> list[Step]:
    """AMD's pass takes plain loops, with tiles of certain sizes for four warps and for eight."""
    if draw.target == "gfx950":
        draw.set(warps=8, m=128, n=128, k=32, stages=draw.pick(3, 3, 4))
    elif draw.one_in(2):
        draw.set(warps=8, m=256, n=128, k=64, stages=2)
    else:
        draw.set(warps=4, m=64, n=64, k=32, stages=2)
    draw.set(dtype="float16")
    draw.fixed["load"] = {"halves": None, "widened": False}
    draw.fixed["loop"] |= {"unroll": False, "form": "range"}
    return _plain_matmul(draw, ("atomic", "store", "elementwise", "chain"))


def gluon(draw: Draw) -> list[Step]:
    draw.language = "gluon"
    draw.set(m=draw.pick(32, 64, 64, 128), n=draw.pick(16, 32), warps=draw.pick(4, 4, 4, 8, 2))
    kinds = _GLUON_STEPS + _GLUON_ASYNC
    steps = draw.mixed(draw.some(kinds, draw.pick(2, 3, 4)), ())
    if draw.one_in(2):
        start = draw.dice.randint(0, len(steps) // 2)
        steps[start:] = [draw.step("loop", steps[start:]), *draw.some(kinds, draw.pick(0, 1))]
    return [*steps, Step("output")]


def gluon_cluster(draw: Draw) -> list[Step]:
    draw.set(cluster=True, ctas=draw.pick(2, 2, 4))
    return gluon(draw)


@dataclass(frozen=True)
class Theme:
    draw: Callable[[Draw], list[Step]]
    #: How the names of the targets that it suits begin.
    targets: tuple[str, ...]
    #: Its share of the programs, before any has paid.
    weight: float


THEMES = {
    theme.draw.__name__: theme
    for theme in [
        Theme(scratch, ("",), 1),
        Theme(pipeline, ("",), 3),
        Theme(specialization, (*_CLUSTERS, "sm_12"), 3),
        Theme(cluster, _CLUSTERS, 3),
        Theme(descriptors, (*_CLUSTERS, "sm_12"), 1),
        Theme(ping_pong, ("gfx942", "gfx950"), 1.5),
        Theme(gluon, ("",), 1),
        Theme(gluon_cluster, _CLUSTERS, 1),
    ]
}


def generate(
    dice: random.Random, theme: str, target: str, weight: Callable[[str], float]
) -> Recipe:
    """`weight` scales the odds that a feature is on."""
    while True:
        draw = Draw(dice, target, weight)
        recipe = draw.recipe(THEMES[theme].draw(draw))
        try:
            source_of(recipe)
        except Unfit:
            continue
        return recipe

"""Draws more of what has found bugs, and less of what Triton rejects or is known to get wrong."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence

from .bugs import Bug
from .generate import THEMES, generate
from .journal import Entry
from .programs import Recipe

#: A theme on a target, and a feature of its programs or else "".
Mix = tuple[str, str, str]

#: What stands for experience before there is any, in programs.
_PRIOR = 4
_REDRAWS = 8


class Steering:
    def __init__(self, seed: int, targets: Sequence[str]) -> None:
        self._seed = seed
        self._arms = [
            (name, target)
            for name, theme in THEMES.items()
            for target in targets
            if target.startswith(theme.targets)
        ]
        self._tried, self._judged, self._paid = Counter[Mix](), Counter[Mix](), Counter[Mix]()
        self._frequency = Counter[str]()
        #: For each bug and target: the programs with all that it needs, and those that had it.
        self._exposed, self._hit = Counter[tuple[Bug, str]](), Counter[tuple[Bug, str]]()

    def learn(self, entry: Entry, bugs: Iterable[Bug]) -> None:
        mixes = [(entry.theme, entry.target, feature) for feature in ("", *entry.features)]
        self._tried.update(mixes)
        self._frequency.update(entry.features)
        if entry.result in ("clean", "failed"):
            self._judged.update(mixes)
            for bug in bugs:
                if bug.needs.issubset(entry.features):
                    self._exposed[bug, entry.target] += 1
                    self._hit[bug, entry.target] += bug.name == entry.bug
        if entry.is_new:
            needs = entry.learnt[0].needs
            self._paid.update((entry.theme, entry.target, feature) for feature in ("", *needs))

    def frequency(self, feature: str) -> int:
        return self._frequency[feature]

    def draw(self, number: int) -> tuple[str, Recipe]:
        """A theme, and a recipe of it."""
        dice = random.Random(f"{self._seed} {number}")
        [(theme, target)] = dice.choices(self._arms, [self._share(*arm) for arm in self._arms])
        for _ in range(_REDRAWS):
            recipe = generate(dice, theme, target, lambda it: self._weight((theme, target, it)))
            if dice.random() >= self._odds_of_repeat(recipe):
                break
        return theme, recipe

    def _share(self, theme: str, target: str) -> float:
        mix = theme, target, ""
        return THEMES[theme].weight * (1 + self._paid[mix]) / math.sqrt(100 + self._tried[mix])

    def _weight(self, mix: Mix) -> float:
        whole = mix[0], mix[1], ""
        usual = (self._judged[whole] + 1) / (self._tried[whole] + 1)
        own = (self._judged[mix] + _PRIOR * usual) / (self._tried[mix] + _PRIOR)
        return min(own / usual, 1) ** 2 * (1.5 if self._paid[mix] else 1)

    def _odds_of_repeat(self, recipe: Recipe) -> float:
        features = recipe.features()
        return max(
            (
                hits / (self._exposed[bug, target] + 1)
                for (bug, target), hits in self._hit.items()
                if target == recipe.target and bug.needs <= features
            ),
            default=0,
        )

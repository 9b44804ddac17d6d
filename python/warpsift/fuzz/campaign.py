"""Tries programs in rounds. What one round finds steers the next, so the jobs change nothing."""

import itertools
import os
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace

from .bugs import Bug
from .folder import Folder
from .journal import Entry
from .shrink import Failure
from .steering import Steering
from .symptom import kind_of
from .triage import triage
from .workers import Workers

_ROUND = 64


class Campaign:
    def __init__(
        self, steering: Steering, workers: Workers, known: Sequence[Bug], folder: Folder | None
    ) -> None:
        self._steering, self._workers, self._folder = steering, workers, folder
        self._bugs = list(known)
        self._clock = _cpu_seconds(), 0.0

    def run(
        self, numbers: range, done: Sequence[Entry]
    ) -> Generator[tuple[Entry, Failure | None], None, None]:
        """Each program that is not `done`, and with a new bug its smallest failure."""
        for start in range(0, len(numbers), _ROUND):
            earlier = done[start : start + _ROUND]
            rest = numbers[start + len(earlier) : start + _ROUND]
            drawn = [self._steering.draw(number) for number in rest]
            for entry in earlier:
                self._learn(entry)
            with closing(self._workers.outcomes(recipe for _, recipe in drawn)) as outcomes:
                for number, (theme, _), (recipe, outcome) in zip(
                    rest, drawn, outcomes, strict=True
                ):
                    features = sorted(recipe.features())
                    entry = Entry(
                        number, theme, recipe.target, features, outcome.result, outcome.reason
                    )
                    smallest = None
                    if outcome.result == "failed":
                        smallest = self._attribute(entry, Failure(recipe, outcome))
                    self._time(entry)
                    self._learn(entry)
                    yield entry, smallest

    def _attribute(self, entry: Entry, failure: Failure) -> Failure | None:
        bug, smallest = triage(failure, self._bugs, self._workers, self._steering.frequency)
        if smallest is not None:
            bug = replace(bug, name=self._free_name(bug.name))
            if self._folder:
                self._folder.save(bug, smallest)
        entry.bug, entry.is_new = bug.name, smallest is not None
        forms = [bug]
        if smallest is not None and kind_of(bug.symptom) and kind_of(failure.symptom):
            forms.append(replace(bug, symptom=failure.symptom))
        entry.learnt = [form for form in dict.fromkeys(forms) if form not in self._bugs]
        for form in entry.learnt:
            if self._folder:
                self._folder.list(form)
        return smallest

    def _free_name(self, stem: str) -> str:
        taken = {bug.name for bug in self._bugs}
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        free = (name for name in names if name not in taken)
        return next(name for name in free if not self._folder or self._folder.claim(name))

    def _learn(self, entry: Entry) -> None:
        self._bugs += entry.learnt
        self._steering.learn(entry, self._bugs)

    def _time(self, entry: Entry) -> None:
        now = _cpu_seconds(), self._workers.check_seconds
        entry.seconds = round(now[0] - self._clock[0], 3)
        entry.check_seconds = round(now[1] - self._clock[1], 3)
        self._clock = now


def _cpu_seconds() -> float:
    """Ours, and that of the trials that have ended."""
    return sum(os.times()[:4])

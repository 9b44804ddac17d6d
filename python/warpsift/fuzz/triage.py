"""Finds the bug behind a failure, with as few compilations as will tell."""

from collections.abc import Callable, Sequence

from .bugs import Bug, name_for
from .shrink import (
    Failure,
    Shrinker,
    fewer_features,
    fewer_steps,
    plainer_features,
    smaller_sizes,
    without_feature,
)
from .symptom import kind_of
from .workers import Workers


def triage(
    failure: Failure, bugs: Sequence[Bug], workers: Workers, frequency: Callable[[str], int]
) -> tuple[Bug, Failure | None]:
    """The bug, and if it is new, its smallest failure. `frequency` counts a feature's programs."""

    def explanation() -> Bug | None:
        current = shrinker.failure
        features = current.recipe.features()
        fitting = [bug for bug in bugs if bug.explains(current.symptom, features)]
        return max(fitting, key=lambda bug: len(bug.needs), default=None)

    def twin() -> Bug | None:
        symptom, features = shrinker.failure.symptom, shrinker.failure.recipe.features()
        alike = (bug for bug in bugs if bug.has_same_program(symptom, features))
        return explanation() or next(alike, None)

    shrinker = Shrinker(workers, failure)
    while bug := explanation():
        if kind_of(bug.symptom):
            return bug, None
        # Another bug may hide in a program that only happens to have this one's features.
        rarest = min(sorted(bug.needs), key=frequency)
        rest = without_feature(shrinker.failure.recipe, rarest)
        if shrinker.first_failing([rest], lambda _: True) is None:
            return bug, None

    # While the program is large it may hold two bugs, so at first its symptom must stay.
    first = shrinker.failure.symptom
    shrinker.shrink(fewer_steps, first.__eq__)
    shrinker.shrink(fewer_features, lambda symptom: kind_of(symptom) == kind_of(first))
    last, needs = shrinker.failure.symptom, shrinker.failure.recipe.features()
    if (same := twin()) is None:
        shrinker.shrink(plainer_features, last.__eq__)
        same = twin()
    if same is not None:
        return Bug(same.name, first, needs), None
    shrinker.shrink(smaller_sizes, last.__eq__)
    needs = shrinker.failure.recipe.features()
    return Bug(name_for(last, needs), last, needs), shrinker.failure

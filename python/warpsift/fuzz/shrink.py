"""Makes a failing recipe as small as it can be while it fails."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from .programs import Recipe, Step, Unfit, source_of
from .programs.recipe import KINDS, SETTINGS, Choices, Incidental, Knobs, knob_features
from .trial import Outcome
from .workers import Workers

Steps = tuple[Step, ...]
#: What may stand in for a step.
Edit = Callable[[Step], Iterator[Steps]]
Moves = Callable[[Recipe], Iterator[Recipe]]


@dataclass(frozen=True)
class Failure:
    recipe: Recipe
    outcome: Outcome

    @property
    def symptom(self) -> str:
        return self.outcome.reason


def _edited(steps: Steps, edit: Edit) -> Iterator[Steps]:
    """With one step edited, from the last: a later step keeps the earlier ones' results alive."""
    for index, step in reversed(list(enumerate(steps))):
        forms = list(edit(step))
        for number, body in enumerate(step.bodies):
            for changed in _edited(body, edit):
                bodies = (*step.bodies[:number], changed, *step.bodies[number + 1 :])
                forms.append((replace(step, bodies=bodies),))
        yield from ((*steps[:index], *form, *steps[index + 1 :]) for form in forms)


def _each_step(recipe: Recipe, edit: Edit) -> Iterator[Recipe]:
    return (replace(recipe, steps=steps) for steps in _edited(recipe.steps, edit))


def _without(knobs: Knobs, *names: str) -> Knobs:
    return {knob: choice for knob, choice in knobs.items() if knob not in names}


def _plainer_knobs(owner: str, choices: Choices, knobs: Knobs) -> Iterator[Knobs]:
    turned = list(knob_features(owner, choices, knobs))
    if len(turned) > 2:
        yield _without(knobs, *turned)
    yield from (_without(knobs, knob) for knob in turned)


def _earlier_choices(owner: str, choices: Choices, knobs: Knobs) -> Iterator[Knobs]:
    for knob in knob_features(owner, choices, knobs):
        for choice in choices[knob][1 : choices[knob].index(knobs[knob])]:
            yield {**knobs, knob: choice}


def _each_knob(
    recipe: Recipe, turn: Callable[[str, Choices, Knobs], Iterator[Knobs]]
) -> Iterator[Recipe]:
    def edit(step: Step) -> Iterator[Steps]:
        for knobs in turn(step.kind, KINDS[step.kind].choices, step.knobs):
            yield (replace(step, knobs=knobs),)

    for settings in turn("", SETTINGS, recipe.settings):
        yield replace(recipe, settings=settings)
    yield from _each_step(recipe, edit)


def fewer_steps(recipe: Recipe) -> Iterator[Recipe]:
    return _each_step(recipe, lambda step: iter([(), *filter(None, step.bodies)]))


def fewer_features(recipe: Recipe) -> Iterator[Recipe]:
    yield from _each_knob(recipe, _plainer_knobs)
    yield from fewer_steps(recipe)


def plainer_features(recipe: Recipe) -> Iterator[Recipe]:
    """Such as a descriptor's load in place of its gather."""
    return _each_knob(recipe, _earlier_choices)


def smaller_sizes(recipe: Recipe) -> Iterator[Recipe]:
    for knob, choice in recipe.settings.items():
        choices = SETTINGS[knob]
        if isinstance(choices, Incidental) and (index := choices.index(choice)):
            plainer = choices[index - 1 if list(choices) == sorted(choices) else 0]
            yield replace(recipe, settings={**recipe.settings, knob: plainer})


def without_feature(recipe: Recipe, feature: str) -> Recipe:
    def reset(owner: str, choices: Choices, knobs: Knobs) -> Knobs:
        features = knob_features(owner, choices, knobs)
        return _without(knobs, *(knob for knob, name in features.items() if name == feature))

    def cleared(steps: Steps) -> Iterator[Step]:
        for step in steps:
            bodies = tuple(tuple(cleared(body)) for body in step.bodies)
            if step.kind == feature:
                yield from (inner for body in bodies for inner in body)
            else:
                yield Step(
                    step.kind, reset(step.kind, KINDS[step.kind].choices, step.knobs), bodies
                )

    settings = reset("", SETTINGS, recipe.settings)
    return replace(recipe, settings=settings, steps=tuple(cleared(recipe.steps)))


class Shrinker:
    """It compiles no text twice."""

    def __init__(self, workers: Workers, failure: Failure) -> None:
        self.failure = failure
        self._workers = workers
        self._tried = {source_of(failure.recipe)}

    def shrink(self, moves: Moves, is_alike: Callable[[str], bool]) -> None:
        """Goes round the moves until none is left. `is_alike` accepts a symptom."""
        position = 0
        while True:
            candidates = list(moves(self.failure.recipe))
            found = self.first_failing(candidates[position:] + candidates[:position], is_alike)
            if found is None:
                return
            position = candidates.index(found.recipe)

    def first_failing(
        self, candidates: list[Recipe], is_alike: Callable[[str], bool]
    ) -> Failure | None:
        """It becomes the current failure."""
        current, untried = source_of(self.failure.recipe), {}
        for candidate in candidates:
            try:
                source = source_of(candidate)
            except Unfit:
                continue
            if source == current:
                self.failure = replace(self.failure, recipe=candidate)
                return self.failure
            if source not in self._tried:
                untried[source] = candidate
        with closing(self._workers.outcomes(untried.values())) as outcomes:
            for source, (recipe, outcome) in zip(untried, outcomes, strict=True):
                self._tried.add(source)
                if outcome.result == "failed" and is_alike(outcome.reason):
                    self.failure = Failure(recipe, outcome)
                    return self.failure
        return None

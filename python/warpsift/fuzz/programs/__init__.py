"""Triton and Gluon programs that are race-free as written and have an exact answer.

Inputs are only read. Each store has an output of its own, with a slot for each program and trip.
Every value is a small whole number, so no order of sums changes it.
"""

from . import control, gluon_async, gluon_steps, triton_memory, triton_steps
from .recipe import Recipe, Step, Unfit
from .script import Script

__all__ = [
    "Recipe",
    "Step",
    "Unfit",
    "control",
    "gluon_async",
    "gluon_steps",
    "source_of",
    "triton_memory",
    "triton_steps",
]


def source_of(recipe: Recipe) -> str:
    """The text of `kernel.py`. Raises `Unfit` if the recipe's choices do not go together."""
    language = gluon_steps.Gluon if recipe.language == "gluon" else triton_memory.Triton
    script: Script = language(recipe)
    script.steps(recipe.steps)
    return script.text()

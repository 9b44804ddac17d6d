"""Tells one bug from another, and reads and writes lists of them."""

import json
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .. import InputError
from .symptom import backend_of, kind_of

#: Nearly every program has these, so they do not name a bug.
_COMMON = {"load", "store", "dot", "loop", "output", "load.via=descriptor"}
_LONGEST_NAME = 90


@dataclass(frozen=True)
class Bug:
    """One way in which a bug shows. Several may have one name."""

    name: str
    symptom: str
    #: The features of its smallest program.
    needs: frozenset[str]

    def fields(self) -> dict[str, Any]:
        return {"name": self.name, "symptom": self.symptom, "needs": sorted(self.needs)}

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        match fields:
            case {"name": str(name), "symptom": str(symptom), "needs": list(needs)} if (
                " " in symptom and needs and all(isinstance(need, str) for need in needs)
            ):
                return cls(name, symptom, frozenset(needs))
        raise ValueError("a bug has a `name`, a `symptom` and a list of `needs`")

    def as_toml(self) -> str:
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in self.fields().items()]
        return f"[[bug]]\n{''.join(lines)}\n"

    def explains(self, symptom: str, features: frozenset[str]) -> bool:
        """Operations tell a bug, but for the control flow that it needs. A vague symptom varies."""
        if kind_of(symptom) or kind_of(self.symptom):
            control = {need for need in self.needs if need.startswith(("loop.", "branch"))}
            return symptom == self.symptom and control <= features
        return backend_of(symptom) == backend_of(self.symptom) and self.needs <= features

    def has_same_program(self, symptom: str, needs: frozenset[str]) -> bool:
        return backend_of(symptom) == backend_of(self.symptom) and self.needs == needs


def name_for(symptom: str, needs: Iterable[str]) -> str:
    words = symptom.split()
    if not kind_of(symptom):
        telling = set(needs) - _COMMON or set(needs)
        words += sorted(it for it in telling if not any(x.startswith(f"{it}.") for x in telling))
    return re.sub(r"[\W_]+", "-", " ".join(words))[:_LONGEST_NAME].strip("-")


def read_known(path: Path) -> list[Bug]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if tables.keys() - {"bug"} or not isinstance(tables.get("bug", []), list):
            raise ValueError("it may hold only `[[bug]]` tables")
        return [Bug.of(fields) for fields in tables.get("bug", [])]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the known bugs in {path}: {error}") from None

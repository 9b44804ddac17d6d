"""A campaign's record, one line of JSON for each program. Reading it again resumes the campaign."""

import fcntl
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import InputError
from .bugs import Bug


@dataclass
class Entry:
    program: int
    theme: str
    target: str
    features: list[str]
    result: str
    reason: str
    #: The name of the bug that it failed by, and whether it was the first to.
    bug: str | None = None
    is_new: bool = False
    #: The ways of showing that it added to those known.
    learnt: list[Bug] = field(default_factory=list)
    #: CPU time since the entry before, and how much of that was spent on checking.
    seconds: float = 0.0
    check_seconds: float = 0.0


class Journal:
    """The file only grows, and one process has it at a time."""

    def __init__(self, path: Path, heading: dict[str, Any]) -> None:
        self._file = path.open("a+b", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another campaign is writing {path}") from None
        self._file.seek(0)
        text = self._file.read()
        *lines, torn = text.split(b"\n")
        self.entries: list[Entry] = []
        if not text:
            self._append(heading)
            return
        try:
            stored, *rest = map(json.loads, lines)
            changed = [key for key in heading if stored[key] != heading[key]]
            self.entries = [
                Entry(**fields | {"learnt": [Bug.of(it) for it in fields["learnt"]]})
                for fields in rest
            ]
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{path} is not the record of a campaign; save elsewhere") from None
        if changed:
            differences = ", ".join(f"{key} {json.dumps(stored[key])}" for key in changed)
            raise InputError(f"{path} is of a campaign with {differences}; save elsewhere")
        self._file.truncate(len(text) - len(torn))

    def add(self, entry: Entry) -> None:
        self._append(vars(entry) | {"learnt": [bug.fields() for bug in entry.learnt]})

    def _append(self, fields: dict[str, Any]) -> None:
        self._file.write(json.dumps(fields).encode() + b"\n")

    def close(self) -> None:
        self._file.close()

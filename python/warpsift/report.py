"""What a check found. The fields are those of `warpsift check --format json`."""

import html
import json
import os
from functools import cached_property
from typing import Any, Literal, Protocol

from . import _native


class Place(Protocol):
    file: str
    line: int
    column: int


class Label(Place, Protocol):
    label: str


class Access(Label, Protocol):
    launch: int
    cta: int
    thread: int
    device: int
    stack: list[Place]
    instruction: Label | None


class Change(Protocol):
    element: str
    intended: str
    got: str


class Witness(Protocol):
    summary: str
    value: Change | None
    output: Change | None
    failure: str | None


class Edit(Place, Protocol):
    end_line: int
    end_column: int
    text: str


class Fix(Protocol):
    edits: list[Edit]
    coverage: Literal["all", "sampled"]


class Finding(Protocol):
    kind: str
    id: str
    cause: str | None
    hazard: Literal["RAW", "WAR", "WAW"] | None
    space: Literal["shared", "global", "local"] | None
    message: str
    accesses: list[Access]
    related: list[Label]
    details: list[str]
    missing: str | None
    help: str | None
    fix: Fix | None
    effects: list["Finding"]
    idiom: str | None
    witness: Witness | None
    replay: str


class Waived(Protocol):
    kind: str
    id: str
    by: Literal["flag", "comment", "baseline"]
    directions: list[str]


class Note(Protocol):
    message: str
    places: list[Label]
    waived: Waived | None

    def __getitem__(self, field: Literal["class"]) -> str | None: ...


class Stopped(Protocol):
    reason: str
    at: Place | None


class _Fields(dict[str, Any]):
    """A JSON object whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Report:
    """One case's outcome. It prints as the command does, and draws itself in a notebook."""

    file: str
    case: str
    verdict: Literal["clean", "findings", "inconclusive"]
    coverage: Literal["all", "sampled"]
    schedules: int
    contents: Literal["any", "given"]
    depends_on: Label | None
    reasons: list[Label]
    untried: Label | None
    findings: list[Finding]
    notes: list[Note]
    unreached: list[Label]
    stopped: Stopped | None
    printed: str

    def __init__(self, checked: _native.Checked) -> None:
        self._checked = checked

    @cached_property
    def _fields(self) -> _Fields:
        return json.loads(self.to_json(), object_hook=_Fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._fields, name)

    @property
    def is_clean(self) -> bool:
        """False if there is a finding, and also if the check stopped early."""
        return self._checked.is_clean

    def __bool__(self) -> bool:
        """So that `assert warpsift.check(...)` can fail."""
        return self.is_clean

    def to_json(self) -> str:
        return self._checked.json()

    def to_sarif(self) -> str:
        return _native.sarif([self.to_json()])

    def to_html(self) -> str:
        """A whole page, which needs no other file."""
        return self._checked.html()

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes the code, the inputs and a `launch.toml` that `warpsift check` reproduces."""
        self._checked.save(folder, overwrite)

    def __repr__(self) -> str:
        return self._checked.text().rstrip("\n")

    def _repr_html_(self) -> str:
        if self.is_clean:
            return f"<pre>{html.escape(repr(self))}</pre>"
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:40em;border:0;resize:vertical"
        page = html.escape(self.to_html())
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


class FindingsError(AssertionError):
    """Some launch had a finding, or could not be checked to its end."""

    def __init__(self, text: str, reports: list[Report]) -> None:
        super().__init__(text)
        self.reports = reports

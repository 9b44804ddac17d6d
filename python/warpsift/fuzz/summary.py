"""What a campaign has found so far, in words and as JSON."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from .journal import Entry

_SHOWN_REASONS = 5
_HEADINGS = {
    "crashed": "crashed the compiler",
    "refused": "were refused",
    "unchecked": "could not be checked",
}


class Summary:
    def __init__(self, total: int, known: Iterable[str]) -> None:
        self.total, self._known = total, set(known)
        self.results, self.bugs = Counter[str](), Counter[str]()
        self.reasons = {result: Counter[str]() for result in _HEADINGS}
        self.seconds = self.check_seconds = 0.0

    def add(self, entry: Entry) -> None:
        self.results[entry.result] += 1
        self.seconds += entry.seconds
        self.check_seconds += entry.check_seconds
        if entry.bug is not None:
            self.bugs[entry.bug] += 1
        elif entry.result in self.reasons:
            self.reasons[entry.result][entry.reason] += 1

    @property
    def new_bugs(self) -> list[str]:
        return [name for name in self.bugs if name not in self._known]

    @property
    def doubt(self) -> str | None:
        """Why finding no new bug says too little."""
        if unchecked := self.results["unchecked"]:
            return f"{unchecked} of the compiled programs could not be checked"
        if 2 * (self.results["clean"] + self.results["failed"]) < self.results.total():
            return "most programs were not compiled"
        return None

    def progress(self) -> str:
        new = len(self.new_bugs)
        return (
            f"{self.results.total()} of {self.total} programs: {self.results['clean']} clean, "
            f"{self.results['failed']} failed, {self.results['crashed']} crashed the compiler; "
            f"bugs: {new} new, {len(self.bugs) - new} known"
        )

    def text(self) -> str:
        lines = []
        for result, reasons in self.reasons.items():
            if reasons:
                lines.append(f"{reasons.total()} {_HEADINGS[result]}, most often with:")
                lines += [f"{count:6}  {it}" for it, count in reasons.most_common(_SHOWN_REASONS)]
        if self.bugs:
            lines.append(f"{self.bugs.total()} failed, by these bugs:")
        for name, count in self.bugs.items():
            lines.append(f"{count:6}  {name}{' (known)' * (name in self._known)}")
        share = self.check_seconds / max(self.seconds, 1e-9)
        lines += [self.progress(), f"{self.seconds:.0f} s of CPU time, {share:.0%} of it checking"]
        return "\n".join(lines)

    def fields(self) -> dict[str, Any]:
        bugs = [
            {"name": name, "programs": count, "known": name in self._known}
            for name, count in self.bugs.items()
        ]
        return {
            "programs": self.results.total(),
            "results": self.results,
            "bugs": bugs,
            "reasons": self.reasons,
            "seconds": round(self.seconds, 1),
            "check_seconds": round(self.check_seconds, 1),
        }

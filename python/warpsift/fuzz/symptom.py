"""Names a failure by what the compiled code shows, so that programs of any shape can share it."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ..report import Access, Finding
from .programs.script import COUNTER

_RACES = ("race", "stale-read", "lost-write")
#: What any miscompilation can lead to, far from its cause.
_VAGUE = ("wrong-values", "uninitialised", "out-of-bounds", "deadlock")

_OPERATION = re.compile(r"\b(?:tt|ttg|ttng|amdg|nvws|scf|arith|math|rocdl|gpu)\.(\w+)")
_REMOTE = re.compile(r"\b(ld|st|atom|red)\.\S*shared::cluster")


def kind_of(symptom: str) -> str | None:
    """`None` if the symptom names no operation, and so says little of its cause."""
    kind = symptom.split()[0]
    return None if kind in _VAGUE else kind


def backend_of(symptom: str) -> str:
    return symptom.split()[1]


def telling_finding(
    findings: Sequence[Finding], wrong: Collection[str], ttgir: str
) -> Finding | None:
    """An mbarrier that is invalidated too soon changes no value, so it must hide no other fault."""
    lines = ttgir.splitlines()
    for finding in findings:
        if all(_operation(access, lines) != "inval_barrier" for access in finding.accesses):
            return finding
    return None if wrong else findings[0]


def symptom_of(finding: Finding | None, wrong: Collection[str], target: str, ttgir: str) -> str:
    """Such as `race nvidia local_load local_store unordered`. `wrong` names arrays."""
    if finding is None and all(name.startswith(COUNTER) for name in wrong):
        return f"wrong-count {_backend(target, ttgir)} atomic"
    kind = "wrong-values" if finding is None else "race" if finding.kind in _RACES else finding.kind
    words = [kind, _backend(target, ttgir)]
    lines = ttgir.splitlines()
    if finding is None or kind in _VAGUE:
        first = [_operation(access, lines) for access in finding.accesses[:1]] if finding else []
        # Few passes lay tensor memory out, so this read is close to its cause.
        if kind == "uninitialised" and first == ["tmem_load"]:
            return f"unwritten {words[1]} tmem_load"
        return " ".join(words)
    for access in finding.accesses:
        # An access that is not known to be remote races with whatever comes near it.
        if access.instruction and _REMOTE.search(access.instruction.label):
            return f"race {words[1]} remote {_operation(access, lines)}"
    words += sorted(_operation(access, lines) for access in finding.accesses)
    return " ".join([*words, finding.cause] if finding.cause else words)


def _backend(target: str, ttgir: str) -> str:
    """Hopper has its own passes for warp specialisation. All later targets share theirs."""
    if "ttg.warp_specialize" in ttgir:
        return f"{'blackwell' if target.startswith('sm_1') else target}-specialized"
    return "nvidia" if target.startswith("sm_") else "amd"


def _operation(access: Access, lines: list[str]) -> str:
    is_in_ir = Path(access.file).suffix == ".ttgir" and 0 < access.line <= len(lines)
    found = _OPERATION.search(lines[access.line - 1]) if is_in_ir else None
    return found[1] if found else "unknown"

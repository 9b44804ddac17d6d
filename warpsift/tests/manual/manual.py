"""Reads the README and the manual: their code blocks, code spans and commands."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)
SPAN = re.compile(r"(`+)(.+?)\1", re.DOTALL)


@dataclass
class Block:
    place: str
    language: str
    #: The words after the language on the fence, where `exits=1,0` gives {"exits": "1,0"}.
    marks: dict[str, str]
    text: str
    #: Whether no prose stands between it and the block before.
    is_adjacent: bool


def blocks(page: str) -> list[Block]:
    text, found, end = (ROOT / page).read_text(), [], 0
    for match in FENCE.finditer(text):
        language, *marks = match[2].split() or [""]
        line = text.count("\n", 0, match.start()) + 1
        body = re.sub(f"(?m)^{match[1]}", "", match[3])
        is_adjacent = not text[end : match.start()].strip()
        marks = dict(mark.partition("=")[::2] for mark in marks)
        found.append(Block(f"{page}:{line}", language, marks, body, is_adjacent))
        end = match.end()
    return found


def prose(page: str) -> str:
    return FENCE.sub("", (ROOT / page).read_text())


def spans(page: str) -> list[str]:
    return [" ".join(match[2].split()) for match in SPAN.finditer(prose(page))]


def commands(script: str) -> list[str]:
    """One for each line, with continued lines joined and comments removed."""
    lines = re.sub(r"\s*\\\n\s*", " ", script).splitlines()
    return [line for it in lines if (line := re.sub(r"(^|\s+)#(\s.*|$)", "", it).strip())]


def words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:  # An apostrophe, in text that is no command.
        return command.split()

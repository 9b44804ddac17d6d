"""Keyword options, spelt as the command's flags so that one parser judges both."""

import os
from collections.abc import Mapping, Sequence
from typing import TypedDict


class Options(TypedDict, total=False):
    """Each is the flag of `warpsift check` with the same name."""

    set: Mapping[str, object]
    seed: int
    schedules: int
    exhaustive: bool
    strict: bool
    allow: str | Sequence[str]
    deny: str | Sequence[str]
    baseline: str | os.PathLike[str]
    jobs: int
    step_limit: int
    time_limit: float


def flags_of(options: Options, **others: object) -> list[str]:
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    words = []
    for name, value in {**options, **others}.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            words += [f"{flag}={key}={_spelt(setting)}" for key, setting in value.items()]
        elif isinstance(value, Sequence) and not isinstance(value, str):
            words += [f"{flag}={item}" for item in value]
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return words


def _spelt(setting: object) -> str:
    return str(setting).lower() if isinstance(setting, bool) else str(setting)

"""The command line of `warpsift fuzz --triton`."""

import argparse
import json
import math
import os
import re
import signal
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import triton

from .. import InputError, __version__
from ..triton import simulate
from .bugs import Bug, read_known
from .campaign import Campaign
from .folder import Folder, report_of
from .journal import Entry, Journal
from .steering import Steering
from .summary import Summary
from .workers import OutOfTime, Workers

_CLEAN, _FINDINGS, _BAD_INPUT, _STOPPED = range(4)
#: One of each generation that Triton has passes of its own for.
_ALL_TARGETS = ["sm_80", "sm_90", "sm_100", "sm_120", "gfx942", "gfx950", "gfx1100", "gfx1200"]
#: Between two lines of progress in a log.
_LOG_SECONDS = 60


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError("expected a whole number above 0")
    return int(text)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError("expected a number of seconds")


def _shard(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)) or not 0 < int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError("expected I/N, with I from 1 to N")
    return int(found[1]), int(found[2])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "warpsift fuzz",
        description="Generate Triton and Gluon programs, and look for bugs of the installed Triton.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--triton", action="store_true", required=True, help="fuzz Triton")
    add("--programs", type=_count, default=2000, metavar="N", help="how many to try (2000)")
    add("--save", type=Path, metavar="DIR", help="write each bug here, and resume from here")
    add("--known", type=Path, action="append", default=[], metavar="FILE", help="bugs to let pass")
    add("--target", action="append", metavar="NAME", help="sm_90 by default; repeat it, or `all`")
    add("--seed", type=int, default=0, metavar="N", help="of the programs (0)")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="every Nth from the Ith")
    add("--jobs", "-j", type=_count, metavar="N", help="processes to use (all cores)")
    add("--time-limit", type=_seconds, metavar="SECONDS", help="stop after this long")
    add("--format", choices=["text", "json"], default="text", help="of the summary")
    return parser


class _Progress:
    """One line on stderr: kept up to date on a terminal, and repeated now and then in a log."""

    def __init__(self) -> None:
        self._is_terminal, self._logged = sys.stderr.isatty(), time.monotonic()

    def show(self, line: str) -> None:
        if self._is_terminal:
            print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
        elif line and time.monotonic() - self._logged >= _LOG_SECONDS:
            print(line, file=sys.stderr, flush=True)
            self._logged = time.monotonic()


def main(words: list[str]) -> int:
    try:
        return _campaign(_parser().parse_args(words))
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return _BAD_INPUT


def _campaign(flags: argparse.Namespace) -> int:
    named = [_ALL_TARGETS if it == "all" else [it] for it in flags.target or ["sm_90"]]
    flags.target = sorted({target for targets in named for target in targets})
    for target in flags.target:
        # This refuses one that Triton cannot compile for.
        with simulate(target):
            pass
    known = [bug for path in flags.known for bug in read_known(path)]
    index, shards = flags.shard
    numbers = range(index - 1, flags.programs, shards)
    summary = Summary(len(numbers), (bug.name for bug in known))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, OutOfTime):
        _run(flags, numbers, known, summary)
    print(json.dumps(summary.fields()) if flags.format == "json" else summary.text())
    if summary.new_bugs:
        return _FINDINGS
    if summary.results.total() < summary.total:
        return _STOPPED
    if numbers and not summary.results["clean"] + summary.results["failed"]:
        raise InputError("no program could be both compiled and checked")
    if summary.doubt:
        print(f"undecided: {summary.doubt}", file=sys.stderr)
        return _STOPPED
    return _CLEAN


def _run(flags: argparse.Namespace, numbers: range, known: list[Bug], summary: Summary) -> None:
    with ExitStack() as stack:
        folder, journal, done = None, None, list[Entry]()
        if flags.save is not None:
            folder = Folder(flags.save)
            journal = stack.enter_context(closing(_journal(flags)))
            done = journal.entries[: len(numbers)]
        for entry in done:
            summary.add(entry)
        workers = Workers(flags.jobs or len(os.sched_getaffinity(0)), flags.time_limit)
        campaign = Campaign(Steering(flags.seed, flags.target), workers, known, folder)
        progress = _Progress()
        stack.callback(progress.show, "")
        for entry, smallest in stack.enter_context(closing(campaign.run(numbers, done))):
            if journal:
                journal.add(entry)
            summary.add(entry)
            if smallest is not None:
                progress.show("")
                news = report_of(entry.learnt[0], smallest)
                if folder:
                    news = f"program {entry.program} found {folder.path / str(entry.bug)}"
                print(news, file=sys.stdout if flags.format == "text" else sys.stderr, flush=True)
            progress.show(summary.progress())


def _journal(flags: argparse.Namespace) -> Journal:
    index, shards = flags.shard
    name = "campaign.jsonl" if shards == 1 else f"campaign-{index}-of-{shards}.jsonl"
    heading = {
        "warpsift": __version__,
        "triton": triton.__version__,
        "seed": flags.seed,
        "targets": flags.target,
    }
    return Journal(flags.save / name, heading)

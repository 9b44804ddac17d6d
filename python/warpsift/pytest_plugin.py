"""`pytest --warpsift`: every launch is checked, and a finding fails its test.

Each phase of a test has a simulation of its own, so no verdict depends on the order of the tests
or on how pytest-xdist shares them out.
"""

import hashlib
import re
import shlex
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from warpsift_hooks.errors import InputError

from . import _native
from ._flags import flags_of
from ._simulation import DEFAULT_TARGET, Simulation, StandInSimulation, TritonSimulation

_LONGEST_FOLDER_NAME = 100


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("warpsift")
    group.addoption(
        "--warpsift",
        nargs="?",
        const=DEFAULT_TARGET,
        metavar="TARGET",
        help=f"Check GPU kernels with no GPU, as --warpsift=TARGET or on {DEFAULT_TARGET}",
    )
    group.addoption(
        "--warpsift-flags",
        default="",
        metavar="FLAGS",
        help="Search flags of `warpsift check`, as in --warpsift-flags='--strict --jobs 1'",
    )
    group.addoption(
        "--warpsift-save",
        metavar="DIR",
        help="Write each launch that has a finding as a folder in DIR, for `warpsift check`",
    )
    group.addoption("--warpsift-sarif", metavar="FILE", help="Write the findings as SARIF")
    group.addoption(
        "--warpsift-baseline", metavar="FILE", help="Let the findings that this file records pass"
    )
    group.addoption(
        "--warpsift-write-baseline",
        metavar="FILE",
        help="Record the findings for --warpsift-baseline, and let them pass",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "warpsift(expect=KINDS, skip=REASON, **options): under --warpsift, findings that the test "
        "must have, why it is skipped, or options such as allow and strict",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> None:
    """Starts before any conftest file, which may ask whether there is a GPU."""
    if "--warpsift" in args:
        # Otherwise the path in `pytest --warpsift tests` would be taken for a target.
        args[:] = [f"{word}={DEFAULT_TARGET}" if word == "--warpsift" else word for word in args]
        parser.parse_known_args(args, namespace=early_config.known_args_namespace)
    if early_config.known_args_namespace.warpsift is not None:
        try:
            early_config.pluginmanager.register(_Plugin(early_config), "warpsift-checks")
        except (InputError, ImportError) as error:
            raise pytest.UsageError(f"--warpsift: {error}") from None


class _Plugin:
    def __init__(self, config: pytest.Config) -> None:
        self._options = config.known_args_namespace
        self._folder = config.invocation_params.dir
        if self._options.warpsift_sarif:
            _native.check_report(str(self._folder / self._options.warpsift_sarif))
        self._launches = 0
        self._found: list[str] = []
        self._known: list[str] = []
        self._said = ""
        self._tallies: list[str] = []
        self._has_run_tests = False
        # Once torch has loaded NVIDIA's own libraries, it is too late.
        self._has_stand_in = sys.platform == "linux" and "torch" not in sys.modules
        self._latest: Simulation | None = None
        # It holds the launches that are made while modules are imported.
        self._outside_tests = self._simulation("collection", False, {}).__enter__()
        self._reported = 0
        config.add_cleanup(lambda: self._outside_tests.__exit__(None, None, None))

    def _path(self, given: str | None) -> Path | None:
        return self._folder / given if given else None

    def _simulation(self, name: str, raises: bool, options: Any) -> Simulation:
        flags = [f"--target={self._options.warpsift}", *shlex.split(self._options.warpsift_flags)]
        flags += flags_of(
            options,
            baseline=self._path(self._options.warpsift_baseline),
            write_baseline=self._path(self._options.warpsift_write_baseline),
        )
        if self._options.warpsift_save:
            folder = self._folder / self._options.warpsift_save / _folder_name(name)
            flags.append(f"--save-launch={folder}")
        # The stand-in keeps the target that it began with.
        is_on_stand_in = self._has_stand_in and "set" not in options
        return (StandInSimulation if is_on_stand_in else TritonSimulation)(flags, raises=raises)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, pytest.CollectReport]:
        report = yield
        self._outside_tests.settle()
        news = self._outside_tests.problems[self._reported :]
        self._reported += len(news)
        if news:
            report.outcome, report.longrepr = "failed", "\n".join(news)
        return report

    def _checked(self, item: pytest.Item, is_call: bool) -> Generator[None, object, object]:
        __tracebackhide__ = True
        options = _marked(item)
        options.pop("skip", None)
        expected = options.pop("expect", ())
        expected = {expected} if isinstance(expected, str) else set(expected)
        if not (expected and is_call):
            with self._simulation(item.nodeid, True, options) as self._latest:
                return (yield)
        with self._simulation(item.nodeid, False, options) as self._latest:
            result = yield
        _hold_to(expected, self._latest)
        return result

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            if reason := _marked(item).get("skip"):
                item.add_marker(pytest.mark.skip(reason=f"warpsift: {reason}"))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from self._checked(item, is_call=False))

    pytest_runtest_teardown = pytest_runtest_setup

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        return (yield from self._checked(item, is_call=True))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, pytest.TestReport]:
        """A report's own attributes reach the controller from a worker of pytest-xdist."""
        report = yield
        launches = self._latest.reports if self._latest else []
        found = [one.to_json() for one in launches if not one.is_clean]
        count = self._latest.launches if self._latest else 0
        tallies = [self._latest.checker.tally()] if self._latest and count else []
        report.warpsift = (count, found, self._recorded(launches), tallies)
        problems = self._latest.problems if self._latest else []
        if problems and report.skipped and not hasattr(report, "wasxfail"):
            report.outcome, report.longrepr = "failed", "\n".join(problems)
        self._latest = None
        return report

    def _recorded(self, launches: list[Any]) -> list[str]:
        if not self._options.warpsift_write_baseline:
            return []
        return [one.to_json() for one in launches if one.notes or one.stopped]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        launches, found, known, tallies = getattr(report, "warpsift", (0, [], [], []))
        self._has_run_tests = True
        self._tallies += tallies
        self._known += known
        self._launches += launches
        self._found += found

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if hasattr(session.config, "workerinput"):
            return
        self._launches += self._outside_tests.launches
        self._tallies.append(self._outside_tests.checker.tally())
        if self._has_run_tests and not self._launches and exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if path := self._path(self._options.warpsift_write_baseline):
            known = self._known + self._recorded(self._outside_tests.reports)
            has_ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
            is_complete = has_ended and not (session.shouldfail or session.shouldstop)
            self._said = _native.write_baseline(str(path), known, is_complete)
        if self._options.warpsift_sarif:
            early = [one.to_json() for one in self._outside_tests.reports if not one.is_clean]
            log = _native.sarif(sorted({*early, *self._found}))
            _native.write_report(str(self._folder / self._options.warpsift_sarif), log)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        counts = f"launches checked: {self._launches}, not clean: {len(self._found)}"
        terminalreporter.write(_native.kernel_table(self._tallies))
        terminalreporter.write_line(f"warpsift on {self._options.warpsift}: {counts}")
        if self._has_run_tests and not self._launches:
            terminalreporter.write_line(
                "warpsift: no launch was checked, so the run fails", red=True
            )
        terminalreporter.write(self._said)


def _marked(item: pytest.Item) -> dict[str, Any]:
    """A test's own marker wins over that of its class or its module."""
    markers = list(item.iter_markers("warpsift"))
    if any(marker.args for marker in markers):
        raise pytest.UsageError(f"{item.nodeid}: the warpsift marker takes only keywords")
    return {name: value for marker in reversed(markers) for name, value in marker.kwargs.items()}


def _hold_to(expected: set[str], simulation: Simulation) -> None:
    """A test that expects findings must have each kind, and nothing else that is not their effect."""
    __tracebackhide__ = True
    causes = {finding.kind for finding in simulation.findings}
    effects = {effect.kind for finding in simulation.findings for effect in finding.effects}
    notes = [note for report in simulation.reports for note in report.notes]
    waived = {note.waived.kind for note in notes if note.waived}
    is_stopped = any(report.stopped for report in simulation.reports)
    if causes - expected or is_stopped:
        pytest.fail("\n".join(["a kernel is not as expected", *simulation.problems]), pytrace=False)
    if absent := expected - causes - effects - waived:
        pytest.fail(f"warpsift found no {' and no '.join(sorted(absent))}", pytrace=False)
    simulation.problems.clear()


def _folder_name(test: str) -> Path:
    """Safe as a file's name, and different for each test."""
    readable = re.sub(r"\W+", "-", test).strip("-")[-_LONGEST_FOLDER_NAME:]
    return Path(f"{readable}-{hashlib.sha256(test.encode()).hexdigest()[:8]}")

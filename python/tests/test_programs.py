"""`warpsift run` and `pytest --warpsift`, in processes of their own."""

import json
import re

import pytest

pytest.importorskip("triton")

KERNEL = """
import numpy as np, triton, triton.language as tl

@triton.jit
def number(out, step):
    tl.store(out + tl.program_id(0) * step, tl.program_id(0))

def launch(step):
    out = np.zeros(4, np.int32)
    number[(2,)](out, step)
    return out
"""

SCRIPT = """
import sys
from kernel import launch

for _ in range(3):
    print(launch(int(sys.argv[1]))[2])
sys.exit(int(sys.argv[2]))
"""

TESTS = """
from kernel import launch

def test_apart():
    assert launch(2)[2] == 1

def test_together():
    launch(0)

def test_together_again():
    launch(0)
"""

FILES = {"kernel.py": KERNEL, "script.py": SCRIPT, "test_numbers.py": TESTS}


def places(log):
    results = json.loads(log.read_text())["runs"][0]["results"]
    physical = [result["locations"][0]["physicalLocation"] for result in results]
    return {(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in physical}


def test_a_clean_script_keeps_its_output_and_its_status(python):
    done = python("warpsift", "run", "--target", "gfx942", "script.py", "--", "2", "7", files=FILES)
    assert (done.returncode, done.stdout) == (7, "1\n1\n1\n")
    assert done.stderr.endswith("warpsift: 3 launches: 3 clean under all schedules\n")


def test_a_finding_is_shown_once_is_saved_and_makes_the_status_1(python, tmp_path):
    flags = ["--save-launch=saved", "--format=sarif", "--output=found.sarif"]
    done = python("warpsift", "run", "script.py", *flags, "--", "0", "0", files=FILES)
    assert (done.returncode, done.stderr.count("error[race]")) == (1, 1)
    assert places(tmp_path / "found.sarif") == {("kernel.py", 6)}
    (folder,) = (tmp_path / "saved").iterdir()
    again = python("warpsift", "check", folder / "launch.toml")
    assert again.returncode == 1 and "kernel.py:6" in again.stdout


def test_a_missing_script_is_bad_input(python):
    done = python("warpsift", "run", "absent.py")
    assert (done.returncode, done.stderr) == (
        2,
        "error: cannot read absent.py: there is no such file\n",
    )


@pytest.mark.parametrize("flags", [["--warpsift"], ["-n2", "--warpsift=gfx942"]])
def test_a_finding_fails_each_test_that_has_it(python, tmp_path, flags):
    saving = ["--warpsift-sarif=found.sarif", "--warpsift-save=saved"]
    done = python("pytest", *saving, *flags, "test_numbers.py", files=FILES)
    assert "2 failed, 1 passed" in done.stdout and "error[race]" in done.stdout
    assert "launches checked: 3, not clean: 2" in done.stdout
    assert places(tmp_path / "found.sarif") == {("kernel.py", 6)}
    assert len(list(tmp_path.glob("saved/*/launch-1/launch.toml"))) == 2


def test_a_finding_while_a_test_file_is_imported_fails_its_collection(python):
    files = FILES | {"test_numbers.py": f"{TESTS}\nlaunch(0)\n"}
    done = python("pytest", "--warpsift", files=files)
    assert done.returncode == pytest.ExitCode.INTERRUPTED and "error[race]" in done.stdout


def test_a_finding_in_a_forked_process_fails_the_run(python):
    script = "import os, sys\nfrom kernel import launch\n"
    script += "if os.fork() == 0:\n    launch(int(sys.argv[1]))\n    os._exit(0)\nos.wait()\n"
    files = {**FILES, "forks.py": script}
    runs = [python("warpsift", "run", "forks.py", "--", step, files=files) for step in "20"]
    assert [done.returncode != 0 for done in runs] == [False, True]


def test_a_skip_does_not_hide_a_finding(python):
    tests = "import pytest\nfrom kernel import launch\n"
    tests += "def test_skips():\n    launch(0)\n    pytest.skip()\n"
    done = python("pytest", "--warpsift", "test_skips.py", files={**FILES, "test_skips.py": tests})
    assert done.returncode == 1 and "1 failed" in done.stdout


@pytest.mark.parametrize(
    "words",
    [
        ["pytest", "--warpsift", "--warpsift-sarif=NAME"],
        ["warpsift", "run", "script.py", "--output=NAME", "--format=sarif", "--", "2", "0"],
    ],
)
def test_a_report_replaces_an_earlier_one_and_no_file_of_the_users(python, tmp_path, words):
    def run(name):
        return python(*(word.replace("NAME", name) for word in words), files=files)

    files = FILES | {"notes": "mine"}
    for name in ["kernel.py", "notes"]:
        assert "would overwrite" in run(name).stderr
        assert (tmp_path / name).read_text() == files[name]
    earlier = '{"runs": [{"tool": {"driver": {"name": "warpsift"}}}]}'
    (tmp_path / "found").write_text(earlier)
    run("found")
    assert "results" in json.loads((tmp_path / "found").read_text())["runs"][0]


MARKED = """
import pytest
from kernel import launch

@pytest.mark.warpsift(expect="race")
def test_expected():
    launch(0)

@pytest.mark.warpsift(expect="race")
def test_expected_in_vain():
    launch(2)

@pytest.mark.warpsift(expect="deadlock")
def test_another_kind():
    launch(0)

@pytest.mark.warpsift(allow=["race@kernel.py:6"])
def test_allowed():
    launch(0)

@pytest.mark.warpsift(skip="too large")
def test_skipped():
    launch(0)
"""


def test_the_marker_expects_allows_or_skips(python):
    files = FILES | {"test_marked.py": MARKED}
    done = python("pytest", "--warpsift", "--strict-markers", "-v", "test_marked.py", files=files)
    results = dict(re.findall(r"::test_(\w+) ([A-Z]+)", done.stdout))
    assert results == {
        "expected": "PASSED",
        "expected_in_vain": "FAILED",
        "another_kind": "FAILED",
        "allowed": "PASSED",
        "skipped": "SKIPPED",
    }
    assert "warpsift found no race" in done.stdout


@pytest.mark.parametrize(
    ("words", "flag", "rest"),
    [
        (["pytest", "-n2", "--warpsift"], "--warpsift-", []),
        (["warpsift", "run", "script.py"], "--", ["--", "0", "0"]),
    ],
)
def test_a_baseline_lets_moved_findings_pass_and_no_new_one(python, words, flag, rest):
    def status(name, kernel):
        files = FILES | {"kernel.py": kernel}
        return python(*words, f"{flag}{name}=known.json", *rest, files=files).returncode

    assert status("write-baseline", KERNEL) == 0
    assert status("baseline", f"# Moved.\n{KERNEL}") == 0
    more = "    tl.store(out + 3, tl.program_id(0))\n\ndef launch"
    assert status("baseline", KERNEL.replace("\ndef launch", more)) == 1

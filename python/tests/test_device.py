"""Frameworks on the stand-in, in processes of their own."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples" / "python"


def needs(module):
    absent = importlib.util.find_spec(module) is None
    return pytest.mark.skipif(absent, reason=f"it needs {module}")


@needs("torch")
@needs("triton")
def test_torch_has_real_cuda_tensors(python):
    done = python("pytest", "--warpsift", "-q", "-p", "no:cacheprovider", HERE / "on_device.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"\n +\d+ +[\d.]+  bump\n", done.stdout)


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("with_cuda_core.py", marks=needs("cuda.core")),
        pytest.param("with_numba.py", marks=needs("numba_cuda")),
    ],
)
def test_a_frameworks_race_is_found_at_its_line(python, script):
    lines = (EXAMPLES / script).read_text().splitlines()
    (line,) = [number for number, text in enumerate(lines, 1) if "the racing read" in text]
    assert python("warpsift", "run", EXAMPLES / script).returncode == 0
    done = python("warpsift", "run", EXAMPLES / script, "--", "racy")
    assert done.returncode == 1 and f"{script}:{line}" in done.stderr


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["warpsift", "run"], 2),
        (["warpsift", "run", "--", sys.executable], 2),
        (["pytest", "--warpsift"], 1),
    ],
)
def test_a_run_that_checks_nothing_fails(python, words, status):
    done = python(*words, "test_idle.py", files={"test_idle.py": "def test_idle(): pass"})
    assert done.returncode == status and "no launch was checked" in done.stdout + done.stderr


@needs("triton")
def test_so_does_a_wrapper_of_a_script_that_only_imports_a_framework(python):
    words = ["warpsift", "run", "--", "env", sys.executable, "idle.py"]
    done = python(*words, files={"idle.py": "import triton"})
    assert done.returncode == 2 and "no launch was checked" in done.stderr

import subprocess
import sys

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs a module of this interpreter in an empty folder, after writing these files there."""

    def run(*words, files=None):
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(text)
        command = [sys.executable, "-m", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run

"""Tests of the README and the manual. `WARPSIFT` names the program, which pages call `warpsift`."""

import os
import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """Sets up what a reader is told to: the command and the Python environment are on the path."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "warpsift").symlink_to(Path(os.environ["WARPSIFT"]).resolve(strict=True))
    path = [folder, Path(sys.executable).parent, os.environ["PATH"]]
    if "CUDA_HOME" in os.environ:
        path.append(Path(os.environ["CUDA_HOME"]) / "bin")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.pathsep.join(map(str, path)))
        # nvcc from PyPI lacks the link that `-cudart shared` needs.
        if nvcc := shutil.which("nvcc"):
            for runtime in sorted(Path(nvcc).parents[1].glob("lib/libcudart.so.*"))[:1]:
                (folder / "libcudart.so").symlink_to(runtime)
                patch.setenv("LIBRARY_PATH", f"{folder}:{runtime.parent}")
        yield

"""Compiles, checks and judges one program. It changes the process for good, so run it in a fork."""

import importlib
import io
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np
import triton
from triton import knobs

from .. import InputError
from ..triton import asarray, simulate
from . import oracle
from .symptom import symptom_of, telling_finding

#: `refused`: Triton declined it in good order, or it has no exact answer.
Result = Literal["clean", "failed", "crashed", "refused", "unchecked"]

_CHECK_SECONDS = 60


@dataclass
class Outcome:
    result: Result
    #: Of a failure, its symptom. Else what kept the program from being judged.
    reason: str = ""
    #: Of a failure, its report and the files of its launch.
    text: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    check_seconds: float = 0.0


def prepare() -> None:
    """Does once, before any fork, what each compilation would begin with."""
    with simulate():
        pass
    for module in "gluon", "gluon.language.nvidia.blackwell", "gluon.nvidia.hopper":
        importlib.import_module(f"triton.experimental.{module}")
    for module in "compiler.code_generator", "language.extra.cuda", "language.extra.hip":
        importlib.import_module(f"triton.{module}")
    # It would import torch in each fork, only to look at the arguments.
    importlib.import_module("triton.backends.amd.compiler").HIPBackend._torch_available = False
    importlib.import_module("triton.runtime.cache").triton_key()


def _without_amd_assembly(*arguments: Any) -> tuple[str, str]:
    """A hook on Triton's stages, which is also asked for a key. The LLVM IR is what is checked."""

    def skip(source: object, metadata: dict[str, Any]) -> bytes:
        metadata["name"] = "kernel"
        return b""

    if arguments and "hsaco" in (stages := arguments[1]):
        del stages["amdgcn"]
        stages["hsaco"] = skip
    return "no-assembly", "no-assembly"


def _imported(source: str) -> ModuleType:
    path = Path("kernel.py").absolute()
    path.write_text(source)
    program = ModuleType("kernel")
    program.__file__ = str(path)
    sys.modules["kernel"] = program
    exec(compile(source, path, "exec"), vars(program))  # noqa: S102
    return program


def run(source: str, target: str, on_compiled: Callable[[], None]) -> Outcome:
    """The current folder is the trial's own."""
    os.environ.update(TRITON_CACHE_DIR=os.path.abspath("cache"), USE_IR_LOC="ttgir")
    compiled: dict[str, Any] = {}

    def listener(*, metadata_group: dict[str, str], **_: object) -> None:
        compiled.update(metadata_group, at=time.process_time())
        on_compiled()

    knobs.compilation.listener = listener
    try:
        program = _imported(source)
        expected = oracle.expected_arrays(program)
        arrays = {name: asarray(it) for name, it in program.arrays(program.PROGRAMS).items()}
        search: dict[str, Any] = {"jobs": 1, "schedules": 1, "time_limit": _CHECK_SECONDS}
        with simulate(target, raises=False, save_clean=True, **search) as simulation:
            knobs.runtime.add_stages_inspection_hook = _without_amd_assembly
            program.launch(program.PROGRAMS, **arrays)
    except oracle.Inexact:
        return Outcome("refused", "it has no exact answer")
    except triton.OutOfResources as error:
        return Outcome("refused", f"out of {error.name}")
    except triton.CompilationError as error:
        return Outcome("refused", str(error.__cause__ or error).strip().splitlines()[-1])
    except InputError as error:
        return Outcome("unchecked", str(error).splitlines()[0])
    outcome = _judged(simulation.reports[0], target, compiled, dict(arrays), expected)
    outcome.check_seconds = time.process_time() - compiled["at"]
    return outcome


def _judged(
    report: Any, target: str, compiled: dict[str, Any], got: oracle.Arrays, expected: oracle.Arrays
) -> Outcome:
    if not report.is_clean and not report.findings:
        return Outcome("unchecked", report.stopped.reason)
    wrong = oracle.differences(got, expected)
    if report.is_clean and not wrong:
        return Outcome("clean")
    ttgir = Path(compiled["kernel.ttgir"]).read_text()
    report.save("launch")
    files = {path.name: path.read_bytes() for path in Path("launch").iterdir()}
    files["kernel.ttgir"] = ttgir.encode()
    finding, texts = telling_finding(report.findings, wrong, ttgir), list[str]()
    if finding is None:
        texts += wrong.values()
        for name in wrong:
            np.save(array := io.BytesIO(), expected[name])
            files[f"expected-{name}.npy"] = array.getvalue()
            table = f'\n[expect.{name}]\nfile = "expected-{name}.npy"\natol = 0\n'
            files["launch.toml"] += table.encode()
    if report.findings:
        folder = os.path.relpath(Path(compiled["kernel.ttgir"]).parent)
        text = str(report).replace(os.path.abspath(folder) + "/", "").replace(folder + "/", "")
        texts.append(text.replace("kernel.llir", "kernel.ll"))
    return Outcome("failed", symptom_of(finding, wrong, target, ttgir), "\n".join(texts), files)

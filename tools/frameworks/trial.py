#!/usr/bin/env python3
"""Runs other people's Python under warpsift, unmodified, and counts what came of it.

    python tools/frameworks/trial.py FOLDER [liger] [torchao] [training] [serving]

It needs the warpsift package, a CUDA build of torch, and Triton. All else is installed into FOLDER,
which also gets each trial's log. Each test is run once, on its smallest shapes.
"""

import argparse
import collections
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
LIGER = "liger-kernel==0.8.7"
LIGER_TESTS = ["test/transformers", "test/chunked_loss", "test/ops"]
TORCHAO_TESTS = [
    "test/test_low_bit_optim.py",
    "test/prototype/blockwise_fp8_training/test_blockwise_kernels.py",
    "test/prototype/blockwise_fp8_training/test_blockwise_linear.py",
]
FOR_TESTS = [
    "transformers==5.27.*",
    "pytest-xdist",
    "pytest-timeout",
    "expecttest",
    "parameterized",
]
#: Without their own dependencies, which hold other builds of torch.
SERVERS = ["vllm==0.36.0", "sglang==1.0.1", "torchvision==0.29.*", "xgrammar==0.2.9"]
FOR_SERVERS = """aiohttp apache-tvm-ffi blake3 cachetools cbor2 cloudpickle einops fastapi ipython
    meteorjson msgspec nvidia-ml-py openai oss-harmony pillow prometheus-client protobuf psutil
    py-cpuinfo pybase64 pyzmq requests uvloop llguidance partial-json-parser jsonschema
    mistral-common python-json-logger ijson tiktoken"""
#: Seconds for each launch, and for each test.
LIMITS = ["--warpsift-flags=--time-limit 15 --jobs 1", "--timeout=60"]


class Trial:
    def __init__(self, folder: Path, workers: int) -> None:
        self.folder, self.packages, self.workers = folder, folder / "packages", workers

    def pip(self, *words: str | Path) -> None:
        subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, words)], check=True)

    def install(self, *words: str) -> None:
        self.pip("install", "--no-compile", "--target", self.packages, *words)

    def python(self, name: str, root: Path, *words: str | Path) -> str:
        """Returns what it printed."""
        path = os.pathsep.join(map(str, [HERE, root / "src", self.packages]))
        environment = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
        log = self.folder / f"{name}.log"
        with log.open("w") as file:
            command = [sys.executable, "-m", *map(str, words)]
            subprocess.run(
                command, cwd=root, env=environment, stdout=file, stderr=file, check=False
            )
        return log.read_text()

    def suite(self, name: str, root: Path, tests: list[str]) -> str:
        results = self.folder / f"{name}.xml"
        options = ["-p", "smallest_shapes", "-o", "addopts=", f"-n{self.workers}", "--tb=short"]
        self.python(
            name, root, "pytest", "--warpsift", *LIMITS, *options, f"--junitxml={results}", *tests
        )
        counts = collections.Counter(map(outcome, ElementTree.parse(results).iter("testcase")))
        return ", ".join(f"{count} {what}" for what, count in counts.most_common())

    def script(self, name: str, file: str) -> str:
        lines = self.python(name, self.folder, "warpsift", "run", HERE / file).splitlines()
        return lines[-1].removeprefix("warpsift: ")

    def liger(self) -> str:
        self.install(*FOR_TESTS)
        self.pip("download", "--no-deps", "--no-binary=liger-kernel", "--dest", self.folder, LIGER)
        (archive,) = self.folder.glob("liger_kernel-*.tar.gz")
        with tarfile.open(archive) as sources:
            sources.extractall(self.folder, filter="data")
        return self.suite("liger", self.folder / archive.name.removesuffix(".tar.gz"), LIGER_TESTS)

    def torchao(self) -> str:
        self.install(*FOR_TESTS)
        self.install("--no-deps", "torchao==0.18.0")
        return self.suite("torchao", self.packages, TORCHAO_TESTS)

    def training(self) -> str:
        return self.script("training", "training_step.py")

    def serving(self) -> str:
        self.install(*FOR_TESTS, *FOR_SERVERS.split())
        self.install("--no-deps", *SERVERS)
        return self.suite("serving", self.folder, [str(HERE / "tests" / "serving_races.py")])


def outcome(case: ElementTree.Element) -> str:
    if case.find("skipped") is not None:
        return "skipped"
    text = "".join(it.text or "" for it in case if it.tag in ("failure", "error"))
    if "error[" in text:
        return "with findings"
    if "inconclusive" in text or "Timeout" in text:
        return "out of time"
    return "failed otherwise" if text else "passed"


def main() -> None:
    names = ["liger", "torchao", "training", "serving"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("trials", nargs="*", help=f"any of {', '.join(names)}; by default, all")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if unknown := set(options.trials).difference(names):
        parser.error(f"there is no trial {unknown.pop()}")
    options.folder.mkdir(parents=True, exist_ok=True)
    trial = Trial(options.folder.resolve(), options.workers)
    for name in options.trials or names:
        print(f"{name}: {getattr(trial, name)()}", flush=True)


if __name__ == "__main__":
    main()

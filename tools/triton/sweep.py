"""Checks the kernels of examples/triton in many configurations, with the installed Triton.

    python tools/triton/sweep.py --save findings > sweep.jsonl

Each line of output is one configuration. The list is the same in every run, and a longer one begins
with a shorter one. The exit status is 1 unless all that compiled were clean and agreed with NumPy.
"""

import argparse
import itertools
import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import triton

import warpsift
from warpsift.triton import asarray, simulate

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples" / "triton"))
import problems

Configuration = dict[str, Any]

TARGETS = ["sm_80", "sm_90", "sm_90", "gfx942"]
FLOATS = ["f16", "bf16", "f32"]
ROW = {"dtype": FLOATS, "BLOCK": [32, 64, 128, 256, 512, 1024, 2048]}
TILE = {"dtype": [*FLOATS, "f64", "e5m2"], "BM": [4, 16, 32, 64], "BN": [4, 16, 32, 64]}
PRODUCT = {"BM": [16, 32, 64, 128], "BN": [16, 32, 64], "BK": [16, 32, 64], "dtype": FLOATS}
#: Descriptors take a size from the type, which only NumPy's own types state.
DESCRIBED = PRODUCT | {"dtype": ["f16", "f16", "f32"], "SPECIALISE": [False, False, True]}
OPTIONS = {"num_warps": [1, 2, 4, 4, 8], "num_stages": [1, 2, 3, 4]}
CHOICES: dict[str, dict[str, Any]] = {
    "add": ROW,
    "softmax": ROW,
    "dropout": ROW | {"BLOCK": [64, 128, 256, 512]},
    "layer_norm": ROW,
    "layer_norm_backward": ROW | {"BLOCK": [64, 256, 512]},
    "running_sums": ROW,
    "transpose": TILE,
    "ticketed_sums": TILE,
    "matmul": PRODUCT | {"dtype": [*FLOATS, "e5m2"]},
    "persistent_matmul": PRODUCT,
    "grouped_matmul": PRODUCT | {"dtype": ["f16"]},
    "descriptor_matmul": DESCRIBED,
    "device_descriptor_matmul": DESCRIBED,
    "attention": {"dtype": FLOATS[:2], "BM": [32, 64], "BN": [16, 32], "DEPTH": [16, 32, 64]},
}
#: A thread's share of a tile of a product. Larger ones take the compiler long.
MOST_ELEMENTS_PER_THREAD = 32


def configurations(targets: list[str]) -> Iterator[Configuration]:
    generator, seen = random.Random(0), set()
    for name in itertools.cycle(CHOICES):
        picked: Configuration = {}
        while not picked or str(picked) in seen or _is_too_large(picked):
            choices = {"target": targets} | CHOICES[name] | OPTIONS
            picked = {"workload": name} | {k: generator.choice(v) for k, v in choices.items()}
            has_clusters = picked["target"] in ("sm_90", "sm_100")
            picked["num_ctas"] = generator.choice([1, 1, 2, 4]) if has_clusters else 1
        seen.add(str(picked))
        yield picked


def _is_too_large(picked: Configuration) -> bool:
    sides = sorted(picked.get(key, 1) for key in ("BM", "BN", "BK", "DEPTH", "BLOCK"))
    return sides[-1] * sides[-2] > MOST_ELEMENTS_PER_THREAD * 32 * picked["num_warps"]


def run(configuration: Configuration, folder: Path | None) -> Configuration:
    options = dict(configuration)
    workload, target = getattr(problems, options.pop("workload")), options.pop("target")
    launch, outputs = workload(problems.Data(asarray, options.pop("dtype")), **options)
    with simulate(target, raises=False, save_launch=folder, jobs=1) as simulation:
        try:
            launch()
        except warpsift.InputError as error:
            return {"result": "not modelled", "message": str(error)}
        except (triton.TritonError, RuntimeError) as error:
            return {"result": "not compiled", "message": str(error)[-200:]}
    if simulation.problems:
        result = "findings" if simulation.findings else "inconclusive"
        return {"result": result, "message": "\n".join(simulation.problems)}
    try:
        problems.verify(outputs, problems.tolerance(workload))
    except AssertionError as error:
        return {"result": "wrong output", "message": str(error)}
    return {"result": "clean"}


def skip_assembler(*arguments: Any) -> tuple[str, str] | None:
    """A hook of Triton's. warpsift reads no machine code, and making it takes long."""
    if not arguments:
        return "no machine code", "0"
    stages = arguments[1]
    stages[list(stages)[-1]] = lambda *_: b""
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=560)
    parser.add_argument("--start", type=int, default=0, help="skip this many, to resume a sweep")
    parser.add_argument("--save", type=Path, help="a folder for the launches that have findings")
    parser.add_argument("--targets", nargs="+", default=TARGETS, help="to draw from")
    arguments = parser.parse_args()
    triton.knobs.runtime.add_stages_inspection_hook = skip_assembler
    results: Counter[str] = Counter()
    drawn = configurations(arguments.targets)
    numbered = itertools.islice(enumerate(drawn), arguments.start, arguments.count)
    for number, configuration in numbered:
        outcome = run(configuration, arguments.save and arguments.save / str(number))
        results[outcome["result"]] += 1
        print(json.dumps({"number": number} | configuration | outcome), flush=True)
    print(f"Triton {triton.__version__}: {dict(results.most_common())}", file=sys.stderr)
    return int(bool(results.keys() - {"clean", "not compiled"}))


if __name__ == "__main__":
    sys.exit(main())

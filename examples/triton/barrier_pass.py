"""Triton's own barrier passes, for `warpsift fuzz --pass`.

    warpsift fuzz --pass 'python examples/triton/barrier_pass.py' --programs 200 \
        --operations read,write,exchange,broadcast,own-read,own-write,copy,loop,optional-loop,branch

It writes each program in Gluon, which leaves its barriers to the compiler, and answers with the PTX.
"""

import itertools
import json
import os
import runpy
import sys
import tempfile
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.experimental.gluon._runtime import GluonASTSource

SLOT_BYTES, PATHS = 256, 4

HEAD = """\
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy

def layout(*bits):
    bases = [[1 << bit] for bit in bits]
    return gl.constexpr(gl.DistributedLinearLayout([], bases[:5], bases[5:], {ctas}, [64]))

OWN = gl.constexpr(gl.BlockedLayout([1], [32], [2], [0], {ctas}))
READERS, WRITERS = layout(1, 2, 3, 4, 5, 0), layout(5, 4, 3, 2, 0, 1)

@gluon.jit
def program(source, out, counters, path, trips):
    scratch = gl.allocate_shared_memory(gl.int32, [4, 64], gl.SwizzledSharedLayout(1, 1, 1, [0], {ctas}))
    own, other = gl.arange(0, 64, OWN), gl.arange(0, 64, READERS)
    for slot in gl.static_range(4):
        scratch.index(slot).store(own)
"""
TAIL = """\
    gl.store(out + gl.arange(0, 64, OWN), own)
    gl.store(out + 64 + gl.arange(0, 64, READERS), other)
"""
#: For each slot of its bytes. The compiler picks the scratch of the last two itself.
OPERATIONS = {
    "read": "other += {slot}.load(READERS)",
    "own-read": "own += {slot}.load(OWN)",
    "write": "{slot}.store(gl.arange(0, 64, WRITERS) + {number} * 64)",
    "own-write": "{slot}.store(own + {number})",
    "copy": "async_copy.async_load({slot}, source + {number} + gl.arange(0, 64, OWN))",
    "exchange": "other += gl.convert_layout(own + {number}, READERS)",
    "broadcast": "own += gl.atomic_add(counters + {number}, 1)",
}
DECISION = ["taken = path & 1", "path >>= 1"]


class Declined(Exception):
    """Gluon leaves remote accesses and the phases of mbarriers to the author."""


def lines_of(steps: list[dict], numbers: itertools.count) -> list[str]:
    def inside(body: list[dict]) -> list[str]:
        return [f"    {line}" for line in lines_of(body, numbers) or ["pass"]]

    lines = []
    for step in steps:
        if step["op"] == "loop":
            heading = f"for i{next(numbers)} in range(trips{' * taken' * ('optional' in step)}):"
            lines += [*DECISION * ("optional" in step), heading, *inside(step["body"])]
        elif step["op"] == "branch":
            arms = inside(step["then"]), inside(step["otherwise"])
            lines += [*DECISION, "if taken != 0:", *arms[0], "else:", *arms[1]]
        elif step["op"] in OPERATIONS:
            for start in range(step["bytes"]["start"], step["bytes"]["end"], SLOT_BYTES):
                slot = f"scratch.index({start // SLOT_BYTES})"
                lines.append(OPERATIONS[step["op"]].format(slot=slot, number=next(numbers)))
            if step["op"] == "copy":
                body = lines_of(step["body"], numbers)
                lines += ["async_copy.commit_group()", *body, "async_copy.wait_group(0)"]
        else:
            raise Declined
    return lines


def compiled(program: dict, folder: Path) -> str:
    ctas = program["cluster"]
    lines = lines_of(program["steps"], itertools.count(1))
    # Gluon frees a buffer at its last mention, and a wait does not mention it.
    lines += ["scratch._keep_alive()"] * any("async_load" in line for line in lines)
    body = "".join(f"    {line}\n" for line in lines)
    file = folder / f"program{len(os.listdir(folder))}.py"
    file.write_text(HEAD.format(ctas=[[0]] * (ctas - 1)) + body + TAIL)
    signature = {"source": "*i32", "out": "*i32", "counters": "*i32", "path": "i32", "trips": "i32"}
    source = GluonASTSource(runpy.run_path(str(file))["program"], signature)
    options = {"num_warps": 2, "num_ctas": ctas}
    kernel = triton.compile(source, GPUTarget("cuda", 90, 32), options)
    shape = f"--grid {ctas} --cluster {ctas} --block 64 --shared-bytes {kernel.metadata.shared}"
    buffers = "--arg i32[128]:iota --arg i32[128] --arg i32[64]"
    launches = [
        f"// warpsift: {shape} {buffers} --arg {path} --arg 2 --arg 0 --arg 0\n"
        for path in range(PATHS)
    ]
    return "".join(launches) + kernel.asm["ptx"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = f"{folder}/cache"
        for line in sys.stdin:
            try:
                answer = compiled(json.loads(line), Path(folder))
            except Declined:
                answer = None
            print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()

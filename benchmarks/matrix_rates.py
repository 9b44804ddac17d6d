#!/usr/bin/env python3
"""Times loops of matrix instructions beside NumPy's f32 matmul, each on one thread.

A rate is that of a whole `warpsift check`, with its detectors, less a check of one turn of the same
loop. Times are the least CPU time of several runs.
"""

import argparse
import os
import tempfile
import time
import timeit
from dataclasses import dataclass
from pathlib import Path

# NumPy's BLAS reads this as it loads.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from workloads import DEFAULT_COMMAND, print_header, print_row, timed

THREADS = 256
PRODUCTS_PER_TURN = 4
INPUT_WORDS = 1 << 15
SHARED_BYTES = 40 << 10
BITS = {"f64": 64, "f32": 32, "s32": 32, "tf32": 32, "f16": 16, "bf16": 16, "e4m3": 8, "s8": 8}


@dataclass(frozen=True)
class Loop:
    """A kernel `k(in, out, turns)` of one CTA."""

    name: str
    suffix: str
    source: str
    multiply_adds_per_turn: int


def ptx(registers: int, setup: str, turn: str, bits: int = 32) -> str:
    """Its registers `%r0`... come from `in`, and end in `out`."""
    size = bits // 8
    loads = [f"ld.global.b{bits} %r{i}, [%in+{size * THREADS * i}];" for i in range(registers)]
    stores = [f"st.global.b{bits} [%out+{size * THREADS * i}], %r{i};" for i in range(registers)]
    return f""".version 8.7
.target sm_90a
.address_size 64
.visible .entry k(.param .u64 in, .param .u64 out, .param .u32 turns) {{
.reg .b{bits} %r<{registers}>; .reg .b32 %t, %turns, %at, %word; .reg .b64 %in, %out; .reg .pred %p;
.shared .align 1024 .b8 tiles[{SHARED_BYTES}];
ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; ld.param.u32 %turns, [turns];
mov.u32 %t, %tid.x; mad.wide.u32 %in, %t, {size}, %in; mad.wide.u32 %out, %t, {size}, %out;
{" ".join(loads)}
{setup}
TURN: {turn}
sub.u32 %turns, %turns, 1; setp.ne.u32 %p, %turns, 0; @%p bra TURN;
{" ".join(stores)}
ret;
}}"""


def vector(first: int, count: int) -> str:
    return "{" + ", ".join(f"%r{first + i}" for i in range(count)) + "}"


def mma(m: int, n: int, k: int, factor: str, total: str) -> Loop:
    name = f"mma.sync.aligned.m{m}n{n}k{k}.row.col.{total}.{factor}.{factor}.{total}"
    bits = max(32, BITS[factor])
    sizes = m * k * BITS[factor], k * n * BITS[factor], m * n * BITS[total]
    a, b, c = (size // 32 // bits for size in sizes)
    sums = [vector(a + b + i * c, c) for i in range(PRODUCTS_PER_TURN)]
    turn = " ".join(f"{name} {d}, {vector(0, a)}, {vector(a, b)}, {d};" for d in sums)
    source = ptx(a + b + len(sums) * c, "", turn, bits)
    title = f"mma m{m}n{n}k{k}, {factor} to {total}"
    return Loop(title, "ptx", source, len(sums) * THREADS // 32 * m * n * k)


def wgmma(n: int, factor: str, total: str, k_major: bool = True, a_in: str = "shared") -> Loop:
    """Its tiles have the swizzle of 128 bytes."""
    k, count = 256 // BITS[factor], n * BITS[total] // 64
    fills = [
        f"ld.global.b32 %word, [%in+{at}]; st.shared.b32 [%at+{at}], %word;"
        for at in range(0, SHARED_BYTES, 4 * THREADS)
    ]
    setup = f"""mov.u32 %at, tiles; mad.lo.u32 %at, %t, 4, %at; {" ".join(fills)}
fence.proxy.async; bar.sync 0;"""
    transposes = [int(not k_major)] * (1 + (a_in == "shared")) * (BITS[factor] == 16)
    flags = ", ".join(map(str, [1] + [1, 1] * (total != "s32") + transposes))
    name = f"wgmma.mma_async.sync.aligned.m64n{n}k{k}.{total}.{factor}.{factor}"
    turn = "wgmma.fence.sync.aligned;"
    for i in range(PRODUCTS_PER_TURN):
        tile = 1 << 62 | 64 << 32 | 512 << 16 | i * (2 if k_major else 128)
        a = tile if a_in == "shared" else vector(count, 4)
        turn += f"{name} {vector(0, count)}, {a}, {tile + 512}, {flags};"
    turn += "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
    major = "K" if k_major else "MN"
    title = f"wgmma m64n{n}k{k}, {factor} to {total}, {major}-major, A in {a_in}"
    return Loop(title, "ptx", ptx(count + 4, setup, turn), PRODUCTS_PER_TURN * THREADS // 2 * n * k)


def amd(name: str, chip: str, lanes: int, side: int, k: int, factor: str, rest: str = "") -> Loop:
    total = f"<{side * side // lanes} x float>"
    sums = range(PRODUCTS_PER_TURN)
    phis = [f"%c{i} = phi {total} [%c, %entry], [%d{i}, %turn]" for i in sums]
    operands = f"{factor} %a, {factor} %b, {total}"
    calls = [f"%d{i} = call {total} @llvm.amdgcn.{name}({operands} %c{i}{rest})" for i in sums]
    stores = [
        f"%out{i} = getelementptr [{len(sums)} x {total}], ptr addrspace(1) %out, i32 %t, i32 {i}\n"
        f"store {total} %d{i}, ptr addrspace(1) %out{i}"
        for i in sums
    ]
    loads = [
        f"%{to}.at = getelementptr [3 x <16 x i32>], ptr addrspace(1) %in, i32 %t, i32 {i}\n"
        f"%{to} = load {ty}, ptr addrspace(1) %{to}.at"
        for i, (to, ty) in enumerate([("a", factor), ("b", factor), ("c", total)])
    ]
    lines = [
        'target triple = "amdgcn-amd-amdhsa"',
        "define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %n) #0 {",
        "entry:\n%t = call i32 @llvm.amdgcn.workitem.id.x()",
        *loads,
        "br label %turn\nturn:\n%turns = phi i32 [%n, %entry], [%left, %turn]",
        *phis,
        *calls,
        "%left = sub i32 %turns, 1\n%more = icmp ne i32 %left, 0",
        "br i1 %more, label %turn, label %end\nend:",
        *stores,
        f'ret void\n}}\nattributes #0 = {{ "target-cpu"="{chip}" }}',
    ]
    work = len(sums) * THREADS // lanes * side * side * k
    return Loop(f"{name} on {chip}", "ll", "\n".join(lines), work)


LOOPS = [
    mma(16, 8, 16, "f16", "f32"),
    mma(16, 8, 16, "bf16", "f32"),
    mma(16, 8, 16, "f16", "f16"),
    mma(16, 8, 8, "tf32", "f32"),
    mma(16, 8, 32, "e4m3", "f32"),
    mma(16, 8, 32, "s8", "s32"),
    mma(8, 8, 4, "f64", "f64"),
    wgmma(64, "f16", "f32"),
    wgmma(128, "f16", "f32"),
    wgmma(256, "f16", "f32"),
    wgmma(128, "bf16", "f32", k_major=False),
    wgmma(128, "f16", "f32", k_major=False, a_in="registers"),
    wgmma(128, "tf32", "f32"),
    wgmma(128, "e4m3", "f32"),
    wgmma(128, "s8", "s32"),
    amd("mfma.f32.16x16x16f16", "gfx942", 64, 16, 16, "<4 x half>", ", i32 0" * 3),
    amd("mfma.f32.32x32x8f16", "gfx942", 64, 32, 8, "<4 x half>", ", i32 0" * 3),
    amd("wmma.f32.16x16x16.f16", "gfx1100", 32, 16, 16, "<16 x half>"),
    amd("wmma.f32.16x16x16.f16", "gfx1200", 32, 16, 16, "<8 x half>"),
]


def write_launch(folder: Path, loop: Loop, turns: int) -> Path:
    (folder / f"kernel.{loop.suffix}").write_text(loop.source)
    (folder / "launch.toml").write_text(f"""source = "kernel.{loop.suffix}"
buffers.in = {{ file = "in.npy" }}
buffers.out = {{ dtype = "u32", len = {2 * INPUT_WORDS}, fill = 0 }}
launch = [{{ kernel = "k", grid = 1, block = {THREADS}, args = ["in", "out", {turns}] }}]
""")
    return folder / "launch.toml"


def numpy_rate(repeat: int) -> float:
    a, b = np.ones((2, 1024, 1024), np.float32)
    times = timeit.repeat(lambda: a @ b, timer=time.process_time, number=1, repeat=4 * repeat)
    return 2 * 1024**3 / min(times) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warpsift", type=Path, default=DEFAULT_COMMAND)
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--only", default="", help="the loops with this in their names")
    options = parser.parse_args()

    theirs = numpy_rate(options.repeat)
    print_header(["Product", "GFLOP/s", "Share of NumPy's"])
    print_row(["NumPy, 1024 cubed, f32", f"{theirs:.1f}", ""])
    with tempfile.TemporaryDirectory() as scratch:
        # Positive and normal as any kind of float.
        data = np.random.default_rng(0).integers(0x30, 0x3C, 8 * INPUT_WORDS, np.uint8)
        np.save(Path(scratch) / "in.npy", data)

        def seconds(loop: Loop, turns: int) -> float:
            line = [options.warpsift, "check", write_launch(Path(scratch), loop, turns), "-j", 1]
            return min(timed(line).cpu_s for _ in range(options.repeat))

        for loop in (each for each in LOOPS if options.only in each.name):
            turns = min(2**31 // loop.multiply_adds_per_turn, 2**15)
            extra_s = seconds(loop, 1 + turns) - seconds(loop, 1)
            ours = 2 * turns * loop.multiply_adds_per_turn / extra_s / 1e9
            print_row([loop.name, f"{ours:.1f}", f"{ours / theirs:.2f}"])


if __name__ == "__main__":
    main()

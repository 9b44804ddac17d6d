"""Writes inputs of any size to the current folder. Each function returns its file's name."""

import json
from collections.abc import Callable
from pathlib import Path

from workloads import HERE

PTX_HEADER = ".version 8.0\n.target sm_90\n.address_size 64\n"
LLVM_BARRIER = """fence syncscope("workgroup") release
call void @llvm.amdgcn.s.barrier()
fence syncscope("workgroup") acquire
"""


def written(name: str, text: str) -> str:
    Path(name).write_text(text)
    return name


def repeated(count: int, text: Callable[[int], str]) -> str:
    return "".join(map(text, range(count)))


def buffer(name: str, length: int, fill: object = 0) -> str:
    return f'[buffers.{name}]\ndtype = "u32"\nlen = {length}\nfill = {json.dumps(fill)}\n'


def launch(kernel: str, ctas: int, threads: int, arguments: list[str]) -> str:
    return (
        f'[[launch]]\nkernel = "{kernel}"\ngrid = {ctas}\nblock = {threads}\nargs = {arguments}\n'
    )


def launch_file(ptx: str, tables: str) -> str:
    return written("launch.toml", f'source = "{written("kernel.ptx", ptx)}"\n{tables}')


def reductions(ctas: int, launches: int = 1, is_racy: bool = False) -> str:
    """Each launch has buffers of its own. A racy kernel lacks its first barrier."""
    ptx = (HERE / "opencl" / "reduce" / "kernel.ptx").read_text()
    buffers = repeated(
        launches, lambda i: buffer(f"x{i}", 256 * ctas, "hash") + buffer(f"y{i}", ctas)
    )
    calls = repeated(launches, lambda i: launch("reduce", ctas, 256, [f"x{i}", f"y{i}"]))
    return launch_file(ptx.replace("bar.sync \t0;", "", int(is_racy)), buffers + calls)


def sgemm(is_racy: bool) -> str:
    folder = HERE / "cuda" / "sgemm-1024"
    ptx = (folder / "kernel.ptx").read_text()
    written("kernel.ptx", ptx.replace("bar.sync \t0;", "", int(is_racy)))
    return written("launch.toml", (folder / "launch.toml").read_text())


def lookback(ctas: int) -> str:
    lengths = {"tickets": 1, "states": ctas, "totals": ctas, "prefixes": ctas, "out": 128 * ctas}
    buffers = buffer("in", 128 * ctas, "hash") + "".join(buffer(*each) for each in lengths.items())
    ptx = (HERE / "lookback" / "kernel.ptx").read_text()
    return launch_file(ptx, buffers + launch("lookback_scan", ctas, 128, ["in", *lengths]))


def ptx_kernel(name: str, body: str) -> str:
    """`%own` is a thread's word of shared memory, and `%other` one of the other warp's."""
    return f""".visible .entry {name}(.param .u64 out) .reqntid 64 {{
.shared .align 4 .u32 cells[64];
.reg .b32 %sum, %own, %other, %value;
.reg .b64 %out;
.reg .pred %never;
mov.u32 %sum, %tid.x;
setp.gt.u32 %never, %sum, 64;
ld.param.u64 %out, [out];
mad.wide.u32 %out, %sum, 4, %out;
mov.u32 %value, cells;
mad.lo.u32 %own, %sum, 4, %value;
xor.b32 %other, %sum, 32;
mad.lo.u32 %other, %other, 4, %value;
{body}st.global.u32 [%out], %sum;
ret;
}}
"""


def ptx_swap(is_racy: bool) -> str:
    barrier = "" if is_racy else "bar.sync 0;\n"
    read = "ld.shared.u32 %value, [%other];\nadd.u32 %sum, %sum, %value;\n"
    return f"st.shared.u32 [%own], %sum;\n{barrier}{read}bar.sync 0;\n"


def ptx_swaps(swaps: int, kernels: int = 1, is_racy: bool = False) -> str:
    """Two warps swap values so many times, with no loop."""
    body = swaps * ptx_swap(is_racy)
    return written("swaps.ptx", PTX_HEADER + repeated(kernels, lambda i: ptx_kernel(f"k{i}", body)))


def racy_launches(kernels: int) -> str:
    """One job, in which each launch has its own kernel, buffer and race."""
    ptx = Path(ptx_swaps(1, kernels, is_racy=True)).read_text()
    buffers = repeated(kernels, lambda i: buffer(f"y{i}", 64))
    return launch_file(
        ptx, buffers + repeated(kernels, lambda i: launch(f"k{i}", 1, 64, [f"y{i}"]))
    )


def nested_loops(depth: int) -> str:
    starts = repeated(depth, lambda i: f"L{i}: add.u32 %sum, %sum, 1;\n")
    ends = repeated(depth, lambda i: f"@%never bra L{depth - 1 - i};\n")
    return written("loops.ptx", PTX_HEADER + ptx_kernel("k", starts + ends))


def llvm_swaps(swaps: int) -> str:
    def swap(i: int) -> str:
        store = f"store i32 %sum{i}, ptr addrspace(3) %own\n"
        load = f"%value{i} = load i32, ptr addrspace(3) %other\n"
        return (
            f"{store}{LLVM_BARRIER}{load}{LLVM_BARRIER}%sum{i + 1} = add i32 %sum{i}, %value{i}\n"
        )

    text = f"""target triple = "amdgcn-amd-amdhsa"
@cells = internal addrspace(3) global [128 x i32] poison, align 4
declare void @llvm.amdgcn.s.barrier()
declare i32 @llvm.amdgcn.workitem.id.x()
define amdgpu_kernel void @k(ptr addrspace(1) %out) "target-cpu"="gfx942" {{
%sum0 = call i32 @llvm.amdgcn.workitem.id.x()
%peer = xor i32 %sum0, 64
%own = getelementptr i32, ptr addrspace(3) @cells, i32 %sum0
%other = getelementptr i32, ptr addrspace(3) @cells, i32 %peer
%to = getelementptr i32, ptr addrspace(1) %out, i32 %sum0
{repeated(swaps, swap)}store i32 %sum{swaps}, ptr addrspace(1) %to
ret void
}}
"""
    return written("swaps.ll", text)


def scenario_swaps(swaps: int, cases: int = 1) -> str:
    swap = "cells[tid] = out[tid]\nbarrier cta\nout[tid] = cells[tid ^ 32]\nbarrier cta\n"
    kernel = f"kernel k block 64 {{\nshared cells: i32[64]\n{swaps * swap}}}\n"
    rows = repeated(cases, lambda i: f'case "{i}" expect clean\n')
    return written("swaps.sift", f"global out: i32[64] = iota\n{kernel}{rows}")


def source_swaps(name: str, kernels: int) -> str:
    body = """(int *out) {
  __shared__ int cells[64];
  cells[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = cells[threadIdx.x ^ 32];
}
"""
    header = "#include <hip/hip_runtime.h>\n" if name.endswith(".hip") else ""
    return written(name, header + repeated(kernels, lambda i: f"__global__ void k{i}{body}"))


def tickets(draws: int) -> str:
    """Two threads each draw so many tickets, in C(2 * draws, draws) orders."""
    body = f"for i in 0..{draws} {{ out[cta] += atomic_add(next, 1, acq_rel) }}"
    return written(
        "tickets.sift", f"global next: i32\nglobal out: i32[2]\nkernel k grid 2 {{ {body} }}"
    )


def litmus_tests(count: int) -> str:
    """The names of all the files."""
    text = (HERE.parent / "examples" / "litmus" / "message.litmus").read_text()
    return " ".join(written(f"{i}.litmus", text.replace("42", str(i + 1))) for i in range(count))


def test_suite(tests: int) -> str:
    text = f"""import sys
import pytest
sys.path.append({str(HERE / "programs")!r})
from rows import with_triton
@pytest.mark.parametrize("number", range({tests}))
def test_rows(number):
    with_triton(1, 64, "cuda")
"""
    return written("test_rows.py", text)

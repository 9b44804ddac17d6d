"""Prints TVM's LLVM IR for a transpose through LDS on gfx942, with a comment that states its launch."""

import tvm
import tvm_ffi
from tvm import te

SIDE, TILE = 64, 16


def main() -> None:
    # TVM would otherwise want ROCm's linker and libraries, which the IR does not need.
    tvm_ffi.register_global_func("tvm_callback_rocm_link", lambda code: code, override=True)
    tvm_ffi.register_global_func("tvm_callback_rocm_bitcode_path", list, override=True)

    source = te.placeholder((SIDE, SIDE), name="source")
    result = te.compute((SIDE, SIDE), lambda i, j: source[j, i], name="result")
    schedule = tvm.s_tir.Schedule(te.create_prim_func([source, result]))
    block = schedule.get_sblock("result")
    rows, columns = schedule.get_loops(block)
    (tile_row, row), (tile_column, column) = (
        schedule.split(loop, [None, TILE]) for loop in (rows, columns)
    )
    schedule.reorder(tile_row, tile_column, row, column)
    schedule.bind(tile_row, "blockIdx.y")
    schedule.bind(tile_column, "blockIdx.x")
    staged = schedule.cache_read(block, 0, "shared")
    schedule.compute_at(staged, tile_column)
    for part in (staged, block):
        schedule.bind(schedule.fuse(*schedule.get_loops(part)[-2:]), "threadIdx.x")

    target = tvm.target.Target({"kind": "rocm", "mcpu": "gfx942"}, host="llvm")
    module = tvm.tirx.build(schedule.mod, target=target)
    print(f"; warpsift: --grid {SIDE // TILE},{SIDE // TILE} --block {TILE * TILE}")
    print(module.imports[0].inspect_source("llvm"))


if __name__ == "__main__":
    main()

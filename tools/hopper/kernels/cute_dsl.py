"""Kernels in CUTLASS's Python DSL. `bug` names a mistake to plant, or is empty."""

# These compilers give annotations a meaning of their own.
# mypy: allow-untyped-defs

import cutlass
from cutlass import (
    Float16,
    Float32,
    Int64,
    const_expr,
    cute,
    memory,
    pipeline,
    tensor_utils,
)
from cutlass.cute.nvgpu import cpasync, warpgroup
from cutlass.utils import hopper_helpers as hopper

TILE = (64, 64, 64)
STAGES = 2
ROWS = tensor_utils.LayoutEnum.ROW_MAJOR


def matrix(pointer, rows, columns):
    return cute.make_tensor(pointer, cute.make_layout((rows, columns), stride=(columns, 1)))


def threads(count):
    return pipeline.CooperativeGroup(pipeline.Agent.Thread, count)


class Gemm:
    """C = A times B transposed. One warp loads, and each consumer warpgroup has 64 rows."""

    def __init__(self, m, n, k, consumers=1, cluster=1, bug=""):
        self.m, self.n, self.k = m, n, k
        self.consumers, self.cluster, self.bug = consumers, cluster, bug
        self.tile = (64 * consumers, 64, 64)

    @cute.jit
    def __call__(self, a: cute.Pointer, b: cute.Pointer, c: cute.Pointer):
        major = ROWS.sm90_mma_major_mode()
        mma = hopper.make_trivial_tiled_mma(
            Float16, Float16, major, major, Float32, (self.consumers, 1, 1), (64, 64)
        )
        la = hopper.make_smem_layout_a(ROWS, self.tile, Float16, STAGES)
        lb = hopper.make_smem_layout_b(ROWS, self.tile, Float16, STAGES)
        lc = hopper.make_smem_layout_epi(Float16, ROWS, self.tile[:2], 1)
        first = (None, None, 0)
        load = cpasync.CopyBulkTensorTileG2SOp()
        spread = cpasync.CopyBulkTensorTileG2SMulticastOp() if self.cluster > 1 else load
        ta, ma = cpasync.make_tiled_tma_atom(
            load, matrix(a, self.m, self.k), cute.slice_(la, first), (self.tile[0], 64)
        )
        tb, mb = cpasync.make_tiled_tma_atom(
            spread, matrix(b, self.n, self.k), cute.slice_(lb, first), (64, 64), self.cluster
        )
        tc, mc = cpasync.make_tiled_tma_atom(
            cpasync.CopyBulkTensorTileS2GOp(),
            matrix(c, self.m, self.n),
            cute.slice_(lc, first),
            self.tile[:2],
        )
        self.gemm(ta, ma, tb, mb, tc, mc, mma, la, lb, lc).launch(
            grid=(self.m // self.tile[0], self.n // 64, 1),
            block=(128 * (self.consumers + 1), 1, 1),
            cluster=(self.cluster, 1, 1),
        )

    @cute.kernel
    def gemm(self, ta, ma, tb, mb, tc, mc, mma, la, lb, lc):
        tid, _, _ = cute.arch.thread_idx()
        x, y, _ = cute.arch.block_idx()
        warp = cute.arch.make_warp_uniform(cute.arch.warp_idx())
        rank = cute.arch.make_warp_uniform(cute.arch.block_idx_in_cluster())
        smem = memory.SmemAllocator()
        barriers = smem.allocate_array(Int64, 2 * STAGES)
        sa = smem.allocate_tensor(Float16, la.outer, 1024, la.inner)
        sb = smem.allocate_tensor(Float16, lb.outer, 1024, lb.inner)
        sc = smem.allocate_tensor(Float16, lc.outer, 1024, lc.inner)
        pipe = pipeline.PipelineTmaAsync.create(
            barrier_storage=barriers,
            num_stages=STAGES,
            producer_group=threads(1),
            consumer_group=threads(4 * self.consumers * self.cluster),
            tx_count=2 * 64 * (self.tile[0] + 64),
            cta_layout_vmnk=cute.make_layout((1, self.cluster, 1, 1)),
        )
        alone, steps = cute.make_layout(1), self.k // 64
        ga = cute.local_tile(ma, (self.tile[0], 64), (x, None))
        gb = cute.local_tile(mb, (64, 64), (y, None))
        to_a, from_a = cpasync.tma_partition(
            ta, 0, alone, cute.group_modes(sa, 0, 2), cute.group_modes(ga, 0, 2)
        )
        to_b, from_b = cpasync.tma_partition(
            tb,
            rank,
            cute.make_layout(self.cluster),
            cute.group_modes(sb, 0, 2),
            cute.group_modes(gb, 0, 2),
        )
        mask = cutlass.Int16(2**self.cluster - 1) if const_expr(self.cluster > 1) else None

        if warp == 0:
            put = pipeline.make_pipeline_state(pipeline.PipelineUserType.Producer, STAGES)
            for step in cutlass.range(steps, unroll=1):
                pipe.producer_acquire(put)
                full = pipe.producer_get_barrier(put)
                cute.copy(ta, from_a[None, step], to_a[None, put.index], tma_bar_ptr=full)
                cute.copy(
                    tb, from_b[None, step], to_b[None, put.index], tma_bar_ptr=full, mcast_mask=mask
                )
                put.advance()
            if const_expr(self.bug != "no-tail"):
                pipe.producer_tail(put)

        if warp >= 4:
            part = mma.get_slice(tid - 128)
            fa = mma.make_fragment_A(part.partition_A(sa))
            fb = mma.make_fragment_B(part.partition_B(sb))
            acc = cute.make_rmem_tensor(mma.partition_shape_C(self.tile[:2]), Float32)
            acc.fill(0.0)
            get = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, STAGES)
            mma.set(warpgroup.Field.ACCUMULATE, True)
            for _ in cutlass.range(steps, unroll=1):
                pipe.consumer_wait(get)
                warpgroup.fence()
                stage = (None, None, None, get.index)
                cute.gemm(mma, acc, fa[stage], fb[stage], acc)
                warpgroup.commit_group()
                if const_expr(self.bug == "early-release"):
                    pipe.consumer_release(get)
                warpgroup.wait_group(0)
                if const_expr(self.bug != "early-release"):
                    pipe.consumer_release(get)
                get.advance()

            store = cute.make_tiled_copy_C(hopper.get_smem_store_op(ROWS, Float16, Float32), mma)
            half = cute.make_rmem_tensor(acc.shape, Float16)
            half.store(acc.load().to(Float16))
            to_c = store.get_slice(tid - 128).partition_D(sc)
            cute.copy(store, store.retile(half), to_c[None, None, None, 0])
            if const_expr(self.bug != "no-proxy-fence"):
                cute.arch.fence_view_async_shared()
            cute.arch.barrier(barrier_id=1, number_of_threads=128 * self.consumers)
            gc = cute.local_tile(mc, self.tile[:2], (x, None))
            from_c, out = cpasync.tma_partition(
                tc, 0, alone, cute.group_modes(sc, 0, 2), cute.group_modes(gc, 0, 2)
            )
            if warp == 4:
                cute.copy(tc, from_c[None, 0], out[None, y])
                cute.arch.cp_async_bulk_commit_group()
                cute.arch.cp_async_bulk_wait_group(0, read=True)


class ColumnSums:
    """Sums the rows of a matrix of 128 columns, which one warp stages for four others."""

    def __init__(self, rows, bug=""):
        self.rows, self.bug = rows, bug

    @cute.jit
    def __call__(self, x: cute.Pointer, sums: cute.Pointer):
        self.column_sums(matrix(x, self.rows, 128), matrix(sums, 1, 128)).launch(
            grid=(1, 1, 1), block=(160, 1, 1)
        )

    @cute.kernel
    def column_sums(self, x, sums):
        tid, _, _ = cute.arch.thread_idx()
        smem = memory.SmemAllocator()
        barriers = smem.allocate_array(Int64, 2 * STAGES)
        staged = smem.allocate_tensor(Float32, cute.make_layout((128, STAGES)), 16)
        pipe = pipeline.PipelineAsync.create(
            barrier_storage=barriers,
            num_stages=STAGES,
            producer_group=threads(32),
            consumer_group=threads(96 if self.bug == "short-count" else 128),
        )
        if tid >= 128:
            put = pipeline.make_pipeline_state(pipeline.PipelineUserType.Producer, STAGES)
            for row in cutlass.range(self.rows, unroll=1):
                pipe.producer_acquire(put)
                for part in cutlass.range_constexpr(4):
                    column = 32 * part + tid - 128
                    staged[column, put.index] = x[row, column]
                pipe.producer_commit(put)
                put.advance()
        else:
            get = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, STAGES)
            total = Float32(0)
            for _ in cutlass.range(self.rows, unroll=1):
                pipe.consumer_wait(get)
                total += staged[tid, get.index]
                pipe.consumer_release(get)
                get.advance()
            sums[0, tid] = total

"""Kernels in TileLang, which chooses the copies, the barriers and the warps' roles itself."""

# These compilers give annotations a meaning of their own.
# mypy: allow-untyped-defs

import tilelang.language as T


def gemm(m, n, k, stages=2, threads=128, dtype="float16", total="float32", rows=64):
    """C = A times B transposed."""

    @T.prim_func
    def main(a: T.Tensor((m, k), dtype), b: T.Tensor((n, k), dtype), c: T.Tensor((m, n), total)):
        with T.Kernel(T.ceildiv(m, rows), T.ceildiv(n, 64), threads=threads) as (x, y):
            sa = T.alloc_shared((rows, 64), dtype)
            sb = T.alloc_shared((64, 64), dtype)
            sc = T.alloc_shared((rows, 64), total)
            acc = T.alloc_fragment((rows, 64), total)
            T.clear(acc)
            for step in T.Pipelined(T.ceildiv(k, 64), num_stages=stages):
                T.copy(a[x * rows, step * 64], sa)
                T.copy(b[y * 64, step * 64], sb)
                T.gemm(sa, sb, acc, transpose_B=True)
            T.copy(acc, sc)
            T.copy(sc, c[x * rows, y * 64])

    return main


def split_k(m, n, k, parts):
    """C += A times B, with the sum over k shared between CTAs."""

    @T.prim_func
    def main(
        a: T.Tensor((m, k), "float16"),
        b: T.Tensor((k, n), "float16"),
        c: T.Tensor((m, n), "float32"),
    ):
        with T.Kernel(m // 64, n // 64, parts, threads=128) as (x, y, z):
            sa = T.alloc_shared((64, 32), "float16")
            sb = T.alloc_shared((32, 64), "float16")
            acc = T.alloc_fragment((64, 64), "float32")
            T.clear(acc)
            for step in T.Pipelined(k // parts // 32, num_stages=3):
                T.copy(a[x * 64, z * (k // parts) + step * 32], sa)
                T.copy(b[z * (k // parts) + step * 32, y * 64], sb)
                T.gemm(sa, sb, acc)
            for i, j in T.Parallel(64, 64):
                T.atomic_add(c[x * 64 + i, y * 64 + j], acc[i, j])

    return main


def attention(queries, keys, scale):
    """One head of 64 dimensions, with a running softmax in base 2."""

    @T.prim_func
    def main(
        q: T.Tensor((queries, 64), "float16"),
        k: T.Tensor((keys, 64), "float16"),
        v: T.Tensor((keys, 64), "float16"),
        o: T.Tensor((queries, 64), "float16"),
    ):
        with T.Kernel(queries // 64, threads=128) as x:
            sq = T.alloc_shared((64, 64), "float16")
            sk = T.alloc_shared((64, 64), "float16")
            sv = T.alloc_shared((64, 64), "float16")
            so = T.alloc_shared((64, 64), "float16")
            scores = T.alloc_fragment((64, 64), "float32")
            weights = T.alloc_fragment((64, 64), "float16")
            acc = T.alloc_fragment((64, 64), "float32")
            top = T.alloc_fragment((64,), "float32")
            fade = T.alloc_fragment((64,), "float32")
            part = T.alloc_fragment((64,), "float32")
            total = T.alloc_fragment((64,), "float32")
            T.copy(q[x * 64, 0], sq)
            T.clear(acc)
            T.clear(total)
            T.fill(top, -T.infinity("float32"))
            for step in T.Pipelined(keys // 64, num_stages=2):
                T.copy(k[step * 64, 0], sk)
                T.gemm(sq, sk, scores, transpose_B=True, clear_accum=True)
                T.copy(top, fade)
                T.reduce_max(scores, top, dim=1, clear=False)
                for i in T.Parallel(64):
                    fade[i] = T.exp2((fade[i] - top[i]) * scale)
                for i, j in T.Parallel(64, 64):
                    scores[i, j] = T.exp2((scores[i, j] - top[i]) * scale)
                T.reduce_sum(scores, part, dim=1)
                for i in T.Parallel(64):
                    total[i] = total[i] * fade[i] + part[i]
                for i, j in T.Parallel(64, 64):
                    acc[i, j] *= fade[i]
                T.copy(scores, weights)
                T.copy(v[step * 64, 0], sv)
                T.gemm(weights, sv, acc)
            for i, j in T.Parallel(64, 64):
                acc[i, j] /= total[i]
            T.copy(acc, so)
            T.copy(so, o[x * 64, 0])

    return main


def rms_norm(rows, columns):
    """Each row over its root mean square, by a reduction across warps."""

    @T.prim_func
    def main(x: T.Tensor((rows, columns), "float32"), y: T.Tensor((rows, columns), "float32")):
        with T.Kernel(rows // 2, threads=128) as block:
            staged = T.alloc_shared((2, columns), "float32")
            squares = T.alloc_fragment((2, columns), "float32")
            sums = T.alloc_fragment((2,), "float32")
            T.copy(x[block * 2, 0], staged)
            for i, j in T.Parallel(2, columns):
                squares[i, j] = staged[i, j] * staged[i, j]
            T.reduce_sum(squares, sums, dim=1)
            for i, j in T.Parallel(2, columns):
                y[block * 2 + i, j] = staged[i, j] * T.rsqrt(sums[i] / columns)

    return main


def row_scan(rows, columns):
    """Running sums along each row, eight rows at a time through the same two buffers."""

    @T.prim_func
    def main(x: T.Tensor((rows, columns), "float32"), y: T.Tensor((rows, columns), "float32")):
        with T.Kernel(1, threads=128):
            staged = T.alloc_shared((8, columns), "float32")
            sums = T.alloc_shared((8, columns), "float32")
            for step in T.serial(rows // 8):
                T.copy(x[step * 8, 0], staged)
                T.cumsum(staged, sums, dim=1)
                T.copy(sums, y[step * 8, 0])

    return main

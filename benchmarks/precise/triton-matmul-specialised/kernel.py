import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Persistent. The matrices are descriptors from the host, and `b` is stored transposed."""
    across = n // BN
    for tile in tl.range(
        tl.program_id(0), m // BM * across, tl.num_programs(0), warp_specialize=True
    ):
        row, column = tile // across * BM, tile % across * BN
        total = tl.zeros((BM, BN), tl.float32)
        for start in range(0, k, BK):
            total = tl.dot(a.load([row, start]), b.load([column, start]).T, total)
        c.store([row, column], total)

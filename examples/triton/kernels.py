"""Everyday Triton kernels. Nothing here knows of warpsift."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    tl.store(out + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


@triton.jit
def softmax(x, out, rows, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0)):
        values = tl.load(x + row * width + columns, inside, -float("inf")).to(tl.float32)
        weights = tl.exp(values - tl.max(values))
        tl.store(out + row * width + columns, weights / tl.sum(weights), inside)


@triton.jit
def dropout(x, out, count, chance, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    is_kept = tl.rand(seed, at) > chance
    tl.store(
        out + at, tl.where(is_kept, tl.load(x + at, at < count) / (1 - chance), 0.0), at < count
    )


@triton.jit
def product_tile(a, b, c, m, n, k, tile, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tile // tl.cdiv(n, BN) * BM + tl.arange(0, BM)[:, None]
    columns = tile % tl.cdiv(n, BN) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        inner = start + tl.arange(0, BK)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0.0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    product_tile(a, b, c, m, n, k, tl.program_id(0), BM, BN, BK)


@triton.jit
def persistent_matmul(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tiles = tl.cdiv(m, BM) * tl.cdiv(n, BN)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        product_tile(a, b, c, m, n, k, tile, BM, BN, BK)


@triton.jit
def grouped_matmul(addresses, sizes, groups, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each row of `addresses` holds those of f16 `a` and `b` and of f32 `c`."""
    for group in range(groups):
        a = tl.load(addresses + 3 * group).to(tl.pointer_type(tl.float16))
        b = tl.load(addresses + 3 * group + 1).to(tl.pointer_type(tl.float16))
        c = tl.load(addresses + 3 * group + 2).to(tl.pointer_type(tl.float32))
        m = tl.load(sizes + 3 * group)
        n = tl.load(sizes + 3 * group + 1)
        k = tl.load(sizes + 3 * group + 2)
        for tile in range(tl.program_id(0), tl.cdiv(m, BM) * tl.cdiv(n, BN), tl.num_programs(0)):
            product_tile(a, b, c, m, n, k, tile, BM, BN, BK)


@triton.jit
def descriptor_matmul(
    a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPECIALISE: tl.constexpr
):
    """Persistent. `b` is stored transposed."""
    across = tl.cdiv(n, BN)
    tiles = tl.cdiv(m, BM) * across
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), warp_specialize=SPECIALISE):
        row, column = tile // across * BM, tile % across * BN
        total = tl.zeros((BM, BN), tl.float32)
        for start in range(0, k, BK):
            total = tl.dot(a.load([row, start]), b.load([column, start]).T, total)
        c.store([row, column], total)


@triton.jit
def device_descriptor_matmul(
    a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPECIALISE: tl.constexpr
):
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [BN, BK])
    result = tl.make_tensor_descriptor(c, [m, n], [n, 1], [BM, BN])
    descriptor_matmul(left, right, result, m, n, k, BM, BN, BK, SPECIALISE)


@triton.jit
def layer_norm(x, weight, bias, out, means, scales, width, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    inside = columns < width
    values = tl.load(x + row * width + columns, inside, 0.0).to(tl.float32)
    mean = tl.sum(values) / width
    centred = tl.where(inside, values - mean, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred) / width + 1e-5)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    result = centred * scale * tl.load(weight + columns, inside) + tl.load(bias + columns, inside)
    tl.store(out + row * width + columns, result, inside)


@triton.jit
def layer_norm_backward(
    x, weight, dy, means, scales, dx, sums, locks, width, GROUPS: tl.constexpr, BLOCK: tl.constexpr
):
    """Each group of rows adds its gradients of the weight and the bias to `sums`, under a lock."""
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    inside, scale = columns < width, tl.load(scales + row)
    values = tl.load(x + row * width + columns, inside, 0.0).to(tl.float32)
    gradient = tl.load(dy + row * width + columns, inside, 0.0).to(tl.float32)
    normal = tl.where(inside, (values - tl.load(means + row)) * scale, 0.0)
    weighted = gradient * tl.load(weight + columns, inside, 0.0).to(tl.float32)
    correction = (normal * tl.sum(normal * weighted) + tl.sum(weighted)) / width
    tl.store(dx + row * width + columns, (weighted - correction) * scale, inside)
    group = row % GROUPS
    own = sums + 2 * group * width + columns
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    # One thread takes the lock. On AMD, the barrier that Triton 3.9 puts here orders only LDS.
    tl.debug_barrier()
    tl.store(own, tl.load(own, inside) + gradient * normal, inside)
    tl.store(own + width, tl.load(own + width, inside) + gradient, inside)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


@triton.jit
def column_sums(x, out, rows, width, BM: tl.constexpr, BN: tl.constexpr):
    columns = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, rows, BM):
        row = start + tl.arange(0, BM)[:, None]
        total += tl.load(x + row * width + columns, (row < rows) & (columns < width), 0.0)
    tl.store(out + columns, tl.sum(total, 0), columns < width)


@triton.jit
def attention(q, k, v, out, length, scale, DEPTH: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Causal, with a running softmax. `length` is a multiple of both blocks."""
    head = tl.program_id(1) * length * DEPTH + tl.arange(0, DEPTH)[None, :]
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    queries = tl.load(q + head + rows[:, None] * DEPTH)
    highest = tl.full((BM,), -float("inf"), tl.float32)
    weight = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, DEPTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BM, BN):
        columns = start + tl.arange(0, BN)
        scores = tl.dot(queries, tl.load(k + head + columns[:, None] * DEPTH).T) * scale
        scores = tl.where(rows[:, None] >= columns[None, :], scores, -1e9)
        raised = tl.maximum(highest, tl.max(scores, 1))
        shares, decay = tl.exp(scores - raised[:, None]), tl.exp(highest - raised)
        values = tl.load(v + head + columns[:, None] * DEPTH)
        total = tl.dot(shares.to(values.dtype), values, total * decay[:, None])
        weight, highest = weight * decay + tl.sum(shares, 1), raised
    tl.store(out + head + rows[:, None] * DEPTH, total / weight[:, None])


@triton.jit
def transpose(x, out, rows, width, BM: tl.constexpr, BN: tl.constexpr):
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    for start in range(0, width, BN):
        column = start + tl.arange(0, BN)[None, :]
        tl.store(out + column * rows + row, tl.load(x + row * width + column))


@triton.jit
def running_sums(x, out, width, BLOCK: tl.constexpr):
    carried = 0.0
    for start in range(0, width, BLOCK):
        at = tl.program_id(0) * width + start + tl.arange(0, BLOCK)
        values = tl.load(x + at).to(tl.float32)
        tl.store(out + at, carried + tl.cumsum(values))
        carried += tl.sum(values)


@triton.jit
def ticketed_sums(x, counter, tickets, out, BM: tl.constexpr, BN: tl.constexpr):
    """Each program takes the next tile, and sums it along both axes."""
    ticket = tl.atomic_add(counter, 1, sem="relaxed")
    rows, columns = tl.arange(0, BM), tl.arange(0, BN)
    tile = tl.load(x + (ticket * BM + rows[:, None]) * BN + columns).to(tl.float32)
    tl.store(out + ticket * (BM + BN) + rows, tl.sum(tile, 1))
    tl.store(out + ticket * (BM + BN) + BM + columns, tl.sum(tile, 0))
    tl.store(tickets + ticket, ticket)

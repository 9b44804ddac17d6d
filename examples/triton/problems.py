"""Inputs for each of `kernels.py`, and what NumPy says that the outputs must be.

A workload takes `Data` and a configuration. It returns a function that launches its kernels, and
pairs of an output and its right value. `scale` multiplies the size of the problem.
"""

import kernels
import numpy as np
import triton
import triton.language as tl
from triton import cdiv
from triton.tools.tensor_descriptor import TensorDescriptor

#: Types that NumPy lacks are the upper bytes of a wider float.
_CUT_FROM = {
    "bf16": (np.float32, np.int16, tl.bfloat16),
    "e5m2": (np.float16, np.int8, tl.float8e5),
}
_PLAIN = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


class Data:
    """`wrap` turns an array into a kernel's argument that shares its memory."""

    def __init__(self, wrap, dtype="f16", scale=1):
        self.wrap, self.dtype, self.scale = wrap, dtype, scale
        self._random = np.random.default_rng(0)

    def input(self, *shape):
        """The argument and its values: halves from -2 to 2, which every type holds exactly."""
        values = self._random.integers(-4, 5, shape) / 2
        if self.dtype in _PLAIN:
            return self.wrap(values.astype(_PLAIN[self.dtype])), values
        wide, bits, dtype = _CUT_FROM[self.dtype]
        upper = values.astype(wide).view(bits)[..., 1::2].copy()
        return triton.reinterpret(self.wrap(upper), dtype), values

    def output(self, *shape, dtype=np.float32):
        array = np.zeros(shape, dtype)
        return self.wrap(array), array


def verify(pairs, tolerance=1e-4):
    for got, wanted in pairs:
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def add(data, BLOCK=1024, **options):
    count = 5000 * data.scale**2
    (x, xs), (y, ys), (out, got) = data.input(count), data.input(count), data.output(count)
    kernel = kernels.add[(cdiv(count, BLOCK),)]
    return lambda: kernel(x, y, out, count, BLOCK, **options), [(got, xs + ys)]


def _softmax(values):
    weights = np.exp(values - values.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def softmax(data, BLOCK=1024, **options):
    rows, width = 6 * data.scale**2, BLOCK * 3 // 4
    (x, xs), (out, got) = data.input(rows, width), data.output(rows, width)
    kernel = kernels.softmax[(rows // 3,)]
    return lambda: kernel(x, out, rows, width, BLOCK, **options), [(got, _softmax(xs))]


def _philox(seed, counters):
    """The first word of Philox 4x32 with ten rounds, as `tl.rand` makes a fraction of it."""
    words = [counters.astype(np.uint64), *np.zeros((3, len(counters)), np.uint64)]
    low = 2**32 - 1
    for turn in range(10):
        keys = (seed + turn * 0x9E3779B9) & low, turn * 0xBB67AE85 & low
        first, second = words[2] * 0xCD9E8D57, words[0] * 0xD2511F53
        mixed = first >> 32 ^ words[1] ^ keys[0], second >> 32 ^ words[3] ^ keys[1]
        words = [mixed[0], first & low, mixed[1], second & low]
    return np.minimum(words[0], low - words[0]) / 2**31


def dropout(data, BLOCK=1024, **options):
    count, seed = 5000 * data.scale**2, 123
    (x, xs), (out, got) = data.input(count), data.output(count)
    wanted = np.where(_philox(seed, np.arange(count)) > 0.5, 2 * xs, 0)
    kernel = kernels.dropout[(cdiv(count, BLOCK),)]
    return lambda: kernel(x, out, count, 0.5, seed, BLOCK, **options), [(got, wanted)]


def _matmul(function, data, programs, BM=64, BN=64, BK=32, **options):
    m, n, k = 144 * data.scale, 80 * data.scale, 176 * data.scale
    (a, left), (b, right), (c, got) = data.input(m, k), data.input(k, n), data.output(m, n)
    kernel = function[(programs or cdiv(m, BM) * cdiv(n, BN),)]
    return lambda: kernel(a, b, c, m, n, k, BM, BN, BK, **options), [(got, left @ right)]


def matmul(data, **configuration):
    return _matmul(kernels.matmul, data, None, **configuration)


def persistent_matmul(data, **configuration):
    return _matmul(kernels.persistent_matmul, data, 2 * data.scale, **configuration)


def descriptor_matmul(data, BM=64, BN=64, BK=32, SPECIALISE=False, **options):
    m, n, k = 144 * data.scale, 80 * data.scale, 176 * data.scale
    (a, left), (b, right), (c, got) = data.input(m, k), data.input(n, k), data.output(m, n)
    blocks = [(a, [BM, BK]), (b, [BN, BK]), (c, [BM, BN])]
    described = [TensorDescriptor.from_tensor(tensor, block) for tensor, block in blocks]
    kernel = kernels.descriptor_matmul[(2 * data.scale,)]
    arguments = *described, m, n, k, BM, BN, BK, SPECIALISE
    return lambda: kernel(*arguments, **options), [(got, left @ right.T)]


def device_descriptor_matmul(data, BM=64, BN=64, BK=32, SPECIALISE=False, **options):
    m, n, k = 144 * data.scale, 80 * data.scale, 176 * data.scale
    (a, left), (b, right), (c, got) = data.input(m, k), data.input(n, k), data.output(m, n)
    kernel = kernels.device_descriptor_matmul[(2 * data.scale,)]
    return lambda: kernel(a, b, c, m, n, k, BM, BN, BK, SPECIALISE, **options), [
        (got, left @ right.T)
    ]


def grouped_matmul(data, BM=64, BN=64, BK=32, **options):
    sizes = np.array([[96, 64, 64], [32, 80, 48], [64, 16, 96]], np.int32) * data.scale
    groups = [(data.input(m, k), data.input(k, n), data.output(m, n)) for m, n, k in sizes]

    def launch():
        table = np.array([[tensor.data_ptr() for tensor, _ in group] for group in groups])
        kernel = kernels.grouped_matmul[(2 * data.scale,)]
        kernel(data.wrap(table), data.wrap(sizes), len(sizes), BM, BN, BK, **options)

    return launch, [(c, a @ b) for (_, a), (_, b), (_, c) in groups]


def _normalised(values):
    mean = values.mean(1, keepdims=True)
    scale = 1 / np.sqrt(values.var(1, keepdims=True) + 1e-5)
    return (values - mean) * scale, mean[:, 0], scale[:, 0]


def layer_norm(data, BLOCK=1024, **options):
    rows, width = 4 * data.scale**2, BLOCK * 3 // 4
    (x, xs), (weight, ws), (bias, bs) = (
        data.input(rows, width),
        data.input(width),
        data.input(width),
    )
    outs, gots = zip(data.output(rows, width), data.output(rows), data.output(rows))
    normal, mean, scale = _normalised(xs)
    kernel = kernels.layer_norm[(rows,)]
    pairs = list(zip(gots, [normal * ws + bs, mean, scale]))
    return lambda: kernel(x, weight, bias, *outs, width, BLOCK, **options), pairs


def layer_norm_backward(data, BLOCK=1024, **options):
    rows, groups, width = 4 * data.scale**2, 2 * data.scale, BLOCK * 3 // 4
    (x, xs), (dy, dys) = data.input(rows, width), data.input(rows, width)
    (weight, ws), (locks, _) = data.input(width), data.output(groups, dtype=np.int32)
    (dx, got), (sums, partial) = data.output(rows, width), data.output(groups, 2 * width)
    totals, got_totals = data.output(2, width)
    normal, mean, scale = _normalised(xs)
    saved = [data.wrap(statistic.astype(np.float32)) for statistic in (mean, scale)]

    def launch():
        partial[:] = 0
        arguments = x, weight, dy, *saved, dx, sums, locks, width, groups, BLOCK
        kernels.layer_norm_backward[(rows,)](*arguments, **options)
        kernels.column_sums[(cdiv(2 * width, 128),)](sums, totals, groups, 2 * width, 8, 128)

    weighted = dys * ws
    correction = normal * (normal * weighted).mean(1)[:, None] + weighted.mean(1)[:, None]
    wanted_totals = [(dys * normal).sum(0), dys.sum(0)]
    return launch, [(got, (weighted - correction) * scale[:, None]), (got_totals, wanted_totals)]


def attention(data, BM=64, BN=32, DEPTH=64, **options):
    shape = heads, length, _ = data.scale, 128 * data.scale, DEPTH
    (q, qs), (k, ks), (v, vs) = (data.input(*shape) for _ in range(3))
    (out, got), scale = data.output(*shape), DEPTH**-0.5
    scores = np.where(np.tri(length), qs @ ks.swapaxes(1, 2) * scale, -np.inf)
    kernel = kernels.attention[(length // BM, heads)]
    pairs = [(got, _softmax(scores) @ vs)]
    return lambda: kernel(q, k, v, out, length, scale, DEPTH, BM, BN, **options), pairs


def transpose(data, BM=32, BN=32, **options):
    rows, width = 2 * BM * data.scale, 3 * BN * data.scale
    (x, xs), (out, got) = data.input(rows, width), data.output(width, rows)
    kernel = kernels.transpose[(rows // BM,)]
    return lambda: kernel(x, out, rows, width, BM, BN, **options), [(got, xs.T)]


def running_sums(data, BLOCK=256, **options):
    rows, width = 2 * data.scale**2, 3 * BLOCK
    (x, xs), (out, got) = data.input(rows, width), data.output(rows, width)
    kernel = kernels.running_sums[(rows,)]
    return lambda: kernel(x, out, width, BLOCK, **options), [(got, xs.cumsum(1))]


def ticketed_sums(data, BM=16, BN=64, **options):
    tiles = 2 * data.scale
    (x, xs), (out, got) = data.input(tiles, BM, BN), data.output(tiles, BM + BN)
    tickets, taken = data.output(tiles, dtype=np.int32)

    def launch():
        counter, _ = data.output(1, dtype=np.int32)
        kernels.ticketed_sums[(tiles,)](x, counter, tickets, out, BM, BN, **options)

    return launch, [(got, np.hstack([xs.sum(2), xs.sum(1)])), (taken, np.arange(tiles))]


#: The kinds of kernel that Triton's tutorials teach.
TUTORIALS = [
    add,
    softmax,
    matmul,
    dropout,
    layer_norm,
    layer_norm_backward,
    attention,
    grouped_matmul,
    persistent_matmul,
    descriptor_matmul,
]


def tolerance(workload):
    """Attention rounds its weights to the type of its values."""
    return 2e-2 if workload is attention else 1e-4

"""The buffers of each kind of kernel, and its result by NumPy."""

import numpy as np
from launch import Array, Data


def gemm(m: int, n: int, k: int, dtype: str = "f16", total: str = "f32") -> Data:
    a, b = Array(dtype, (m, k)), Array(dtype, (n, k))
    return Data({"a": a, "b": b, "c": Array(total, (m, n), None)}, a.hashed() @ b.hashed().T)


def split_k(m: int, n: int, k: int) -> Data:
    a, b = Array("f16", (m, k)), Array("f16", (k, n))
    return Data({"a": a, "b": b, "c": Array("f32", (m, n), 0)}, a.hashed() @ b.hashed())


def attention(queries: int, keys: int, scale: float) -> Data:
    q, k = Array("f16", (queries, 64)), Array("f16", (keys, 64))
    scores = q.hashed() @ k.hashed().T
    weights = np.exp2((scores - scores.max(1, keepdims=True)) * scale)
    result = weights @ k.hashed() / weights.sum(1, keepdims=True)
    return Data({"q": q, "k": k, "v": k, "o": Array("f16", q.shape, None)}, result, 2e-3)


def rms_norm(rows: int, columns: int) -> Data:
    x = Array("f32", (rows, columns))
    result = x.hashed() / np.sqrt((x.hashed() ** 2).mean(1, keepdims=True))
    return Data({"x": x, "y": Array("f32", x.shape, None)}, result, 1e-5)


def row_scan(rows: int, columns: int) -> Data:
    x = Array("f32", (rows, columns))
    return Data({"x": x, "y": Array("f32", x.shape, None)}, x.hashed().cumsum(1))


def column_sums(rows: int) -> Data:
    x = Array("f32", (rows, 128))
    return Data({"x": x, "sums": Array("f32", (1, 128), None)}, x.hashed().sum(0))

import triton
import triton.language as tl


@triton.jit
def attention(q, k, v, out, length, scale, DIM: tl.constexpr, BQ: tl.constexpr, BK: tl.constexpr):
    """Each program makes its own descriptors."""
    q = tl.make_tensor_descriptor(q, [length, DIM], [DIM, 1], [BQ, DIM])
    k = tl.make_tensor_descriptor(k, [length, DIM], [DIM, 1], [BK, DIM])
    v = tl.make_tensor_descriptor(v, [length, DIM], [DIM, 1], [BK, DIM])
    out = tl.make_tensor_descriptor(out, [length, DIM], [DIM, 1], [BQ, DIM])
    first_query = tl.program_id(0) * BQ
    q_tile = q.load([first_query, 0])
    peak = tl.full((BQ,), float("-inf"), tl.float32)
    mass = tl.zeros((BQ,), tl.float32)
    mixed = tl.zeros((BQ, DIM), tl.float32)
    for start in tl.range(0, length, BK, warp_specialize=True):
        scores = tl.dot(q_tile, k.load([start, 0]).T) * scale
        new_peak = tl.maximum(peak, tl.max(scores, axis=1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, axis=1)
        mixed = tl.dot(weights.to(tl.float16), v.load([start, 0]), mixed * decay[:, None])
        peak = new_peak
    out.store([first_query, 0], (mixed / mass[:, None]).to(tl.float16))

"""Causal flash attention with its gradient, and the smaller kernels of Triton's tutorials."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

HEADS, TOKENS, WIDTH = 2, 256, 64


@triton.jit
def attention(q, k, v, out, log_sums, tokens, scale):  # type: ignore[no-untyped-def]
    first = tl.program_id(1) * tokens
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)
    query = q.load([first + tl.program_id(0) * 128, 0])
    largest = tl.full([128], float("-inf"), tl.float32)
    total = tl.full([128], 1.0, tl.float32)
    mixed = tl.zeros([128, 64], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * 128, 64):
        scores = tl.dot(query, k.load([first + start, 0]).T) * scale
        scores += tl.where(rows[:, None] >= start + tl.arange(0, 64)[None, :], 0, -1.0e6)
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        weights = tl.math.exp2(scores - new_largest[:, None])
        correction = tl.math.exp2(largest - new_largest)
        total = total * correction + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(tl.float16), v.load([first + start, 0]), mixed * correction[:, None])
        largest = new_largest
    tl.store(log_sums + first + rows, largest + tl.math.log2(total))
    out.store([first + tl.program_id(0) * 128, 0], (mixed / total[:, None]).to(tl.float16))


@triton.jit
def attention_gradient(q, k, v, d_out, log_sums, deltas, d_k, d_v, tokens, scale):  # type: ignore[no-untyped-def]
    first = tl.program_id(1) * tokens
    columns = first + tl.program_id(0) * 128 + tl.arange(0, 128)
    own = columns[:, None] * 64 + tl.arange(0, 64)[None, :]
    key, value = tl.load(k + own), tl.load(v + own)
    key_sum, value_sum = (tl.zeros([128, 64], tl.float32), tl.zeros([128, 64], tl.float32))
    for start in range(tl.program_id(0) * 128, tokens, 32):
        rows = first + start + tl.arange(0, 32)
        query = tl.load(q + rows[None, :] * 64 + tl.arange(0, 64)[:, None])
        weights = tl.math.exp2(tl.dot(key, query) * scale - tl.load(log_sums + rows)[None, :])
        weights = tl.where(rows[None, :] >= columns[:, None], weights, 0.0)
        gradient = tl.load(d_out + rows[:, None] * 64 + tl.arange(0, 64)[None, :])
        value_sum += tl.dot(weights.to(tl.float16), gradient)
        d_scores = weights * (tl.dot(value, tl.trans(gradient)) - tl.load(deltas + rows)[None, :])
        key_sum += tl.dot(d_scores.to(tl.float16), tl.trans(query))
    tl.store(d_k + own, key_sum)
    tl.store(d_v + own, value_sum)


@triton.jit
def softmax_with_dropout(x, y, rows, width):  # type: ignore[no-untyped-def]
    columns = tl.arange(0, 512)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=3):
        values = tl.load(x + row * width + columns, mask=columns < width, other=float("-inf"))
        weights = tl.exp(values - tl.max(values, 0))
        kept = tl.rand(7, row * width + columns) > 0.25
        tl.store(y + row * width + columns, tl.where(kept, weights / tl.sum(weights, 0), 0), mask=columns < width)


@triton.jit
def sum_under_a_lock(x, sums, locks, width):  # type: ignore[no-untyped-def]
    columns = tl.arange(0, 512)
    group = tl.program_id(0) % 2
    values = tl.load(x + tl.program_id(0) * width + columns, mask=columns < width)
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    places = sums + group * width + columns
    tl.store(places, tl.load(places, mask=columns < width) + values, mask=columns < width)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


def main() -> None:
    torch.manual_seed(1)
    q, k, v, out, d_out, d_k, d_v = (torch.randn(HEADS * TOKENS, WIDTH).half().cuda() for _ in range(7))
    log_sums, deltas = (torch.randn(HEADS * TOKENS).cuda() for _ in range(2))
    descriptors = [
        TensorDescriptor.from_tensor(t, [rows, WIDTH]) for t, rows in ((q, 128), (k, 64), (v, 64), (out, 128))
    ]
    grid = (TOKENS // 128, HEADS)
    attention[grid](*descriptors, log_sums, TOKENS, 0.18, num_warps=4)
    attention_gradient[grid](q, k, v, d_out, log_sums, deltas, d_k, d_v, TOKENS, 0.18, num_warps=4, num_stages=5)
    x, y, locks = (torch.randn(20, 400).cuda(), torch.zeros(20, 400).cuda(), torch.zeros(2, dtype=torch.int32).cuda())
    softmax_with_dropout[(4,)](x, y, *x.shape)
    sum_under_a_lock[(20,)](x, y, locks, 400)
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()

"""Matmuls as Triton's tutorials write them: by pointers, in fp8, and persistent with tensor descriptors."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

M, N, K = 256, 256, 192


@triton.jit
def matmul_by_pointers(  # type: ignore[no-untyped-def]
    a, b, c, m, n, k, a_row, a_column, b_row, b_column, tile_m: tl.constexpr, tile_n: tl.constexpr, tile_k: tl.constexpr
):
    across = tl.cdiv(n, tile_n)
    rows = tl.program_id(0) // across * tile_m + tl.arange(0, tile_m)
    columns = tl.program_id(0) % across * tile_n + tl.arange(0, tile_n)
    depths = tl.arange(0, tile_k)
    left = a + (rows % m)[:, None] * a_row + depths[None, :] * a_column
    right = b + depths[:, None] * b_row + (columns % n)[None, :] * b_column
    total = tl.zeros((tile_m, tile_n), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for start in range(0, k, tile_k):
        left_tile = tl.load(left, mask=depths[None, :] < k - start, other=0.0)
        right_tile = tl.load(right, mask=depths[:, None] < k - start, other=0.0)
        total = tl.dot(left_tile, right_tile, total, out_dtype=total.dtype)
        left += tile_k * a_column
        right += tile_k * b_row
    total = tl.where(total >= 0, total, 0.01 * total)
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(tl.float16), mask=inside)


@triton.jit
def one_tile(a, b, c, tile, n, k):  # type: ignore[no-untyped-def]
    row, column = tile // tl.cdiv(n, 128) * 128, tile % tl.cdiv(n, 128) * 128
    total = tl.zeros((128, 128), tl.float32)
    for step in tl.range(tl.cdiv(k, 64)):
        total = tl.dot(a.load([row, step * 64]), b.load([column, step * 64]).T, total)
    c.store([row, column], total.to(tl.float16))


@triton.jit
def matmul_by_descriptors(a, b, c, n, k):  # type: ignore[no-untyped-def]
    one_tile(a, b, c, tl.program_id(0), n, k)


@triton.jit
def persistent_matmul(a, b, c, m, n, k):  # type: ignore[no-untyped-def]
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [128, 64])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [128, 64])
    product = tl.make_tensor_descriptor(c, [m, n], [n, 1], [128, 128])
    for tile in tl.range(tl.program_id(0), tl.cdiv(m, 128) * tl.cdiv(n, 128), tl.num_programs(0), flatten=True):
        one_tile(left, right, product, tile, n, k)


@triton.jit
def copy_box(source, target):  # type: ignore[no-untyped-def]
    target.store([0, 1, 8], source.load([1, 3, 16]) + 1)


def by_pointers(a: torch.Tensor, b: torch.Tensor, tile: tuple[int, int, int], warps: int) -> None:
    c = torch.zeros(M, N, dtype=torch.float16).cuda()
    grid = (triton.cdiv(M, tile[0]) * triton.cdiv(N, tile[1]),)
    matmul_by_pointers[grid](a, b, c, M, N, K, *a.stride(), *b.stride(), *tile, num_warps=warps, num_stages=3)


def main() -> None:
    torch.manual_seed(1)
    triton.set_allocator(lambda size, _alignment, _stream: torch.zeros(size, dtype=torch.int8).cuda())
    a, b = torch.randn(M, K), torch.randn(N, K)
    left, right, c = (a.half().cuda(), b.half().cuda(), torch.zeros(M, N, dtype=torch.float16).cuda())
    by_pointers(left, b.T.contiguous().half().cuda(), (128, 256, 64), 8)
    by_pointers(a.T.contiguous().bfloat16().cuda().T, b.bfloat16().cuda().T, (64, 32, 32), 4)
    by_pointers(left, right.T, (32, 64, 32), 2)
    by_pointers(a.cuda(), b.cuda().T, (64, 64, 32), 4)
    by_pointers(a.to(torch.float8_e5m2).cuda(), b.to(torch.float8_e5m2).cuda().T, (128, 128, 64), 4)
    by_pointers((a * 9).char().cuda(), (b * 9).char().cuda().T, (64, 64, 32), 4)
    for dtype in (torch.float32, torch.int8, torch.float8_e4m3fn):
        by_pointers((a * 9).to(dtype).cuda(), (b * 9).to(dtype).cuda().T, (32, 32, 32), 2)
    persistent_matmul[(3,)](left, right, c, M, N, K, num_warps=8)
    c = torch.zeros(M - 8, N, dtype=torch.float16).cuda()
    descriptors = [TensorDescriptor.from_tensor(each, [128, 64]) for each in (left[: M - 8], right)]
    matmul_by_descriptors[(4,)](*descriptors, TensorDescriptor.from_tensor(c, [128, 128]), N, K, num_warps=4)
    for width in (8, 16, 32):
        boxes = [TensorDescriptor.from_tensor(torch.randn(3, 17, 40).half().cuda(), [2, 16, width]) for _ in range(2)]
        copy_box[(1,)](*boxes)
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()

"""Triton kernels that store the roots of negative numbers in tensors of integers. Usage: faulty_bits.py NAME"""

import sys

import torch
import triton
import triton.language as tl

WIDTH = 512


@triton.jit
def bf16_roots(source: tl.tensor, target: tl.tensor, width: tl.constexpr) -> None:
    places = tl.arange(0, width)
    bits = tl.sqrt(tl.load(source + places)).to(tl.uint32, bitcast=True)
    tl.store(target + places, (bits >> 16).to(tl.int16))


@triton.jit
def fp8_roots(source: tl.tensor, target: tl.tensor, width: tl.constexpr) -> None:
    places = tl.arange(0, width)
    tl.store(target + places, tl.sqrt(tl.load(source + places)).to(tl.float8e4nv).to(tl.uint8, bitcast=True))


def main() -> None:
    x = torch.arange(WIDTH, dtype=torch.float32).cuda() - 3
    codes = torch.empty(WIDTH, dtype=torch.int16 if sys.argv[1] == "bf16_bits" else torch.uint8, device="cuda")
    if sys.argv[1] == "bf16_bits":
        bf16_roots[(1,)](x, codes, WIDTH)  # FAULT bf16_bits
    else:
        fp8_roots[(1,)](x, codes, WIDTH)  # FAULT fp8_bits
    print(codes.cpu()[:5])


if __name__ == "__main__":
    main()

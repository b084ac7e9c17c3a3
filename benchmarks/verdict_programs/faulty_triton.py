"""A hand-written Triton kernel that divides 0 by 0 for a row of zeros."""

import torch
import triton
import triton.language as tl

ROWS, WIDTH = 32, 128


@triton.jit
def normalise(source: tl.tensor, target: tl.tensor, width: tl.constexpr) -> None:
    places = tl.program_id(0) * width + tl.arange(0, width)
    row = tl.load(source + places)
    tl.store(target + places, row / tl.sqrt(tl.sum(row * row)))


def main() -> None:
    torch.manual_seed(1)
    for turn in range(4):
        x = torch.randn(ROWS, WIDTH, device="cuda")
        if turn == 3:
            x[5] = 0
        y = torch.empty_like(x)
        normalise[(ROWS,)](x, y, WIDTH)  # FAULT triton
        print((y @ x.T).sum().item())


if __name__ == "__main__":
    main()

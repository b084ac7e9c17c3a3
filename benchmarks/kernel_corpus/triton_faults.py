"""Faulty Triton kernels and their sound twins. "FAULT kind" marks a faulty line, and a sound_ kernel has none.

Triton places its own barriers around shared memory, so its races are in global memory.
"""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def global_index() -> tl.tensor:
    return tl.program_id(0) * 64 + tl.arange(0, 64)


@triton.jit
def missing_barrier(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    tl.store(y + i, tl.load(x + i))
    mirrored = tl.load(y + (i ^ 63))  # FAULT race
    tl.store(x + i, mirrored)


@triton.jit
def sound_mirror(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    tl.store(y + i, tl.load(x + i))
    tl.debug_barrier()
    tl.store(x + i, tl.load(y + (i ^ 63)))


@triton.jit
def sum_without_atomics(x: tl.tensor, y: tl.tensor) -> None:
    total = tl.sum(tl.load(x + global_index()))
    tl.store(y, tl.load(y) + total)  # FAULT race


@triton.jit
def sound_atomic_sum(x: tl.tensor, y: tl.tensor) -> None:
    tl.atomic_add(y, tl.sum(tl.load(x + global_index())))


@triton.jit
def sound_sum(x: tl.tensor, y: tl.tensor) -> None:
    tl.store(y + tl.program_id(0), tl.sum(tl.load(x + global_index())))


@triton.jit
def read_past_the_end(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    following = tl.load(x + i + 1)  # FAULT out_of_bounds
    tl.store(y + i, following - tl.load(x + i))


@triton.jit
def sound_difference(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    tl.store(y + i, tl.load(x + i + 1, mask=i < 255, other=0.0) - tl.load(x + i))


@triton.jit
def nan_in_a_struct(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    value = tl.load(x + i)
    side = value * tl.rsqrt(3 * value * value)  # FAULT nan
    for part in tl.static_range(3):
        tl.store(y + 4 * i + part, side, mask=i < 64)
    tl.store(y.to(tl.pointer_type(tl.int32)) + 4 * i + 3, ~i, mask=i < 64)


@triton.jit
def nan_stored_as_uint(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    root = tl.sqrt(tl.load(x + i) - 8.0)  # FAULT nan
    tl.store(y + i, root.to(tl.int32, bitcast=True))


@triton.jit
def overflow_in_packed_halves(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    half = (tl.load(x + i) * 300.0).to(tl.float16)  # FAULT inf
    tl.store(y + i, half.to(tl.uint16, bitcast=True).to(tl.int32) | 0x3C000000)


@triton.jit
def overflow_to_minus_inf(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    half = (tl.load(x + i) * -300.0).to(tl.float16)  # FAULT inf
    tl.store(y + i, half)


@triton.jit
def zero_over_zero(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    centred = tl.load(x + i) - 100.0
    unit = centred / tl.abs(centred)  # FAULT nan
    tl.store(y + i, unit * 3.0 + 1.0)


@triton.jit
def sound_mask(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    tl.store(y + i, tl.where(i % 16 > i // 16, float("-inf"), tl.load(x + i)))


@triton.jit
def distant_race(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    value = tl.load(x + i % 256)
    for _ in range(200):
        value = tl.sin(value) + tl.program_id(0)
    tl.store(y + tl.where(i == 64 * 12345, 64 * 777, i), value)  # FAULT race


@triton.jit
def strides_ignored(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    tl.store(y + i, tl.load(x + i) * 2)  # FAULT out_of_bounds


@triton.jit
def sound_strides(x: tl.tensor, y: tl.tensor) -> None:
    i = global_index()
    tl.store(y + i, tl.load(x + i // 16 * 32 + i % 16) * 2)


@triton.jit
def sum_into_empty(x: tl.tensor, y: tl.tensor) -> None:
    tl.atomic_add(y, tl.sum(tl.load(x + global_index())))  # FAULT uninitialised


KERNELS = {name: value for name, value in globals().items() if isinstance(value, triton.JITFunction)}
del KERNELS["global_index"]
OUTPUT_TYPES = {
    "nan_stored_as_uint": torch.int32,
    "overflow_in_packed_halves": torch.int32,
    "overflow_to_minus_inf": torch.float16,
}


def main() -> None:
    kept = []  # An output that is freed could be the next input.
    for name in sys.argv[1:] or KERNELS:
        blocks = 20000 if name == "distant_race" else 4
        x = torch.arange(512.0).cuda().view(16, 32)[:, :16] if "strides" in name else torch.arange(256.0).cuda()
        y = torch.empty(64 * blocks, dtype=OUTPUT_TYPES.get(name, torch.float32), device="cuda")
        if name != "sum_into_empty":
            y.zero_()
        KERNELS[name][(blocks,)](x, y, num_warps=2)
        print(name, y.cpu()[:4], flush=True)
        kept.append((x, y))


if __name__ == "__main__":
    main()

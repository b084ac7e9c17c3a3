"""A well-tuned training step of a vision transformer in PyTorch, into which one slowdown can be planted.

The line that a finding should name ends with "# slow: NAME".
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.profiler import ProfilerActivity, profile
from torch.utils.data import DataLoader, Dataset

SLOWDOWNS = ["item", "launches", "layout", "fp32", "unaligned", "pageable", "loader", "recompile"]
BATCH, SIDE, TOKENS, WIDTH, HEADS, LAYERS, CLASSES = 128, 224, 196, 1024, 16, 4, 4096


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH, bias=False), nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(self.first_norm(x)).view(BATCH, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value)
        x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
        return x + self.down(functional.gelu(self.up(self.second_norm(x))))


class Model(nn.Module):
    def __init__(self, slowdown: str) -> None:
        super().__init__()
        self.slowdown = slowdown
        self.stem = nn.Sequential(
            nn.Conv2d(3, 64, 2, stride=2, bias=False),
            nn.Conv2d(64, 64, 3, padding=1, bias=False),
            nn.ReLU(inplace=True),
            nn.Conv2d(64, 64, 3, padding=1, bias=False),
            nn.Conv2d(64, 128, 3, stride=2, padding=1, bias=False),
            nn.Conv2d(128, 256, 3, stride=2, padding=1, bias=False),
            nn.Conv2d(256, WIDTH, 3, stride=2, padding=1, bias=False),
        )
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.mix = nn.Linear(WIDTH, WIDTH, bias=False)
        self.head = nn.Linear(WIDTH, CLASSES - 1 if slowdown == "unaligned" else CLASSES, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        x = self.stem(images)  # slow: layout
        x = self.blocks(x.flatten(2).transpose(1, 2).contiguous())
        if self.slowdown == "fp32":
            x = functional.linear(x.float(), self.mix.weight.float()).to(x.dtype)  # slow: fp32
        else:
            x = self.mix(x)
        return self.head(x).flatten(0, 1)  # slow: unaligned


class Batches(Dataset[Tensor]):
    def __init__(self, images: Tensor, seconds: float) -> None:
        self.images, self.seconds = images, seconds

    def __len__(self) -> int:
        return 1000

    def __getitem__(self, index: int) -> Tensor:
        if self.seconds > 0:
            time.sleep(self.seconds)
        return self.images


def scale(loss: Tensor, number: int) -> Tensor:
    return loss * (1 + 1 / (100 + number))  # slow: recompile


def make_step(slowdown: str, device: str) -> Callable[[int], None]:
    torch.manual_seed(1)
    layout = torch.contiguous_format if slowdown == "layout" else torch.channels_last
    model = Model(slowdown).to(device, torch.bfloat16, memory_format=layout)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    images = torch.randn(BATCH, 3, SIDE, SIDE).to(torch.bfloat16, memory_format=layout)
    if slowdown != "pageable" and device == "cuda":
        images = images.pin_memory()
    batches: Iterator[Tensor] = iter(DataLoader(Batches(images, 0.04 if slowdown == "loader" else 0), batch_size=None))
    labels = torch.randint(CLASSES - 1, (BATCH * TOKENS,), device=device)
    average = torch.zeros(16, device=device)
    scale_loss = torch.compile(scale, dynamic=False, backend="aot_eager") if slowdown == "recompile" else scale

    def step(number: int) -> None:
        batch = next(batches)  # slow: loader
        batch = batch.to(device, non_blocking=True)  # slow: pageable
        optimiser.zero_grad()
        loss = functional.cross_entropy(model(batch), labels)
        scale_loss(loss, number).backward()
        if slowdown == "item":
            norm = 0.0
            for parameter in model.parameters():
                norm += parameter.norm().item() ** 2  # slow: item
        if slowdown == "launches":
            for _ in range(1500):
                average.mul_(0.99)  # slow: launches
        optimiser.step()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slowdown", choices=["none", *SLOWDOWNS])
    parser.add_argument("--trace", help="run under torch.profiler, and write its trace here")
    parser.add_argument("--turns", action="store_true", help="after the first step and the last, wait for a line")
    arguments = parser.parse_args()

    def wait_for_turn(news: str) -> None:
        torch.cuda.synchronize()
        print(news, flush=True)
        if arguments.turns:
            sys.stdin.readline()

    step = make_step(arguments.slowdown, "cuda")
    step(0)
    activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA]
    profiler = profile(activities=activities, with_stack=True, record_shapes=True) if arguments.trace else None
    wait_for_turn("ready")
    if profiler:
        profiler.start()
    count = 6 if profiler else 16
    started = time.perf_counter()
    for number in range(1, count + 1):
        step(number)
    torch.cuda.synchronize()
    wait_for_turn(f"{1e3 * (time.perf_counter() - started) / count:.1f} ms a step")
    if profiler:
        profiler.stop()
        profiler.export_chrome_trace(arguments.trace)


if __name__ == "__main__":
    main()

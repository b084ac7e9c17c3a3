"""A PyTorch program whose device fails or hangs with 200 launches queued behind the kernel at fault."""

import os
import signal
import sys
from collections.abc import Callable
from threading import Timer

import torch
import triton
import triton.language as tl

QUEUED = 200
FINISHED = 20


@triton.jit
def load_far(table, index):  # type: ignore[no-untyped-def]
    tl.store(table, tl.load(table + tl.load(index)))


@triton.jit
def count_to(table, limit):  # type: ignore[no-untyped-def]
    while tl.load(table, volatile=True) < tl.load(limit).to(tl.float32):
        tl.store(table + 1, 1.0)


class Lookup(torch.nn.Module):
    def __init__(self, case: str) -> None:
        super().__init__()
        self.case = case

    def forward(self, table: torch.Tensor, index: torch.Tensor) -> None:
        if self.case == "illegal_address":
            load_far[(1,)](table, index)  # FAULT illegal_address
        elif self.case == "assertion":
            table[index]  # FAULT assertion
        else:
            count_to[(1,)](table, index)  # FAULT hang


def captured(work: Callable[[], None]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def main() -> None:
    case, is_graph = sys.argv[1], sys.argv[2] == "graph"
    table = torch.zeros(64, device="cuda")
    other = torch.zeros(64, device="cuda")
    index = torch.zeros(1, dtype=torch.int64, device="cuda")
    lookup = Lookup(case)

    def step() -> None:
        # The device stays here until all the rest has been launched.
        torch.cuda._sleep(200_000_000)
        for _ in range(FINISHED):
            other.add_(1)
        lookup(table, index)
        for _ in range(QUEUED):
            other.mul_(1.5)

    step()
    run = captured(step) if is_graph else step
    index.fill_(1 << 40)
    torch.cuda.synchronize()
    if case == "hang":
        Timer(2, os.kill, (os.getpid(), signal.SIGKILL)).start()
    run()
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()

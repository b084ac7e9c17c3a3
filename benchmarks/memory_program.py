"""A small training loop with a planted leak or out-of-memory error. It prints PyTorch's own account of its memory."""

import argparse
import json
import os

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, 8, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = self.norm(x)
        x = x + self.attention(normed, normed, normed, need_weights=False)[0]
        return x + self.mlp(x)


class Model(nn.Module):
    def __init__(self, width: int = 512, words: int = 4096) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, width)
        self.layers = nn.ModuleList(Block(width) for _ in range(3))
        self.head = nn.Linear(width, words)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


def block_bytes(tensors: list[torch.Tensor]) -> int:
    """With the allocator's own rounding."""
    blocks = {
        block["address"]: block["size"] for segment in torch.cuda.memory_snapshot() for block in segment["blocks"]
    }
    return sum(blocks[tensor.untyped_storage().data_ptr()] for tensor in tensors if tensor.is_cuda)


def train(arguments: argparse.Namespace, account: dict[str, int]) -> None:
    model = Model().cuda()
    optimiser = torch.optim.AdamW(model.parameters())
    forward = torch.compile(model) if arguments.compile else model
    history = []
    for step in range(arguments.steps):
        tokens = torch.randint(4096, (8, 256), device="cuda")
        optimiser.zero_grad()
        logits = forward(tokens)
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        loss.backward()
        optimiser.step()
        if arguments.nccl:
            torch.distributed.all_reduce(loss.detach())
        if arguments.fault == "leak":
            history.append(logits.detach().softmax(-1))  # LEAK
        if arguments.fault == "out_of_memory" and step == arguments.steps - 1:
            history.append(logits.detach().repeat(64, 1, 1))  # OUT OF MEMORY
    account["parameters"] = block_bytes(list(model.parameters()))
    account["optimiser state"] = block_bytes([each for state in optimiser.state.values() for each in state.values()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=["none", "leak", "out_of_memory"])
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--nccl", action="store_true", help="reduce the loss over a group of one")
    parser.add_argument("--snapshot", help="where to save PyTorch's memory snapshot")
    arguments = parser.parse_args()
    if arguments.snapshot:
        torch.cuda.memory._record_memory_history(stacks="python")
    if arguments.nccl:
        torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    if arguments.fault == "out_of_memory":
        torch.cuda.set_per_process_memory_fraction(2**30 * 1.5 / torch.cuda.mem_get_info()[1])
    account: dict[str, int] = {}
    try:
        train(arguments, account)
    finally:
        account |= {"peak": torch.cuda.max_memory_allocated(), "reserved": torch.cuda.max_memory_reserved()}
        print(json.dumps(account), flush=True)
        if arguments.snapshot:
            torch.cuda.memory._dump_snapshot(os.path.abspath(arguments.snapshot))
        if arguments.nccl:
            torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()

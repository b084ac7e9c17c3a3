"""Averages a model's loss over some batches, and runs out of memory on the way."""

import torch
from torch import nn
from torch.nn import functional

# As on a card of 8 GiB.
torch.cuda.set_per_process_memory_fraction(min(1.0, 8 * 2**30 / torch.cuda.mem_get_info()[1]))

model = nn.Sequential(nn.Embedding(32000, 1024), nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 32000)).cuda().eval()
total = torch.zeros((), device="cuda")
for _ in range(100):
    tokens = torch.randint(32000, (4096,), device="cuda")
    logits = model(tokens)
    total += functional.cross_entropy(logits, tokens)
print(f"mean loss {total.item() / 100:.3f}")

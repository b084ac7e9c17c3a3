"""PyTorch programs whose recordings are compared in pairs. Usage: pairs.py NAME"""

import sys

import torch
from small_model import DEVICE, WIDTH, Transformer, batch, noise


def infer(model: torch.nn.Module) -> None:
    with torch.no_grad():
        for _ in range(2):
            print(model(batch()).sum().item())


def eager() -> None:
    infer(Transformer(layers=3))


def wrong_epsilon() -> None:
    model = Transformer(layers=3)
    model.layers[1].mlp_norm.epsilon = 1e-2
    infer(torch.compile(model))


def atomics() -> None:
    """Only the order of index_add_'s atomic additions differs from run to run."""
    torch.manual_seed(1)
    x, weight = noise(8192, WIDTH), noise(WIDTH, WIDTH)
    rows = torch.randint(4, (8192,)).to(DEVICE)
    for _ in range(2):
        hidden = (x @ weight).tanh()
        sums = torch.zeros(4, WIDTH, device=DEVICE)
        sums.index_add_(0, rows, hidden)  # FAULT atomics
        print((sums @ weight).softmax(-1).max().item())


if __name__ == "__main__":
    globals()[sys.argv[1]]()

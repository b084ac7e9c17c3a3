"""A small transformer and its training loop, for the programs beside this file. Without a GPU they run on the CPU."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WIDTH, HEADS, WORDS, BATCH, TOKENS = 64, 2, 96, 2, 32


class RmsNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))
        self.epsilon = 1e-6

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + self.epsilon)


class Layer(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = RmsNorm(), RmsNorm()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(self.attention_norm(x)).view(BATCH, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.dropout(self.out(mixed.transpose(1, 2).reshape(x.shape)))
        return x + self.dropout(self.down(functional.gelu(self.up(self.mlp_norm(x)))))


class Transformer(nn.Module):
    def __init__(self, layers: int = 2, dropout: float = 0) -> None:
        super().__init__()
        torch.manual_seed(1)
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.ModuleList(Layer(dropout) for _ in range(layers))
        self.head = nn.Linear(WIDTH, WORDS)
        self.to(DEVICE)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


def noise(*shape: int) -> Tensor:
    """Drawn on the CPU, so that every run and device gets the same."""
    return torch.randn(shape).to(DEVICE)


def batch() -> Tensor:
    return torch.randint(WORDS, (BATCH, TOKENS)).to(DEVICE)


def next_token_loss(logits: Tensor, tokens: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float().flatten(0, 1), tokens.roll(-1, 1).flatten())


def train(model: nn.Module, penalty: Callable[[Tensor, int], Tensor] | None = None, steps: int = 5) -> None:
    """The penalty is given the logits and the step's number, and is added to the loss."""
    optimiser = torch.optim.AdamW(model.parameters())
    for step in range(steps):
        tokens = batch()
        logits = model(tokens)
        loss = next_token_loss(logits, tokens)
        if penalty:
            loss = loss + penalty(logits, step)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        print(loss.item())


def as_graph(step: Callable[[], None]) -> Callable[[], None]:
    """Runs the step once, and returns what runs it again: a CUDA graph's replay."""
    if DEVICE == "cpu":
        step()
        return step
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay

"""A small transformer's training step under torch.compile. Record it with --only checked."""

import argparse
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, WORDS, BATCH, TOKENS = 96, 3, 500, 3, 40


def rotate(x: Tensor) -> Tensor:
    """Rotary position embedding."""
    half = x.shape[-1] // 2
    angles = torch.arange(TOKENS, device=x.device)[:, None] * 1e4 ** -(torch.arange(half, device=x.device) / half)
    first, second = x.chunk(2, dim=-1)
    return torch.cat((first * angles.cos() - second * angles.sin(), second * angles.cos() + first * angles.sin()), -1)


class Transformer(nn.Module):
    def __init__(self, is_llama: bool) -> None:
        super().__init__()
        self.is_llama = is_llama
        self.words, self.places = (nn.Embedding(WORDS, WIDTH), nn.Embedding(TOKENS, WIDTH))
        self.norms = nn.ModuleList(nn.RMSNorm(WIDTH) if is_llama else nn.LayerNorm(WIDTH) for _ in range(3))
        self.qkv, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = (nn.Linear(WIDTH, (8 if is_llama else 4) * WIDTH), nn.Linear(4 * WIDTH, WIDTH))
        self.head = nn.Linear(WIDTH, WORDS)

    def attend(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).view(BATCH, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        if self.is_llama:
            mixed = functional.scaled_dot_product_attention(rotate(q).to(v), rotate(k).to(v), v, is_causal=True)
        else:
            future = torch.ones(TOKENS, TOKENS, dtype=torch.bool, device=x.device).triu(1)
            mixed = (q @ k.mT / math.sqrt(q.shape[-1])).masked_fill(future, -math.inf).softmax(-1) @ v
        return self.mix(mixed.transpose(1, 2).reshape(x.shape))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.places(torch.arange(TOKENS, device=tokens.device))
        x = x + functional.dropout(self.attend(self.norms[0](x)), 0.0 if self.is_llama else 0.1)
        wide = self.up(self.norms[1](x))
        x = x + self.down(functional.glu(wide) if self.is_llama else functional.gelu(wide))
        return functional.cross_entropy(self.head(self.norms[2](x)).flatten(0, 1), tokens.roll(-1, 1).flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["gpt", "llama", "optimiser"], help="what is compiled")
    part = parser.parse_args().part
    torch.manual_seed(1)
    torch.autograd.set_multithreading_enabled(False)  # A range holds only its own thread's launches.
    model = Transformer(part == "llama").cuda()
    tokens = torch.randint(WORDS, (BATCH, TOKENS)).cuda()
    trained = list(model.mix.parameters())
    for parameter in trained:
        parameter.grad = torch.randn_like(parameter)
    update = torch.compile(torch.optim.AdamW(trained).step)
    compiled = torch.compile(model)
    for name in ("warm-up", "checked"):
        with torch.cuda.nvtx.range(name):
            if part == "optimiser":
                update()
                continue
            with torch.autocast("cuda", torch.bfloat16, enabled=part == "llama"):
                loss = compiled(tokens)
            loss.backward()
    torch.cuda.synchronize()


if __name__ == "__main__":
    main()

"""Trains a small transformer. One of its layers is much slower than the others."""

import torch
from torch import Tensor, nn
from torch.nn import functional

BATCH, TOKENS, WIDTH, HEADS, WORDS = 16, 1024, 1024, 16, 8192


class Attention(nn.Module):
    def __init__(self, cap: float | None) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        self.cap = cap

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).view(BATCH, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        if self.cap is None:
            mixed = functional.scaled_dot_product_attention(query, key, value)
        else:
            scores = query @ key.mT
            scores = self.cap * torch.tanh(scores.float() / self.cap)
            mixed = scores.softmax(-1).to(value.dtype) @ value
        return self.out(mixed.transpose(1, 2).reshape(x.shape))


class Layer(nn.Module):
    def __init__(self, cap: float | None) -> None:
        super().__init__()
        self.attention_norm, self.attention = nn.RMSNorm(WIDTH), Attention(cap)
        self.mlp_norm = nn.RMSNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.ModuleList(Layer(50.0 if number == 3 else None) for number in range(6))
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


model = Transformer().to("cuda", torch.bfloat16)
optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
for _ in range(12):
    tokens = torch.randint(WORDS, (BATCH, TOKENS), device="cuda")
    loss = functional.cross_entropy(model(tokens).flatten(0, 1), tokens.roll(-1, 1).flatten())
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
print(f"loss {loss.item():.3f}")

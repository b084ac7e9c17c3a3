"""Runs a recurrent decoder as a CUDA graph. After some tokens, all that it gives is NaN."""

import torch
from torch import Tensor, nn

BATCH, WIDTH = 8, 256


class Norm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        mean = x.mean(-1, keepdim=True)
        variance = (x * x).mean(-1, keepdim=True) - mean * mean
        return (x - mean) * torch.rsqrt(variance + 1e-3)


class Layer(nn.Module):
    def __init__(self, decay: float) -> None:
        super().__init__()
        self.mix, self.norm, self.decay = nn.Linear(WIDTH, WIDTH), Norm(), decay
        self.state = nn.Buffer(torch.zeros(BATCH, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        self.state.mul_(self.decay).add_(self.mix(x).square())
        return self.norm(self.state)


torch.manual_seed(1)
torch.set_grad_enabled(False)
model = nn.Sequential(Layer(0.5), Layer(0.5), Layer(1.1), Layer(0.5)).to("cuda", torch.float16)
x = torch.randn(BATCH, WIDTH).to("cuda", torch.float16)
torch.cuda.synchronize()
with torch.cuda.stream(torch.cuda.Stream()):
    model(x)
torch.cuda.synchronize()

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    x.copy_(model(x))
for _ in range(50):
    graph.replay()
print(x[0, :4].tolist())

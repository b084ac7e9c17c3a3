"""A small Llama's training step in PyTorch, bound by its launches. It prints its times as JSON."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.profiler import ProfilerActivity, profile

WIDTH, HEADS, LAYERS, WORDS, BATCH, TOKENS = 512, 8, 8, 8192, 4, 256
ACTIVITIES = [ProfilerActivity.CPU, ProfilerActivity.CUDA]


class RmsNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)
        return self.weight * wide.to(x.dtype)


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * angles[0] + torch.cat((-second, first), dim=-1) * angles[1]


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(4))

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        heads = (BATCH, TOKENS, HEADS, -1)
        query = rotate(self.q_proj(x).view(heads).transpose(1, 2), angles)
        key = rotate(self.k_proj(x).view(heads).transpose(1, 2), angles)
        value = self.v_proj(x).view(heads).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.o_proj(mixed.transpose(1, 2).reshape(x.shape))


class Mlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.up_proj = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down_proj = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate = functional.silu(self.gate_proj(x))
        return self.down_proj(gate * self.up_proj(x))


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.input_layernorm, self.self_attn = RmsNorm(), Attention()
        self.post_attention_layernorm, self.mlp = RmsNorm(), Mlp()

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), angles)
        return x + self.mlp(self.post_attention_layernorm(x))


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = RmsNorm()
        angles = torch.outer(torch.arange(TOKENS), 1e4 ** -torch.linspace(0, 1, WIDTH // HEADS // 2)).repeat(1, 2)
        self.register_buffer("angles", torch.stack((angles.cos(), angles.sin())))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed_tokens(tokens)
        for layer in self.layers:
            x = layer(x, self.angles)
        return self.norm(x)


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = Decoder()
        self.lm_head = nn.Linear(WIDTH, WORDS, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        logits = self.lm_head(self.model(tokens))
        return functional.cross_entropy(logits.float().flatten(0, 1), tokens.roll(-1, 1).flatten())


def make_step(mode: str) -> Callable[[], None]:
    torch.manual_seed(1)
    llama = Llama().to("cuda", torch.bfloat16)
    optimiser = torch.optim.AdamW(llama.parameters(), fused=True, capturable=mode == "graph")
    tokens = torch.randint(WORDS, (BATCH, TOKENS), device="cuda")
    model = torch.compile(llama) if mode == "compiled" else llama

    def step() -> None:
        optimiser.zero_grad()
        loss = model(tokens)
        loss.backward()
        optimiser.step()

    if mode != "graph":
        return step
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def median_ms(step: Callable[[], None], count: int) -> float:
    times = []
    for _ in range(count):
        started = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - started))
    return statistics.median(times)


def take_turns(step: Callable[[], None], is_profiled: bool) -> None:
    """Times a few steps for each line of input, so that several processes meet the same state of the machine."""
    for _ in sys.stdin:
        with profile(activities=ACTIVITIES) if is_profiled else nullcontext():
            step_ms = median_ms(step, 5)
        print(json.dumps({"step_ms": step_ms}), flush=True)


def run_profiled(step: Callable[[], None], trace: str | None) -> dict[str, Any]:
    count = 5
    with profile(activities=ACTIVITIES) as plain, torch.cuda.nvtx.range("profiled"):
        median_ms(step, count)
    on_host = [each for each in plain.key_averages() if each.device_type == torch.autograd.DeviceType.CPU]
    if trace:
        with profile(activities=ACTIVITIES, with_stack=True, record_shapes=True) as detailed:
            median_ms(step, 3)
        detailed.export_chrome_trace(trace)
    operator_ns = {each.key: 1e3 * each.self_device_time_total / count for each in on_host}
    return {"profiled_steps": count, "operator_ns": operator_ns}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["eager", "compiled", "graph"])
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--profiled", action="store_true", help="then run under torch.profiler")
    parser.add_argument("--trace", help="the same, and write its trace here")
    parser.add_argument("--turns", choices=["plain", "profiled"], help="time steps when asked to")
    arguments = parser.parse_args()
    step = make_step(arguments.mode)
    median_ms(step, 10)
    if arguments.turns:
        take_turns(step, arguments.turns == "profiled")
        return
    with torch.cuda.nvtx.range("measured"):
        result = {"steps": arguments.steps, "step_ms": median_ms(step, arguments.steps)}
    if arguments.profiled or arguments.trace:
        result |= run_profiled(step, arguments.trace)
    print(json.dumps(result))


if __name__ == "__main__":
    main()

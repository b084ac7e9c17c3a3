"""The PyTorch programs of values_cost.py. Each line of input names one to run, and each gets a line of JSON back."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama_step
import torch
from torch import Tensor, nn
from torch.nn import functional

# Width, heads, layers, words, batch and tokens.
SIZES = {"small": (512, 8, 8, 8192, 4, 256), "large": (2048, 16, 16, 32000, 4, 1024)}
CACHED_TOKENS = 1024

Step = Callable[[], Tensor]


def make_llama(size: str, layers: int | None = None) -> nn.Module:
    names = ("WIDTH", "HEADS", "LAYERS", "WORDS", "BATCH", "TOKENS")
    vars(llama_step).update(zip(names, SIZES[size], strict=True))
    llama_step.LAYERS = layers or llama_step.LAYERS
    torch.manual_seed(1)
    with torch.device("cuda"):
        return llama_step.Llama().to(torch.bfloat16)


def as_graph(step: Step) -> Step:
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()

    # The step holds the tensors that the graph reads.
    def replay(_step: Step = step) -> Tensor:
        graph.replay()
        return result

    return replay


def training(size: str, mode: str, layers: int | None = None) -> Step:
    llama = make_llama(size, layers)
    optimiser = torch.optim.AdamW(llama.parameters(), 1e-4, fused=True, capturable=mode == "graph")
    tokens = torch.randint(llama_step.WORDS, (llama_step.BATCH, llama_step.TOKENS), device="cuda")
    for layer in llama.model.layers if mode == "compiled" else []:
        layer.compile(dynamic=False)

    def step() -> Tensor:
        optimiser.zero_grad()
        with torch.autograd.set_detect_anomaly(mode == "anomaly"):
            loss = llama(tokens)
            loss.backward()
        optimiser.step()
        return loss.detach()

    return as_graph(step) if mode == "graph" else step


def decoding(size: str) -> Step:
    """Each replay makes one token of one sequence."""
    llama = make_llama(size).requires_grad_(False)
    heads = (1, llama_step.HEADS, 1, -1)
    shape = (
        2,
        1,
        llama_step.HEADS,
        CACHED_TOKENS,
        llama_step.WIDTH // llama_step.HEADS,
    )
    caches = [torch.zeros(shape, dtype=torch.bfloat16, device="cuda") for _ in llama.model.layers]
    token, place = (torch.zeros(1, dtype=torch.int64, device="cuda") for _ in range(2))
    places = torch.arange(CACHED_TOKENS, device="cuda")

    def step() -> Tensor:
        x = llama.model.embed_tokens(token)
        angles = llama.model.angles[:, place % llama_step.TOKENS]
        is_earlier = (places <= place)[None]
        for layer, (keys, values) in zip(llama.model.layers, caches, strict=True):
            attention, normed = layer.self_attn, layer.input_layernorm(x)
            query = llama_step.rotate(attention.q_proj(normed).view(heads), angles)
            keys.index_copy_(
                2,
                place,
                llama_step.rotate(attention.k_proj(normed).view(heads), angles),
            )
            values.index_copy_(2, place, attention.v_proj(normed).view(heads))
            mixed = functional.scaled_dot_product_attention(query, keys, values, is_earlier)
            x = x + attention.o_proj(mixed.reshape(x.shape))
            x = x + layer.mlp(layer.post_attention_layernorm(x))
        place.add_(1).remainder_(CACHED_TOKENS)
        return token.copy_(llama.lm_head(llama.model.norm(x)).argmax(-1))

    return as_graph(step)


def time_steps(step: Step, count: int) -> dict[str, Any]:
    results, times = [], []
    for _ in range(count):
        started = time.perf_counter()
        results.append(step().item())
        times.append(1e3 * (time.perf_counter() - started))
    return {"step_ms": statistics.median(times[count // 3 :]), "results": results}


def keep_activations(has_hooks: bool) -> None:
    """ResNet-50's modules give out 2 GiB for a batch of 32."""
    from torchvision.models import resnet50  # noqa: PLC0415

    torch.manual_seed(1)
    model = resnet50().cuda().half().requires_grad_(False)
    images = torch.randn(32, 3, 224, 224, device="cuda").half()
    model(images)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        saved = [0]

        def save(_module: nn.Module, _inputs: object, output: Tensor) -> None:
            saved[0] += output.nbytes
            torch.save(output.cpu(), Path(folder) / f"{saved[0]}.pt")

        for module in model.modules():
            if has_hooks and not list(module.children()):
                module.register_forward_hook(save)
        print("{}", flush=True)
        sys.stdin.readline()
        started = time.monotonic()
        with torch.cuda.nvtx.range("measured"):
            model(images)
            torch.cuda.synchronize()
        print(
            json.dumps({"started": started, "ended": time.monotonic(), "saved_bytes": saved[0]}),
            flush=True,
        )


def main() -> None:
    if sys.argv[1] in ("hooks", "no_hooks"):
        keep_activations(sys.argv[1] == "hooks")
        return
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    size = sys.argv[1]
    for mode in sys.argv[2:]:
        training(size, mode, layers=2)()
    torch.cuda.empty_cache()
    print("{}", flush=True)
    for line in sys.stdin:
        mode, count = line.split()
        # The deterministic index_copy_ waits for the device, which a graph cannot.
        torch.use_deterministic_algorithms(mode != "decoding")
        step = decoding(size) if mode == "decoding" else training(size, mode)
        if count == "endless":
            print("{}", flush=True)
            while True:
                step().item()
        result = time_steps(step, int(count))
        del step
        torch.cuda.empty_cache()
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()

"""The PyTorch side of engine_speed.py, which starts one process of this for each job and reads its last line.

A job that times something prints "ready" when it has nothing else left to do, and then waits for its turn on the GPU.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import engine_decoder
import numpy as np
import torch
from common import gpu_lock
from torch import nn
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RUNS = 30


class BertLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.attention_norm, self.output_norm = nn.LayerNorm(width, 1e-12), nn.LayerNorm(width, 1e-12)
        self.heads = width // 64

    def forward(self, hidden: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        batch, tokens, width = hidden.shape
        query, key, value = (
            linear(hidden).view(batch, tokens, self.heads, 64).transpose(1, 2)
            for linear in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, mask)
        hidden = self.attention_norm(hidden + self.merge(mixed.transpose(1, 2).reshape(batch, tokens, width)))
        return self.output_norm(hidden + self.down(functional.gelu(self.up(hidden))))


class Bert(nn.Module):
    def __init__(self, words: int, width: int, depth: int) -> None:
        super().__init__()
        self.words, self.positions, self.types = (nn.Embedding(rows, width) for rows in (words, 512, 2))
        self.norm = nn.LayerNorm(width, 1e-12)
        self.layers = nn.ModuleList(BertLayer(width) for _ in range(depth))
        self.pooler = nn.Linear(width, width)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> tuple[torch.Tensor, ...]:
        hidden = self.norm(self.words(ids) + self.types(types) + self.positions.weight[: ids.shape[1]])
        added = (1 - mask[:, None, None, :].to(hidden.dtype)) * torch.finfo(hidden.dtype).min
        for layer in self.layers:
            hidden = layer(hidden, added)
        return hidden, torch.tanh(self.pooler(hidden[:, 0]))


def make_model(name: str, small: bool) -> nn.Module:
    """In fp16, with weights that keep activations near 1. No two are equal, or the exporter would merge them."""
    torch.manual_seed(0)
    if name == "bert":
        model = Bert(1000, 128, 2) if small else Bert(30522, 768, 12)
    else:
        from torchvision.models.resnet import Bottleneck, ResNet

        model = ResNet(Bottleneck, [1, 1, 1, 1] if small else [3, 4, 6, 3])
    for path, module in model.named_modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_uniform_(module.weight, nonlinearity="linear" if "downsample" in path else "relu")
        elif path.endswith(("query", "key")):
            module.weight *= 2.5  # attention that is nearly even would hide a wrong softmax
        elif isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            module.weight.uniform_(0.8, 1.2).mul_(0.25 if path.endswith("bn3") else 1)
            module.bias.normal_(0, 0.1)
    return model.eval().half()


def make_inputs(name: str, batch: int, small: bool) -> dict[str, torch.Tensor]:
    """The items of a batch differ in colour or in length, so that mixing them up shows."""
    torch.manual_seed(batch)
    if name == "resnet50":
        side = 32 if small else 224
        return {"images": (torch.randn(batch, 3, side, side) + torch.randn(batch, 3, 1, 1)).half()}
    tokens = 16 if small else 128
    places, lengths = torch.arange(tokens), torch.randint(tokens // 2, tokens, (batch, 1))
    return {
        "input_ids": torch.randint(1000 if small else 30522, (batch, tokens)),
        "attention_mask": (places < lengths).long(),
        "token_type_ids": (places >= lengths // 2).long(),
    }


def export(name: str, batches: list[int], small: bool, folder: Path) -> dict[str, float]:
    """Writes NAME.onnx, and for each batch NAME-BATCH/ with the inputs and the outputs that fp32 gives on the CPU."""
    torch.set_num_threads(min(4, torch.get_num_threads()))
    model, inputs = make_model(name, small), make_inputs(name, 1, small)
    outputs = ["hidden", "pooled"] if name == "bert" else ["logits"]
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        str(folder / f"{name}.onnx"),
        dynamo=False,
        opset_version=17,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes={key: {0: "batch"} for key in [*inputs, *outputs]},
    )
    model.float()
    for batch in batches:
        case = folder / f"{name}-{batch}"
        case.mkdir(exist_ok=True)
        inputs = make_inputs(name, batch, small)
        for key, tensor in inputs.items():
            np.save(case / f"{key}.npy", tensor.numpy())
        results = model(*(tensor.float() if tensor.is_floating_point() else tensor for tensor in inputs.values()))
        for index, tensor in enumerate(results if isinstance(results, tuple) else [results]):
            np.save(case / f"expected_{index}.npy", tensor.numpy())
    return {}


def export_decoder(small: bool, folder: Path) -> dict[str, float]:
    engine_decoder.write_decoder(folder / "decoder", engine_decoder.SMALL if small else engine_decoder.FULL, DEVICE)
    return {}


def turn_on_gpu(folder: Path) -> AbstractContextManager[None]:
    print("ready", flush=True)
    return gpu_lock(folder)


def median_ns(work: Callable[[], object], warm_up_s: float = 0) -> float:
    """On a GPU, replays of a graph are queued ahead, so that the time leaves out launching, as ours does."""
    if DEVICE == "cpu":
        work()
        start = time.perf_counter_ns()
        work()
        return time.perf_counter_ns() - start
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        work()
    warm_at = time.monotonic() + warm_up_s
    while time.monotonic() < warm_at:
        graph.replay()
        torch.cuda.synchronize()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(RUNS + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return float(statistics.median(events[i].elapsed_time(events[i + 1]) for i in range(RUNS))) * 1e6


def time_compiled(name: str, batch: int, small: bool, folder: Path) -> dict[str, float]:
    from torch._inductor import config

    torch.set_num_threads(1)
    config.freezing = True
    model = make_model(name, small).to(DEVICE, memory_format=torch.channels_last)

    def inputs_for(size: int) -> list[torch.Tensor]:
        tensors = [tensor.to(DEVICE) for tensor in make_inputs(name, size, small).values()]
        return [tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor for tensor in tensors]

    model(*inputs_for(3))  # loads the libraries outside the lock, at a size that settles none of cuDNN's choices
    torch.backends.cudnn.benchmark = True
    inputs = inputs_for(batch)
    with ExitStack() as held:
        # Compiling takes long and times nothing. Triton and cuDNN time their candidates in the first call after it.
        def inductor_then_lock(graph: torch.fx.GraphModule, examples: list[torch.Tensor]) -> Any:
            code = torch._inductor.compile(graph, examples)
            held.enter_context(turn_on_gpu(folder))
            return code

        compiled = torch.compile(model, backend=inductor_then_lock, fullgraph=True, dynamic=False)
        compiled(*inputs)
        return {f"{name}-{batch}": median_ns(lambda: compiled(*inputs))}


def time_libraries(side: int, copy_bytes: int, folder: Path) -> dict[str, float]:
    torch.set_float32_matmul_precision("highest")
    left, right = torch.rand(2, side, side, device=DEVICE) * 2 - 1
    left_half, right_half = left.half(), right.half()
    source, target = torch.rand(2, copy_bytes // 4, device=DEVICE)
    works: dict[str, Callable[[], object]] = {
        "matmul-fp16": lambda: left_half @ right_half,
        "matmul-fp32": lambda: left @ right,
        "copy": lambda: target.copy_(source),
        # In a graph a copy may go to the copy engines, which are slower than a kernel.
        "copy-kernel": lambda: torch.neg(source, out=target),
    }
    for work in works.values():
        work()
    with turn_on_gpu(folder):
        times = {name: median_ns(work) for name, work in works.items()}
        # Our runs follow a warm-up of this length, in which tensor cores reach the power limit and the clock falls.
        times["matmul-fp16-warm"] = median_ns(works["matmul-fp16"], warm_up_s=0.1)
    times["copy"] = min(times["copy"], times.pop("copy-kernel"))
    return times


def main() -> None:
    jobs: dict[str, Callable[..., dict[str, float]]] = {
        "export": export,
        "decoder": export_decoder,
        "compiled": time_compiled,
        "libraries": time_libraries,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path)
    parser.add_argument("values", type=json.loads, help="the job's arguments, as a JSON list")
    arguments = parser.parse_args()
    with torch.no_grad():
        print(json.dumps(jobs[arguments.job](*arguments.values, arguments.folder)))


if __name__ == "__main__":
    main()

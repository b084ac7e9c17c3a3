"""The unmodified PyTorch and Triton programs that cuda_recording.py records. Each prints one line of JSON."""

import hashlib
import json
import statistics
import sys
import time
from collections.abc import Callable

import torch

Step = Callable[[], torch.Tensor]
MEASURED_STEPS = 10


def resnet(mode: str) -> Step:
    import torchvision

    batch = 1 if mode == "launch_bound" else 32
    model = torchvision.models.resnet50().eval().half().cuda()
    images = torch.randn(batch, 3, 224, 224, dtype=torch.half, device="cuda")
    forward = torch.compile(model) if mode == "compiled" else model
    if mode != "graph":
        return lambda: forward(images)
    forward(images)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output: torch.Tensor = forward(images)

    def replay() -> torch.Tensor:
        graph.replay()
        return output

    return replay


def triton_sum() -> Step:
    import triton
    import triton.language as tl

    @triton.jit
    def add_kernel(left, right, out):  # type: ignore[no-untyped-def]
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + at, tl.load(left + at) + tl.load(right + at))

    left, right, out = (torch.randn(1 << 26, device="cuda") for _ in range(3))

    def step() -> torch.Tensor:
        add_kernel[(len(out) // 1024,)](left, right, out)
        return out

    return step


def transformer(is_faulty: bool) -> Step:
    """Four bf16 layers under a causal mask. Before the third is a root, of one negative number or none."""
    layers = [
        torch.nn.TransformerEncoderLayer(256, 4, 512, 0, "gelu", batch_first=True).cuda().bfloat16() for _ in range(4)
    ]
    tokens = torch.randn(2, 64, 256, device="cuda").bfloat16()
    mask = torch.full((64, 64), -torch.inf, device="cuda").triu(1).bfloat16()
    offsets = torch.ones_like(tokens)
    offsets[1, 7, 100] = -1000 if is_faulty else 1

    def step() -> torch.Tensor:
        x = tokens
        for index, layer in enumerate(layers):
            x = layer(torch.sqrt(x.abs() + offsets) if index == 2 else x, mask)
        return x

    return step


def make_step(name: str) -> Step:
    if name == "triton":
        return triton_sum()
    return transformer(name == "faulty") if name in ("clean", "faulty") else resnet(name)


def median_seconds(step: Step) -> float:
    times = []
    for _ in range(50):
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    name, flags = sys.argv[1], sys.argv[2:]
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    step, result = make_step(name), {}
    for _ in range(0 if "once" in flags else 3):
        step()
    torch.cuda.synchronize()
    if "in_turn" in flags:
        print("ready", flush=True)
        sys.stdin.readline()
    profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    if "profiled" in flags:
        profiler.start()
    with torch.cuda.nvtx.range("measured"):
        for _ in range(1 if "once" in flags else MEASURED_STEPS):
            output = step()
        torch.cuda.synchronize()
    if name == "launch_bound":
        result["step_s"] = median_seconds(step)
    kernels = []
    if "profiled" in flags:
        profiler.stop()
    if "profiled" in flags and name != "launch_bound":
        events = [event for event in profiler.profiler.kineto_results.events() if event.device_type().name == "CUDA"]
        kernels = [(e.name(), e.duration_ns()) for e in events if not e.name().lower().startswith(("mem", "measured"))]
    data = output.cpu().view(torch.uint8).numpy().tobytes()
    print(json.dumps({**result, "kernels": kernels, "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}))


if __name__ == "__main__":
    main()

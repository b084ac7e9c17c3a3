"""What do statistics and full bytes cost, on ResNet-50 at batch 32? Needs an NVIDIA GPU, PyTorch and torchvision."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from common import parse_arguments, profile, query

MIB = 1 << 20
REPEATS = 3


def median_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def hooks_bytes_per_s(model: torch.nn.Module, images: torch.Tensor, folder: Path) -> float:
    """Saves every leaf module's output with torch.save."""
    sizes: dict[int, int] = {}

    def save(_module: torch.nn.Module, _inputs: object, output: torch.Tensor) -> None:
        torch.save(output, folder / f"{len(sizes)}.pt")
        sizes[len(sizes)] = output.nbytes

    def forward() -> None:
        for path in folder.glob("*.pt"):
            path.unlink()
        sizes.clear()
        model(images)

    for module in model.modules():
        if not list(module.children()):
            module.register_forward_hook(save)
    with torch.no_grad():
        seconds = median_seconds(forward)
    return sum(sizes.values()) / seconds


def file_bytes_per_s(path: Path) -> float:
    """Writes 2 GiB, as a capture is written: with no wait for the disk."""
    piece = os.urandom(32 * MIB)

    def write() -> None:
        path.unlink(missing_ok=True)
        with path.open("wb") as file:
            for _ in range(64):
                file.write(piece)

    return 64 * len(piece) / median_seconds(write)


def measure(program: str, model: Path, device: str) -> float:
    """Prints the cost of statistics and the memory taken, and returns the bytes kept in a second."""
    capture = model.with_suffix(".wgcap")
    seconds, peak_bytes = {}, {}

    def record(buffers: str) -> None:
        capture.unlink(missing_ok=True)
        peak_bytes[buffers] = profile(
            program, model, capture, "--device", device, "--buffers", buffers, "--budget", "64G"
        )

    seconds["stats"] = median_seconds(lambda: record("stats"))
    alone_ns = statistics.median(query(capture, "SELECT duration_ns FROM runs WHERE kind = 'bare'"))
    stats_ns = query(capture, "SELECT duration_ns FROM runs WHERE kind = 'values'")[0]
    print(f"{device}: alone {alone_ns / 1e6:.2f} ms, statistics {stats_ns / 1e6:.2f} ms: x{stats_ns / alone_ns:.2f}")

    seconds["all"] = median_seconds(lambda: record("all"))
    kept: int = sum(query(capture, "SELECT max(size) FROM bindings GROUP BY tensor"))
    print(f"{device}: {kept // MIB} MiB kept in {capture.stat().st_size // MIB} MiB,", end=" ")
    print(f"{seconds['all']:.2f} s against {seconds['stats']:.2f} s,", end=" ")
    print(f"peak host memory {peak_bytes['all'] // MIB} MiB against {peak_bytes['stats'] // MIB} MiB")
    return kept / (seconds["all"] - seconds["stats"])


def main() -> None:
    arguments = parse_arguments(__doc__)
    torch.manual_seed(0)
    model, images = torchvision.models.resnet50().eval(), torch.randn(32, 3, 224, 224)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.onnx.export(model, (images,), folder / "model.onnx", dynamo=False)
        rates = {device: measure(arguments.program, folder / "model.onnx", device) for device in arguments.device}
        hooks = hooks_bytes_per_s(model.cuda(), images.cuda(), folder)
        plain = file_bytes_per_s(folder / "plain")
    print(f"hooks with torch.save {hooks / 1e6:.0f} MB/s, plain file {plain / 1e6:.0f} MB/s")
    for device, rate in rates.items():
        print(
            f"{device}: {rate / 1e6:.0f} MB/s, x{rate / hooks:.2f} the hooks' rate, x{plain / rate:.2f} the file's time"
        )


if __name__ == "__main__":
    main()

"""Does `warpglass diff --slower-than 5` pass reruns, and name a group made a fifth slower? Needs onnx and NumPy."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from common import pass_ns, profile
from onnx import TensorProto, helper, numpy_helper

DIFFS = 20
LEAST_CAPTURES = 5  # which make twenty ordered pairs
SLOWDOWN = 1.2


class Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def weight(self, fan_in: int, *shape: int) -> str:
        values = self.random.standard_normal(shape, dtype=np.float32) / np.float32(fan_in**0.5)
        self.weights.append(numpy_helper.from_array(values, f"weight_{len(self.weights)}"))
        return str(self.weights[-1].name)

    def linear(self, x: str, width: int, new_width: int) -> str:
        return self.node("MatMul", x, self.weight(width, width, new_width))

    def conv(self, x: str, channels: int, new_channels: int, size: int, stride: int = 1) -> str:
        weight = self.weight(channels * size * size, new_channels, channels, size, size)
        return self.node("Conv", x, weight, self.weight(100, new_channels), strides=[stride] * 2, pads=[size // 2] * 4)

    def save(self, path: Path, shape: list[int], output: str) -> None:
        """Adds the group `probe`: a matmul whose work follows the dimension k, and changes no other group's."""

        def tensor(name: str, sizes: list[Any] | None) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes)

        nodes = [*self.nodes, helper.make_node("MatMul", ["left", "right"], ["probe"], "probe")]
        inputs = [tensor("x", shape), tensor("left", [64, "k"]), tensor("right", ["k", 64])]
        graph = helper.make_graph(nodes, path.stem, inputs, [tensor(output, None), tensor("probe", None)], self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def save_transformer(path: Path) -> None:
    """Three layers of width 64 over 32 tokens, whose passes take a few microseconds."""
    net, x = Builder(), "x"
    for _ in range(3):
        normal = net.node("LayerNormalization", x, net.weight(1, 64))
        query, key, value = (net.linear(normal, 64, 64) for _ in range(3))
        scores = net.node("Softmax", net.node("MatMul", query, net.node("Transpose", key)))
        x = net.node("Add", x, net.linear(net.node("MatMul", scores, value), 64, 64))
        hidden = net.node("Relu", net.linear(net.node("LayerNormalization", x, net.weight(1, 64)), 64, 256))
        x = net.node("Add", x, net.linear(hidden, 256, 64))
    net.save(path, [32, 64], x)


def save_resnet50(path: Path) -> None:
    """At batch 1, with its batch norms folded, as an export has them."""
    net, channels = Builder(), 64
    x = net.node("Relu", net.conv("x", 3, 64, 7, 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = net.node("Relu", net.conv(x, channels, width, 1))
            y = net.conv(net.node("Relu", net.conv(y, width, width, 3, stride)), width, 4 * width, 1)
            x = net.node("Relu", net.node("Add", y, net.conv(x, channels, 4 * width, 1, stride) if block == 0 else x))
            channels = 4 * width
    net.save(path, [1, 3, 224, 224], net.linear(net.node("Flatten", net.node("GlobalAveragePool", x)), channels, 1000))


def diff(program: str, a: Path, b: Path) -> tuple[bool, Any]:
    """Whether the gate tripped, and the report."""
    command = [program, "diff", str(a), str(b), "--slower-than", "5", "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode not in (0, 1):
        raise RuntimeError(result.stderr)
    return result.returncode == 1, json.loads(result.stdout)


def report_reruns(program: str, title: str, captures: list[Path]) -> bool:
    """With fewer than 21 captures, some serve in more than two diffs."""
    count = len(captures)
    pairs = [(captures[i], captures[(i + gap) % count]) for gap in range(1, count) for i in range(count)][:DIFFS]
    results = [diff(program, a, b) for a, b in pairs]
    trips = [report["gates"][0]["reason"] for tripped, report in results if tripped]
    wholes = [report["time"] for _, report in results]
    groups = [group for _, report in results for group in report["groups"] if group["share"] >= 0.01]
    print(f"{title}: {len(trips)} of {len(pairs)} diffs among {count} reruns tripped")
    for name, changes in (("latency", wholes), ("a group", groups)):
        closest = max(changes, key=lambda change: abs(change["change_ns"]) / change["noise_ns"])
        print(
            f"  {name} moved by up to {max(abs(change['change_percent']) for change in changes):.1f}%; "
            f"most for its noise: {closest['a_ns'] / 1e3:.2f} us by {closest['change_percent']:+.1f}%, "
            f"{abs(closest['change_ns']) / closest['noise_ns']:.2f} times the noise"
        )
    for reason in trips:
        print(f"  tripped: {reason}")
    return len(trips) <= 1


def measure(arguments: argparse.Namespace, device: str, model: Path, k: int, folder: Path) -> bool:
    deadline = time.monotonic() + arguments.seconds / 2
    title = f"{device} {model.stem}"

    def run(name: str, length: int) -> Path:
        capture = folder / f"{device.replace(':', '')}_{model.stem}_{name}.wgcap"
        flags = ["--device", device, "--buffers", "none", "--runs", str(arguments.runs), "--dim", f"k={length}"]
        profile(arguments.program, model, capture, "--tune", "off", *flags)
        return capture

    captures = [run("0", k)]
    # A launch has a fixed cost, so a fifth more work is less than a fifth more time: adjust until it is a fifth.
    extra = k * (SLOWDOWN - 1)
    for _ in range(3):
        slowed = run("slowed", k + 16 * max(round(extra / 16), 1))
        ratio = pass_ns(slowed, "probe") / pass_ns(captures[0], "probe")
        if abs(ratio - SLOWDOWN) < 0.03:
            break
        extra *= (SLOWDOWN - 1) / max(ratio - 1, 0.05)
    while len(captures) < LEAST_CAPTURES or (len(captures) <= DIFFS and time.monotonic() < deadline):
        captures.append(run(str(len(captures)), k))

    quiet = report_reruns(arguments.program, title, captures)
    results = [diff(arguments.program, capture, slowed) for capture in captures]
    found = sum(tripped and report["groups"][0]["name"] == "probe" for tripped, report in results)
    probe = next(group for group in results[0][1]["groups"] if group["name"] == "probe")
    print(
        f"{title}: a group of {probe['a_ns'] / 1e3:.1f} us ({probe['share']:.1%} of the time) made "
        f"{probe['change_percent']:.1f}% slower was named first, and tripped, against {found} of {len(captures)} reruns"
    )
    return quiet and found == len(captures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to measure")
    parser.add_argument("--device", action="append", required=True, help="as warpglass takes it; can be repeated")
    parser.add_argument("--seconds", type=float, default=34, help="for each device; it bounds the number of reruns")
    parser.add_argument("--runs", type=int, default=20, help="in each capture")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder to leave the captures in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        models = {Path(scratch, "transformer.onnx"): 512, Path(scratch, "resnet50.onnx"): 8192}
        for save, model in zip((save_transformer, save_resnet50), models, strict=True):
            save(model)
        held = [measure(arguments, device, *entry, folder) for device in arguments.device for entry in models.items()]
    raise SystemExit(0 if all(held) else 1)


if __name__ == "__main__":
    main()

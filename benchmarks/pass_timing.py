"""Do pass times follow the work, and does a streaming kernel fill the bus? Needs an NVIDIA GPU, PyTorch and onnx."""

import statistics
import tempfile
from pathlib import Path

import onnx
import torch
from common import parse_arguments, pass_ns, profile
from onnx import TensorProto, helper

MIB = 1 << 20


def save_model(path: Path, sizes: dict[str, int]) -> None:
    """An independent group of two elementwise nodes for each name, over that many bytes of floats."""
    nodes, inputs, outputs = [], [], []
    for name, size in sizes.items():
        inputs.append(helper.make_tensor_value_info(f"{name}_in", TensorProto.FLOAT, [size // 4]))
        outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [size // 4]))
        nodes.append(helper.make_node("Mul", [f"{name}_in"] * 2, [f"{name}_square"], f"{name}_square"))
        nodes.append(helper.make_node("Sigmoid", [f"{name}_square"], [name], name))
    onnx.save(helper.make_model(helper.make_graph(nodes, "streams", inputs, outputs)), path)


def copy_gb_per_s(size: int) -> float:
    """PyTorch's device-to-device copy, counting bytes read and written."""
    source = torch.rand(size // 4, device="cuda")
    target = torch.empty_like(source)
    times_ns = []
    for _ in range(50):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        target.copy_(source)
        end.record()
        end.synchronize()
        times_ns.append(start.elapsed_time(end) * 1e6)
    return float(2 * size / statistics.median(times_ns))


def main() -> None:
    arguments = parse_arguments(__doc__)
    peer = copy_gb_per_s(1024 * MIB)
    print(f"{torch.cuda.get_device_name()}: PyTorch copies 1 GiB at {peer:.0f} GB/s")
    with tempfile.TemporaryDirectory() as folder:
        model, capture = Path(folder, "model.onnx"), Path(folder, "run.wgcap")
        for device in arguments.device:
            times = []
            for middle in (512, 1024):
                save_model(model, {"before": 128 * MIB, "middle": middle * MIB, "after": 128 * MIB})
                profile(arguments.program, model, capture, "--device", device, "--buffers", "none")
                times.append({name: pass_ns(capture, name) for name in ("before", "middle", "after")})
            for name, once in times[0].items():
                twice = times[1][name]
                print(f"{device} {name}: {once / 1e3:.1f} us, then {twice / 1e3:.1f} us: x{twice / once:.3f}")
            rate = 2 * 1024 * MIB / times[1]["middle"]
            print(f"{device} elementwise group over 1 GiB: {rate:.0f} GB/s, {rate / peer:.0%} of the copy")


if __name__ == "__main__":
    main()

"""Do a model of 20,000 nodes, and one with over 4 GB of external weights, capture and open? Needs NumPy and onnx."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from common import make_parser, query
from onnx import TensorProto, helper


def save(path: Path, nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], width: int) -> None:
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, width])] for name in ("x", nodes[-1].output[0])]
    graph = helper.make_graph(nodes, path.stem, *ends, weights)
    path.write_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString())


def write_deep(path: Path, x: np.ndarray, node_count: int) -> np.ndarray:
    """Layers of four nodes. Returns the output for x."""
    random, width = np.random.default_rng(1), x.shape[1]
    nodes, weights, last = [], [], "x"
    for layer in range(node_count // 4):
        matrix = (random.standard_normal((width, width)) * 0.05).astype(np.float32)
        weights.append(onnx.numpy_helper.from_array(matrix, f"w{layer}"))
        a, b, c, d = (f"/layer.{layer}/{part}" for part in ("MatMul", "Tanh", "Add", "Softmax"))
        nodes += [
            helper.make_node("MatMul", [last, f"w{layer}"], [a], a),
            helper.make_node("Tanh", [a], [b], b),
            helper.make_node("Add", [b, last], [c], c),
            helper.make_node("Softmax", [c], [d], d),
        ]
        last, x = d, np.exp(np.tanh(x @ matrix) + x)
        x /= x.sum()
    save(path, nodes, weights, width)
    return x


def write_heavy(path: Path, x: np.ndarray, layers: int) -> np.ndarray:
    """Square matmuls whose weights lie in one file beside the model."""
    random, width = np.random.default_rng(2), x.shape[1]
    nodes, weights, last = [], [], "x"
    with path.with_suffix(".data").open("wb") as data:
        for layer in range(layers):
            matrix = (random.random((width, width), np.float32) - 0.5) * np.float32((12 / width) ** 0.5)
            tensor = TensorProto(name=f"w{layer}", dims=matrix.shape, data_type=TensorProto.FLOAT)
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in {"location": Path(data.name).name, "offset": data.tell()}.items():
                tensor.external_data.add(key=key, value=str(value))
            matrix.tofile(data)
            weights.append(tensor)
            nodes.append(helper.make_node("MatMul", [last, tensor.name], [f"y{layer}"], f"/fc.{layer}/MatMul"))
            last, x = f"y{layer}", x @ matrix
    save(path, nodes, weights, width)
    return x


def seconds_of(*command: object) -> float:
    start = time.monotonic()
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--nodes", type=int, default=20_000, help="of the deep model")
    parser.add_argument("--gibibytes", type=int, default=5, help="of the heavy model's weights; 0 leaves it out")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for write, width, size in ((write_deep, 16, arguments.nodes), (write_heavy, 16384, arguments.gibibytes)):
            if size == 0:
                continue
            model, capture = folder / "model.onnx", folder / "model.wgcap"
            x = np.random.default_rng(0).standard_normal((1, width), np.float32)
            np.save(folder / "x.npy", x)
            expected = write(model, x, size)
            for device in arguments.device:
                flags = ["--device", device, "--inputs", folder, "--outputs", folder, "--force", "-o", capture]
                run_s = seconds_of(arguments.program, "run", model, *flags)
                report_s = seconds_of(arguments.program, "report", capture)
                error = np.linalg.norm(np.load(folder / "output_0.npy") - expected) / np.linalg.norm(expected)
                nodes, weight_bytes = (
                    query(capture, sql)[0]
                    for sql in ("SELECT count(*) FROM group_nodes", "SELECT sum(size) FROM tensors WHERE kind='weight'")
                )
                print(
                    f"{nodes} nodes, {weight_bytes / 1e9:.2f} GB of weights, {device}: captured in {run_s:.1f} s, "
                    f"reported in {report_s:.2f} s, relative error {error:.1e}"
                )
                if not error < 1e-4:
                    raise SystemExit("the output is wrong")


if __name__ == "__main__":
    main()

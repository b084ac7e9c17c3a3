"""The models of one kernel each that engine_speed.py times, with their inputs and the outputs to expect.

NAME.onnx comes with a folder NAME/. Big tensors repeat a few random rows, so they cost little more than writing them,
and an expected output holds one period of rows.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

PERIOD = 61  # a prime, so that rows mixed up between tiles differ
BLOCK = 32


@dataclass(frozen=True)
class Sizes:
    matmul: int  # the side of both matrices
    stream: tuple[int, int]  # of fp32
    vector: int  # the side of the weights


FULL = Sizes(4096, (65536, 4096), 16384)
SMALL = Sizes(128, (256, 512), 256)


def uniform(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, np.float32) * 2 - 1


def repeated(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.arange(count) % len(rows)]


def save(
    case: Path, nodes: list[Any], inputs: dict[str, np.ndarray], weights: dict[str, np.ndarray], expected: np.ndarray
) -> None:
    """The nodes make "y". Weights go beside the model, as a large model's do."""
    case.mkdir(exist_ok=True)
    np.save(case / "expected_0.npy", expected)
    described = []
    for name, array in inputs.items():
        np.save(case / f"{name}.npy", array)
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        described.append(helper.make_tensor_value_info(name, element, array.shape))
    tensors = []
    for name, array in weights.items():
        if array.nbytes < 1 << 16:
            tensors.append(numpy_helper.from_array(array, name))
            continue
        tensor = onnx.TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(array.dtype), dims=array.shape)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=f"{case.name}.{name}.data")
        array.tofile(case.with_name(f"{case.name}.{name}.data"))
        tensors.append(tensor)
    graph = helper.make_graph(nodes, case.name, described, [helper.make_tensor_value_info("y", element, None)], tensors)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    case.with_suffix(".onnx").write_bytes(model.SerializeToString())


def write_matmul(case: Path, sizes: Sizes) -> None:
    side, dtype = sizes.matmul, np.float16 if case.name.endswith("fp16") else np.float32
    rows, right = uniform(1, PERIOD, side).astype(dtype), uniform(2, side, side).astype(dtype)
    nodes = [helper.make_node("MatMul", ["a", "b"], ["y"], "matmul")]
    save(case, nodes, {"a": repeated(rows, side), "b": right}, {}, rows.astype(float) @ right.astype(float))


def write_stream(case: Path, sizes: Sizes) -> None:
    count, width = sizes.stream
    rows, scale, bias = 4 * uniform(1, PERIOD, width), uniform(2, width), uniform(3, width)
    exact, weights = rows.astype(float), {"scale": scale, "bias": bias}
    if case.name == "elementwise":
        nodes = [
            helper.make_node("Mul", ["x", "scale"], ["scaled"], "scale"),
            helper.make_node("Add", ["scaled", "bias"], ["shifted"], "shift"),
            helper.make_node("Relu", ["shifted"], ["y"], "relu"),
        ]
        expected = np.maximum(exact * scale + bias, 0)
    elif case.name == "softmax":
        nodes, weights = [helper.make_node("Softmax", ["x"], ["y"], "softmax")], {}
        expected = np.exp(exact) / np.exp(exact).sum(1, keepdims=True)
    else:
        nodes = [helper.make_node("LayerNormalization", ["x", "scale", "bias"], ["y"], "norm")]
        expected = (exact - exact.mean(1, keepdims=True)) / np.sqrt(exact.var(1, keepdims=True) + 1e-5) * scale + bias
    save(case, nodes, {"x": repeated(rows, count)}, weights, expected)


def write_vector(case: Path, sizes: Sizes) -> None:
    """Both formats hold the same weights, a row for each output."""
    side = sizes.vector
    vector = uniform(1, 1, side).astype(np.float16)
    codes = np.random.default_rng(2).integers(16, size=(PERIOD, side), dtype=np.uint8)
    scales = (0.002 + 0.001 * uniform(3, PERIOD, side // BLOCK)).astype(np.float16)
    rows = (codes - 8.0) * scales.repeat(BLOCK, 1)
    if case.name.endswith("fp16"):
        node = helper.make_node("Gemm", ["x", "weight"], ["y"], "matmul", transB=1)
        weights = {"weight": repeated(rows.astype(np.float16), side)}
    else:
        node = helper.make_node(
            "MatMulNBits", ["x", "codes", "scales"], ["y"], "matmul", None, "com.microsoft",
            K=side, N=side, bits=4, block_size=BLOCK,
        )  # fmt: skip
        packed = (codes[:, ::2] | codes[:, 1::2] << 4).reshape(PERIOD, -1, BLOCK // 2)
        weights = {"codes": repeated(packed, side), "scales": repeated(scales, side)}
    save(case, [node], {"x": vector}, weights, repeated(rows @ vector[0].astype(float), side)[None])


WRITERS = {
    "matmul-fp16": write_matmul,
    "matmul-fp32": write_matmul,
    "vector-fp16": write_vector,
    "vector-int4": write_vector,
    "elementwise": write_stream,
    "softmax": write_stream,
    "layernorm": write_stream,
}

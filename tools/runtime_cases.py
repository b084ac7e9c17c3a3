"""Writes cases for what ONNX's own leave out: ONNX Runtime's operators, random ones, and recurrent and loop variants.

The expected outputs are ONNX Runtime's. Needs onnx and onnxruntime.
"""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from operator_cases import write_case

random = np.random.default_rng(0)
MS = "com.microsoft."


@dataclass
class Call:
    op: str
    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    constants: tuple[int, ...] = ()


def x(*shape: int) -> np.ndarray:
    return random.standard_normal(shape).astype(np.float32)


def codes(*shape: int, dtype: type = np.uint8) -> np.ndarray:
    # Seven bits, since ONNX Runtime's sums of wider codes saturate on some processors.
    return (random.integers(0, 128, shape) - (64 if dtype is np.int8 else 0)).astype(dtype)


def i32(*values: Any) -> np.ndarray:
    return np.array(values, np.int32)


def f32(value: Any) -> np.ndarray:
    return np.array(value, np.float32)


def recurrent() -> Iterator[Call]:
    for (op, gates), direction in itertools.product(
        (("RNN", 1), ("GRU", 3), ("LSTM", 4)), ("forward", "reverse", "bidirectional")
    ):
        d, states = 1 + (direction == "bidirectional"), 1 + (op == "LSTM")
        inputs = [x(5, 3, 4), x(d, gates * 6, 4) / 2, x(d, gates * 6, 6) / 2, x(d, gates * 12)]
        attributes = {"direction": direction, "hidden_size": 6}
        yield Call(op, inputs, attributes, 1 + states)
        inputs = [*inputs, i32(5, 2, 3), *(x(d, 3, 6) for _ in range(states))]
        yield Call(op, inputs, attributes, 1 + states)
        activations = (["HardSigmoid", "LeakyRelu", "Softsign"][: max(gates - 1, 1)]) * d
        numbers = {"activation_alpha": [0.3, 0.1, 0.25, 0.2], "activation_beta": [0.4, 0.6], "clip": 1.5}
        yield Call(op, inputs, attributes | numbers | {"activations": activations}, 1 + states)
        if op == "GRU":
            yield Call(op, inputs, attributes | {"linear_before_reset": 1}, 2)
        if op == "LSTM":
            yield Call(op, [*inputs, x(d, 18)], attributes | {"input_forget": 1}, 3)
            weights = [codes(d, 4, 24, dtype=np.int8), codes(d, 6, 24, dtype=np.int8)]
            scales = [np.full(d, 0.01, np.float32), np.zeros(d, np.int8)] * 2
            # ONNX Runtime splits a larger batch among its threads, and quantises each part on its own.
            quantised = [x(5, 1, 4), *weights, inputs[3], None, None, None, None, *scales]
            yield Call(MS + "DynamicQuantizeLSTM", quantised, attributes, 3, (1, 2))


def attentions() -> Iterator[Call]:
    flags = i32([1, 1, 1, 1, 0], [1, 1, 0, 0, 0])
    for mask, causal in itertools.product((None, i32(5, 3), i32(5, 4, 0, 0), flags), (0, 1)):
        yield Call(MS + "Attention", [x(2, 5, 8), x(8, 24), x(24), mask], {"num_heads": 2, "unidirectional": causal})
    past = x(2, 2, 2, 3, 4)
    yield Call(MS + "Attention", [x(2, 2, 8), x(8, 24), x(24), flags, past], {"num_heads": 2, "unidirectional": 1}, 2)
    sizes = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 4], "scale": 0.2}
    yield Call(MS + "Attention", [x(2, 5, 8), x(8, 20), x(20), None, None, x(1, 2, 5, 5)], sizes)
    for mask in (None, i32(5, 3), flags):
        yield Call(MS + "MultiHeadAttention", [x(2, 3, 8), x(2, 5, 8), x(2, 5, 4), x(20), mask], {"num_heads": 2})
    yield Call(MS + "MultiHeadAttention", [x(2, 3, 8), x(2, 2, 5, 4), x(2, 2, 5, 4), x(24)], {"num_heads": 2})
    inputs = [x(2, 2, 8), x(2, 2, 8), x(2, 2, 8), None, None, x(2, 1, 2, 5), x(2, 2, 3, 4), x(2, 2, 3, 4)]
    yield Call(MS + "MultiHeadAttention", inputs, {"num_heads": 2, "unidirectional": 1}, 3)
    for interleaved, ids in itertools.product((0, 1), (np.array([2]), random.integers(0, 9, (2, 3)))):
        for data in (x(2, 3, 16), x(2, 2, 3, 8)):
            yield Call(MS + "RotaryEmbedding", [data, ids, x(9, 4), x(9, 4)], {"interleaved": interleaved})
    partial = {"num_heads": 2, "rotary_embedding_dim": 4}
    yield Call(MS + "RotaryEmbedding", [x(2, 3, 16), np.array([1]), x(9, 2), x(9, 2)], partial)


def grouped_queries() -> Iterator[Call]:
    variants: list[dict[str, Any]] = [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.1},
        {"local_window_size": 2},
        {"softcap": 1.5, "smooth_softmax": 1},
    ]
    # A prompt, a token for sequences of two lengths, and a further prompt.
    for (tokens, past, ends), more in itertools.product(((4, 0, [4, 4]), (1, 5, [6, 3]), (3, 2, [5])), variants):
        batch = len(ends)
        cache = [x(batch, 2, past, 16), x(batch, 2, past, 16), i32(*ends) - 1, i32(past + tokens)[0]]
        tables = [x(8, 8), x(8, 8)] if "do_rotary" in more else []
        attributes = {"num_heads": 4, "kv_num_heads": 2} | more
        apart = [x(batch, tokens, 64), x(batch, tokens, 32), x(batch, tokens, 32)]
        for heads in (apart, [x(batch, tokens, 128), None, None]):
            yield Call(MS + "GroupQueryAttention", [*heads, *cache, *tables], attributes, 3)
        if not more:
            biases = [None, None, None, x(batch, 1, tokens, past + tokens), x(4)]
            yield Call(MS + "GroupQueryAttention", [*apart, *cache, *biases], attributes, 3)


def fused() -> Iterator[Call]:
    clip = {"activation": "Clip", "activation_params": [0.0, 2.0], "pads": [1, 1, 1, 1]}
    yield Call(MS + "FusedConv", [x(1, 2, 4, 4), x(3, 2, 3, 3), x(3), x(1, 3, 4, 4)], clip)
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.2, "transB": 1}
    yield Call(MS + "FusedGemm", [x(3, 4), x(5, 4), x(5)], leaky)
    yield Call(MS + "FusedMatMul", [x(2, 4, 3), x(2, 5, 4)], {"transA": 1, "transB": 1, "alpha": 0.5})
    yield Call(MS + "FusedMatMul", [x(3, 2, 4), x(5, 2, 4)], {"transBatchA": 1, "transBatchB": 1, "transB": 1})
    ids, mask = i32([1, 4, 2], [0, 3, 3]), i32([1, 1, 1], [1, 1, 0])
    yield Call(MS + "EmbedLayerNormalization", [ids, mask, x(5, 8), x(4, 8), x(2, 8), x(8), x(8), mask], {}, 3)


def quantised() -> Iterator[Call]:
    a, b = [f32(0.031), np.array(60, np.uint8)], [f32(0.017), np.array(70, np.uint8)]
    out = [f32(0.043), np.array(100, np.uint8)]
    weights, scales = codes(40, 32, dtype=np.int8), abs(x(32)) / 50
    yield Call(MS + "DynamicQuantizeMatMul", [x(2, 3, 40), weights, scales, None, x(32)], constants=(1, 2))
    yield Call(MS + "MatMulIntegerToFloat", [codes(3, 40), weights, a[0], scales, a[1], None, x(32)])
    projection = [codes(2, 3, 8), codes(8, 24, dtype=np.int8), x(24), a[0], b[0], i32(3, 2), a[1]]
    yield Call(MS + "QAttention", projection, {"num_heads": 2})
    yield Call("MatMulInteger", [codes(3, 40), weights, a[1], codes(32, dtype=np.int8)], constants=(1, 3))
    yield Call("ConvInteger", [codes(1, 16, 9), codes(32, 16, 3), a[1], b[1]], {"pads": [1, 1]}, constants=(1, 3))
    yield Call(MS + "QGemm", [codes(3, 4), *a, codes(5, 4), *b, i32(9, -300, 0, 1, 77), *out], {"transB": 1})
    for op in ("QLinearAdd", "QLinearMul"):
        yield Call(MS + op, [codes(3, 4), *a, codes(4), *b, *out])
    for op in ("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool"):
        yield Call(MS + op, [codes(1, 2, 3, 3), *a, *out])
    yield Call(MS + "QLinearAveragePool", [codes(1, 2, 4, 4), *a, *out], {"kernel_shape": [3, 3]})
    yield Call(MS + "QLinearConcat", [*out, codes(2, 3), *a, codes(1, 3), *b], {"axis": 0})
    unit = [f32(1 / 256), np.array(0, np.uint8)]
    yield Call(MS + "QLinearSoftmax", [codes(2, 5), *a, *unit], {"axis": -1, "opset": 13}, constants=(1, 2, 3, 4))
    for bits, has_zeros in itertools.product((4, 8), (False, True)):
        inputs = [codes(6, 8 * bits), np.array([[5, 0], [-1, 2]]), x(6, 4), codes(6, bits // 2) if has_zeros else None]
        yield Call(MS + "GatherBlockQuantized", inputs, {"bits": bits, "block_size": 16}, constants=(0, 2, 3))


def others() -> Iterator[Call]:
    yield Call("RandomNormal", [], {"shape": [3, 5], "seed": 7.0, "mean": 2.0, "scale": 3.0})
    yield Call("RandomUniform", [], {"shape": [3, 5], "seed": 7.0, "low": -2.0, "high": 3.0, "dtype": 11})
    for op in ("RandomNormalLike", "RandomUniformLike"):
        yield Call(op, [x(2, 7)], {"seed": 3.0})
    yield Call("DFT", [x(2, 2048, 2)])
    yield Call("DFT", [x(1, 4096, 1)], {"onesided": 1})
    yield Call("STFT", [x(1, 300, 1), np.array(64), x(128)])
    yield Call("Det", [x(3, 6, 6)])
    yield Call("GlobalLpPool", [x(1, 2, 3, 4)], {"p": 3})
    corners = random.uniform(0, 8, (1, 200, 2))
    boxes = f32(np.concatenate([corners, corners + random.uniform(1, 4, corners.shape)], 2))
    yield Call("NonMaxSuppression", [boxes, x(1, 3, 200), np.array([20]), f32([0.4]), f32([0.1])])
    for ratio in (0, 2):
        attributes = {"output_height": 3, "output_width": 2, "sampling_ratio": ratio, "spatial_scale": 1.5}
        yield Call("RoiAlign", [x(2, 3, 12, 14), boxes[0, :5], np.array([0, 1, 1, 0, 1])], attributes)


def model_of(call: Call) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    names = ["" if value is None else f"x{i}" for i, value in enumerate(call.inputs)]
    given = {name: np.asarray(call.inputs[i]) for i, name in enumerate(names) if name}
    weights = [onnx.numpy_helper.from_array(given.pop(names[i]), names[i]) for i in call.constants if names[i]]
    outputs = [f"y{i}" for i in range(call.outputs)]
    domain, _, op = call.op.rpartition(".")
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, domain=domain, **call.attributes)],
        op,
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape) for n, a in given.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        weights,
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), given


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the cases go")
    folder = parser.parse_args().folder
    onnxruntime.set_default_logger_severity(3)
    for topic in (recurrent, attentions, grouped_queries, fused, quantised, others):
        for number, call in enumerate(topic()):
            model, given = model_of(call)
            outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, given)
            write_case(folder / f"{topic.__name__}_{number}_{model.graph.name}", model, list(given.values()), outputs)


if __name__ == "__main__":
    main()

"""One step of a Llama decoder with a cache, in fp16, for engine_speed.py.

The nodes are those that PyTorch's exporter writes for Hugging Face's model, without the arithmetic on shapes. The graph
is written directly, since exporting 2.5 GB takes minutes. PyTorch computes the outputs to expect, in fp32.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional

EPSILON = 1e-5


@dataclass(frozen=True)
class Sizes:
    layers: int
    width: int
    heads: int
    shared_heads: int
    inner: int
    words: int
    cached: int  # tokens

    @property
    def head(self) -> int:
        return self.width // self.heads


FULL = Sizes(16, 2048, 32, 8, 8192, 128256, 1024)  # Llama 3.2 1B
SMALL = Sizes(2, 256, 4, 2, 512, 1000, 100)


class Decoder:
    """Each step adds its nodes, and takes and gives a tensor's name with its value."""

    def __init__(self, sizes: Sizes, data: BinaryIO, device: str) -> None:
        self.sizes, self.data, self.device = sizes, data, device
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.inputs: dict[str, np.ndarray] = {}
        self.outputs: dict[str, np.ndarray] = {}
        self.scope = ""

    def node(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        name = f"{self.scope}/{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output or f"{name}_output"], name, **attributes))
        return str(self.nodes[-1].output[0])

    def constant(self, value: Any, dtype: type = np.int64) -> str:
        self.weights.append(numpy_helper.from_array(np.array(value, dtype), f"constant_{len(self.weights)}"))
        return str(self.weights[-1].name)

    def random(self, *shape: int, scale: float = 1, mean: float = 0) -> torch.Tensor:
        return (torch.randn(shape, device=self.device) * scale + mean).half()

    def weight(self, tensor: torch.Tensor) -> str:
        described = TensorProto(name=f"{self.scope}/weight", data_type=TensorProto.FLOAT16, dims=tensor.shape)
        described.data_location = TensorProto.EXTERNAL
        place = {"location": Path(self.data.name).name, "offset": self.data.tell(), "length": tensor.nbytes}
        for key, value in place.items():
            described.external_data.add(key=key, value=str(value))
        self.data.write(tensor.cpu().numpy().data)
        self.weights.append(described)
        return str(described.name)

    def linear(self, scope: str, name: str, x: torch.Tensor, width: int) -> tuple[str, torch.Tensor]:
        self.scope, weight = scope, self.random(len(x), width, scale=len(x) ** -0.5)
        return self.node("MatMul", name, self.weight(weight)), x @ weight.float()

    def norm(self, scope: str, name: str, x: torch.Tensor) -> tuple[str, torch.Tensor]:
        self.scope, weight = scope, self.random(len(x), scale=0.1, mean=1)
        wide = self.node("Cast", name, to=TensorProto.FLOAT)
        mean = self.node("ReduceMean", self.node("Pow", wide, self.constant(2, np.float32)), axes=[-1])
        root = self.node("Sqrt", self.node("Add", mean, self.constant(EPSILON, np.float32)))
        scaled = self.node("Mul", wide, self.node("Div", self.constant(1, np.float32), root))
        name = self.node("Mul", self.weight(weight), self.node("Cast", scaled, to=TensorProto.FLOAT16))
        return name, functional.rms_norm(x, x.shape, weight.float(), EPSILON)

    def add_positions(self) -> None:
        """The rotary embedding's tables, and a mask that hides the cache's first tokens as padding."""
        sizes, self.scope = self.sizes, "/model/rotary_emb"
        frequencies = (500000.0 ** -(np.arange(0, sizes.head, 2) / sizes.head)).astype(np.float32)
        self.inputs["position_ids"] = np.array([[sizes.cached]])
        position = self.node("Cast", self.node("Unsqueeze", "position_ids", self.constant([1])), to=TensorProto.FLOAT)
        half = self.node("MatMul", self.constant(frequencies[None, :, None], np.float32), position)
        half = self.node("Transpose", half, perm=[0, 2, 1])
        angles = self.node("Concat", half, half, axis=-1)
        self.tables = [
            self.node("Unsqueeze", self.node("Cast", self.node(op, angles), to=TensorProto.FLOAT16), self.constant([1]))
            for op in ("Cos", "Sin")
        ]
        self.angles = torch.from_numpy(np.tile(frequencies, 2) * np.float32(sizes.cached)).to(self.device)

        self.scope = "/model"
        self.inputs["attention_mask"] = (np.arange(sizes.cached + 1) >= sizes.cached // 16).astype(np.int64)[None]
        self.is_seen = torch.from_numpy(self.inputs["attention_mask"] != 0).to(self.device)
        is_hidden = self.node(
            "Equal", self.node("Unsqueeze", "attention_mask", self.constant([1, 2])), self.constant(0)
        )
        self.mask = self.node("Where", is_hidden, self.constant(-65504, np.float16), self.constant(0, np.float16))

    def rotated(self, name: str, x: torch.Tensor) -> tuple[str, torch.Tensor]:
        half = self.sizes.head // 2
        first, second = (
            self.node("Slice", name, self.constant([start]), self.constant([start + half]), self.constant([3]))
            for start in (0, half)
        )
        turned = self.node("Concat", self.node("Neg", second), first, axis=-1)
        name = self.node("Add", self.node("Mul", name, self.tables[0]), self.node("Mul", turned, self.tables[1]))
        return name, x * self.angles.cos() + torch.cat([-x[..., half:], x[..., :half]], -1) * self.angles.sin()

    def cached(self, key: str, name: str, x: torch.Tensor) -> tuple[str, torch.Tensor]:
        """With each head repeated for the query heads that share it."""
        sizes, past = self.sizes, self.random(1, self.sizes.shared_heads, self.sizes.cached, self.sizes.head, scale=2)
        self.inputs[f"past_key_values.{key}"] = past.cpu().numpy()
        name = self.node("Concat", f"past_key_values.{key}", name, axis=-2, output=f"present.{key}")
        x = torch.cat([past.float(), x], 2)
        self.outputs[name] = x.cpu().numpy()
        repeats, rest = sizes.heads // sizes.shared_heads, [sizes.cached + 1, sizes.head]
        name = self.node("Unsqueeze", name, self.constant([2]))
        name = self.node("Expand", name, self.constant([1, sizes.shared_heads, repeats, *rest]))
        return self.node("Reshape", name, self.constant([1, sizes.heads, *rest])), x.repeat_interleave(repeats, 1)

    def attention(self, layer: int, name: str, x: torch.Tensor) -> tuple[str, torch.Tensor]:
        sizes, scope = self.sizes, f"/model/layers.{layer}/self_attn"
        parts = []
        for letter, heads in (("q", sizes.heads), ("k", sizes.shared_heads), ("v", sizes.shared_heads)):
            part, y = self.linear(f"{scope}/{letter}_proj", name, x, heads * sizes.head)
            self.scope = scope
            part = self.node("Reshape", part, self.constant([1, 1, heads, sizes.head]))
            parts.append((self.node("Transpose", part, perm=[0, 2, 1, 3]), y.view(1, heads, 1, sizes.head)))
        (query, q), turned = self.rotated(*parts[0]), self.rotated(*parts[1])
        (keys, k), (values, v) = self.cached(f"{layer}.key", *turned), self.cached(f"{layer}.value", *parts[2])
        scale = self.constant(sizes.head**-0.25, np.float16)
        keys = self.node("Transpose", keys, perm=[0, 1, 3, 2])
        scores = self.node("MatMul", self.node("Mul", query, scale), self.node("Mul", keys, scale))
        name = self.node("MatMul", self.node("Softmax", self.node("Add", scores, self.mask), axis=-1), values)
        name = self.node("Reshape", self.node("Transpose", name, perm=[0, 2, 1, 3]), self.constant([1, 1, -1]))
        mixed = functional.scaled_dot_product_attention(q, k, v, self.is_seen)
        return self.linear(f"{scope}/o_proj", name, mixed.flatten(), sizes.width)

    def gated_unit(self, layer: int, name: str, x: torch.Tensor) -> tuple[str, torch.Tensor]:
        scope = f"/model/layers.{layer}/mlp"
        gate, g = self.linear(f"{scope}/gate_proj", name, x, self.sizes.inner)
        self.scope = f"{scope}/act_fn"
        gate = self.node("Mul", gate, self.node("Sigmoid", gate))
        up, u = self.linear(f"{scope}/up_proj", name, x, self.sizes.inner)
        self.scope = scope
        return self.linear(f"{scope}/down_proj", self.node("Mul", gate, up), functional.silu(g) * u, self.sizes.width)

    def build(self) -> None:
        sizes, self.scope, token = self.sizes, "/model/embed_tokens", 123
        self.inputs["input_ids"] = np.array([[token]])
        embedding = self.random(sizes.words, sizes.width)
        table = self.weight(embedding)
        name, x = self.node("Gather", table, "input_ids"), embedding[token].float()
        self.add_positions()
        for layer in range(sizes.layers):
            scope = f"/model/layers.{layer}"
            for norm, block in (("input_layernorm", self.attention), ("post_attention_layernorm", self.gated_unit)):
                change, y = block(layer, *self.norm(f"{scope}/{norm}", name, x))
                self.scope = scope
                name, x = self.node("Add", name, change), x + y
        name, x = self.norm("/model/norm", name, x)
        self.scope = "/lm_head"
        self.node("MatMul", name, self.node("Transpose", table), output="logits")
        self.outputs = {"logits": (embedding.float() @ x).cpu().numpy()[None, None], **self.outputs}


def write_decoder(case: Path, sizes: Sizes, device: str) -> None:
    """Writes NAME.onnx, its weights in NAME.data, and NAME/ with the inputs and the outputs to expect."""
    torch.manual_seed(0)
    with case.with_suffix(".data").open("wb") as data:
        decoder = Decoder(sizes, data, device)
        decoder.build()
    case.mkdir(exist_ok=True)
    inputs = []
    for name, array in decoder.inputs.items():
        np.save(case / f"{name}.npy", array)
        inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape))
    for index, array in enumerate(decoder.outputs.values()):
        np.save(case / f"expected_{index}.npy", array)
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT16, None) for name in decoder.outputs]
    graph = helper.make_graph(decoder.nodes, case.name, inputs, outputs, decoder.weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), case.with_suffix(".onnx")
    )

"""Makes the models that check_downloads.py and check_fp16.py cannot fetch as ONNX files."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper


def read_bf16_safetensors(path: str) -> dict[str, np.ndarray]:
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int(data[:8].view(np.uint64)[0])
    tensors = {}
    for name, entry in json.loads(bytes(data[8:start])).items():
        if name != "__metadata__":
            first, end = (start + offset for offset in entry["data_offsets"])
            bits = data[first:end].view(np.uint16).astype(np.uint32) << 16
            tensors[name] = bits.view(np.float32).reshape(entry["shape"])
    return tensors


class Int4Llama:
    """A Llama with int4 weights, in the operators that ONNX Runtime's model builder uses."""

    def __init__(self, config: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
        self.config, self.weights = config, weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}

    def constant(self, name: str, value: np.ndarray) -> str:
        self.constants[name] = value
        return name

    def node(self, op: str, inputs: list[str], output: str, more: tuple[str, ...] = (), **attributes: Any) -> str:
        domain, _, op = op.rpartition(".")
        name = "/" + output.replace(".", "/") + "/" + op
        self.nodes.append(helper.make_node(op, inputs, [output, *more], name, domain=domain, **attributes))
        return output

    def linear(self, x: str, name: str, output: str = "") -> str:
        rows, depth = self.weights[name + ".weight"].shape
        blocks = self.weights[name + ".weight"].reshape(rows, depth // 32, 32)
        peaks = np.take_along_axis(blocks, abs(blocks).argmax(2)[..., None], 2)
        scales = np.where(peaks == 0, 1, peaks / -8)
        codes = np.clip(np.round(blocks / scales) + 8, 0, 15).astype(np.uint8)
        packed = self.constant(name + ".qweight", codes[..., ::2] | codes[..., 1::2] << 4)
        inputs = [x, packed, self.constant(name + ".scales", scales.ravel())]
        return self.node("com.microsoft.MatMulNBits", inputs, output or name, K=depth, N=rows, bits=4, block_size=32)

    def norm(self, residual: str, x: str, name: str) -> tuple[str, str]:
        """Gives the normalised sum, and the sum."""
        gain, epsilon = self.constant(name + ".weight", self.weights[name + ".weight"]), self.config["rms_norm_eps"]
        if not residual:
            return self.node("SimplifiedLayerNormalization", [x, gain], name, epsilon=epsilon), x
        op = "com.microsoft.SkipSimplifiedLayerNormalization"
        return self.node(op, [residual, x, gain], name, ("", "", name + ".sum"), epsilon=epsilon), name + ".sum"

    def build(self) -> onnx.ModelProto:
        heads, shared = self.config["num_attention_heads"], self.config["num_key_value_heads"]
        size = self.config["hidden_size"] // heads
        angles = np.outer(np.arange(256), self.config["rope_theta"] ** (-np.arange(0, size, 2) / size))
        tables = [self.constant(f.__name__, f(angles).astype(np.float32)) for f in (np.cos, np.sin)]
        one = self.constant("one", np.array([1]))
        last = self.node("Sub", [self.node("ReduceSum", ["attention_mask", one], "lengths"), one], "last")
        width = self.node("Gather", [self.node("Shape", ["attention_mask"], "size"), one], "width")
        lengths = [self.node("Cast", [name], name + "_i32", to=TensorProto.INT32) for name in (last, width)]
        table = self.constant("embeddings", self.weights["model.embed_tokens.weight"])
        x, residual = self.node("Gather", [table, "input_ids"], "model.embed_tokens"), ""

        value = helper.make_tensor_value_info
        inputs = [value("input_ids", TensorProto.INT64, ["batch_size", "sequence_length"])]
        inputs += [value("attention_mask", TensorProto.INT64, ["batch_size", "total_sequence_length"])]
        outputs = [value("logits", TensorProto.FLOAT, None)]
        for i in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{i}."
            past, present = ([f"{time}.{i}.key", f"{time}.{i}.value"] for time in ("past_key_values", "present"))
            inputs += [value(n, TensorProto.FLOAT, ["batch_size", shared, "past_sequence_length", size]) for n in past]
            outputs += [value(name, TensorProto.FLOAT, None) for name in present]
            x, residual = self.norm(residual, x, layer + "input_layernorm")
            operands = [self.linear(x, f"{layer}self_attn.{part}_proj") for part in "qkv"] + past + lengths + tables
            sizes = {"num_heads": heads, "kv_num_heads": shared, "do_rotary": 1}
            x = self.node("com.microsoft.GroupQueryAttention", operands, layer + "self_attn", tuple(present), **sizes)
            x = self.linear(x, layer + "self_attn.o_proj")
            x, residual = self.norm(residual, x, layer + "post_attention_layernorm")
            gate = self.linear(x, layer + "mlp.gate_proj")
            gate = self.node("Mul", [gate, self.node("Sigmoid", [gate], layer + "mlp.sigmoid")], layer + "mlp.act")
            x = self.node("Mul", [gate, self.linear(x, layer + "mlp.up_proj")], layer + "mlp.gated")
            x = self.linear(x, layer + "mlp.down_proj")
        self.linear(self.norm(residual, x, "model.norm")[0], "model.embed_tokens", "logits")
        constants = [onnx.numpy_helper.from_array(array, name) for name, array in self.constants.items()]
        graph = helper.make_graph(self.nodes, "llama", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", 14), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def smollm2_int4(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
    weights = read_bf16_safetensors(hf_hub_download(repository, "model.safetensors"))
    onnx.save(Int4Llama(config, weights).build(), path)


def detector(path: Path) -> None:
    """torchvision's Faster R-CNN with seeded weights: two rounds of NonMaxSuppression, with RoiAlign between them."""
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=5, min_size=128, max_size=160, rpn_post_nms_top_n_test=20
    )
    image = torch.rand(3, 128, 160)
    # Fresh statistics and heads would give all boxes the same score.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.backbone(model.transform.eval()([image])[0].tensors)
    for module in model.rpn.head.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.normal_(module.weight, std=0.02)
    torch.onnx.export(model.eval(), ([image],), path, input_names=["image"], opset_version=17, dynamo=False)


def t5_encoder(path: Path) -> None:
    import torch
    import transformers

    model = transformers.T5EncoderModel.from_pretrained("google/flan-t5-small").eval()
    ids = torch.tensor([[37, 1782, 1], [37, 1, 0]])
    names = ["input_ids", "attention_mask", "last_hidden_state"]
    torch.onnx.export(
        model,
        (ids, (ids != 0).long()),
        path,
        input_names=names[:2],
        output_names=names[2:],
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in names},
        dynamo=False,
        opset_version=17,
    )

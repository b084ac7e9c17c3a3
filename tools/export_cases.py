"""Exports narrowed architectures with both of PyTorch's exporters, as cases for `warpglass conformance`.

The expected outputs are ONNX Runtime's. Needs torch, torchvision, transformers, onnxscript and onnxruntime.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import onnx
import onnxruntime
import torch
import torchvision
import transformers

Inputs = dict[str, torch.Tensor]
Example = tuple[torch.nn.Module, Inputs]

VOCABULARY = 96
TEXT_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 32,
}


class HiddenStates(torch.nn.Module):
    """A transformers model with positional inputs and one output."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**{name: inputs[i] for i, name in enumerate(self.names)}).last_hidden_state


def tokens(vocabulary: int = VOCABULARY) -> Inputs:
    mask = torch.ones(2, 12, dtype=torch.int64)
    mask[1, 9:] = 0
    return {"input_ids": torch.randint(1, vocabulary, mask.shape), "attention_mask": mask}


def text_example(config: transformers.PretrainedConfig, inputs: Inputs) -> Example:
    return HiddenStates(transformers.AutoModel.from_config(config), list(inputs)), inputs


def image_example(model: torch.nn.Module) -> Example:
    images = torch.randn(2, 3, 64, 64)
    # Fresh running statistics would let the signal fade, and leave the output to the last bias.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(images)
    return model, {"images": images}


def mobilenet_v3() -> Example:
    return image_example(torchvision.models.mobilenet_v3_small(width_mult=0.25, num_classes=10))


def shufflenet_v2() -> Example:
    return image_example(torchvision.models.ShuffleNetV2([2, 2, 2], [8, 16, 32, 64, 64], num_classes=10))


def convnext() -> Example:
    block = torchvision.models.convnext.CNBlockConfig
    stages = [block(16, 32, 1), block(32, None, 2)]
    return image_example(torchvision.models.ConvNeXt(stages, layer_scale=1.0, num_classes=10))


def swin() -> Example:
    return image_example(torchvision.models.SwinTransformer([4, 4], 16, [2, 1], [2, 4], [5, 5], num_classes=10))


def t5() -> Example:
    config = transformers.T5Config(
        vocab_size=VOCABULARY, d_model=32, d_kv=8, d_ff=64, num_layers=2, num_heads=4, use_cache=False
    )
    config._attn_implementation = "eager"  # the dynamo exporter cannot decompose T5's fused attention
    return text_example(config, tokens() | {"decoder_input_ids": torch.randint(1, VOCABULARY, (2, 7))})


def deberta_v2() -> Example:
    config = transformers.DebertaV2Config(
        **TEXT_SIZES, relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]
    )
    return text_example(config, tokens())


def qwen3() -> Example:
    config = transformers.Qwen3Config(**TEXT_SIZES, num_key_value_heads=2, head_dim=8, use_cache=False)
    return text_example(config, tokens())


EXAMPLES: dict[str, Callable[[], Example]] = {
    make.__name__: make for make in (mobilenet_v3, shufflenet_v2, convnext, swin, t5, deberta_v2, qwen3)
}


def write_data(folder: Path, inputs: Inputs) -> None:
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    feed = {entry.name: inputs[entry.name].numpy() for entry in session.get_inputs()}
    data = folder / "test_data_set_0"
    data.mkdir(exist_ok=True)
    for kind, arrays in (("input", feed.values()), ("output", session.run(None, feed))):
        for i, array in enumerate(arrays):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{kind}_{i}.pb")


def export(name: str, root: Path) -> None:
    torch.manual_seed(0)
    model, inputs = EXAMPLES[name]()
    for exporter in ("torchscript", "dynamo"):
        folder = root / f"{name}_{exporter}"
        folder.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            folder / "model.onnx",
            input_names=list(inputs),
            dynamo=exporter == "dynamo",
            external_data=False,
        )
        write_data(folder, inputs)


def fetch_minilm(root: Path) -> None:
    folder = root / "minilm"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(
        huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "model.onnx"
    )
    torch.manual_seed(0)
    inputs = tokens(vocabulary=30522)
    write_data(folder, inputs | {"token_type_ids": torch.zeros_like(inputs["input_ids"])})


def main() -> None:
    names = ["minilm", *EXAMPLES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the cases go")
    parser.add_argument("--only", action="append", choices=names, help="write just this one; can be repeated")
    flags = parser.parse_args()
    for name in flags.only or names:
        if name == "minilm":
            fetch_minilm(flags.folder)
        else:
            export(name, flags.folder)


if __name__ == "__main__":
    main()

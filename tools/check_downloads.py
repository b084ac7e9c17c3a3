"""Runs models as people download them, and compares each output with ONNX Runtime's.

Fetches what the folder lacks from Hugging Face. Needs onnx, onnxruntime and huggingface_hub; to make `detector`, torch
and torchvision.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import made_models
import numpy as np
import onnx
import onnxruntime

Feed = dict[str, np.ndarray]
random = np.random.default_rng(0)


def fetched(repository: str, file: str) -> Callable[[Path], None]:
    def fetch(path: Path) -> None:
        import huggingface_hub

        path.symlink_to(huggingface_hub.hf_hub_download(repository, file))

    return fetch


def piper_with_seeds(path: Path) -> None:
    fetched("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")(path)
    model = onnx.load(path)
    # With a seed, both draw the same noise.
    for seed, node in enumerate(node for node in model.graph.node if node.op_type == "RandomNormalLike"):
        node.attribute.append(onnx.helper.make_attribute("seed", seed + 2.0))
    path.unlink()
    onnx.save(model, path)


@dataclass
class Download:
    make: Callable[[Path], None]
    feed: Feed
    tokens: int = 0
    file: str = ""  # the model's name, if that is another's
    start: str = ""  # a tensor that is taken from ONNX Runtime
    end: str = ""
    is_noisy_audio: bool = False  # its waveform follows rounding, so the loudness of its frequencies is compared


SENTENCE = np.array([[101, 1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 1012, 102]])
TEXT = {"input_ids": SENTENCE, "attention_mask": np.ones_like(SENTENCE), "token_type_ids": np.zeros_like(SENTENCE)}
PHONEMES = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
KOKORO = fetched("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
GENERATOR = "/decoder/decoder/generator/"
SPEECH = {
    "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]),
    "style": random.normal(0, 0.05, (1, 256)).astype(np.float32),
    "speed": np.ones(1, np.float32),
}
DOWNLOADS = {
    "minilm_quantized": Download(fetched("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), TEXT),
    "piper": Download(
        piper_with_seeds,
        {"input": PHONEMES, "input_lengths": np.array([15]), "scales": np.array([0.667, 1, 0.8], np.float32)},
    ),
    # Kokoro takes the phase of STFT bins that hold only rounding, so no two runs agree on its waveform.
    "kokoro": Download(KOKORO, SPEECH, is_noisy_audio=True),
    "kokoro_before_phase": Download(KOKORO, SPEECH, file="kokoro", end=GENERATOR + "STFT_output_0"),
    "kokoro_after_phase": Download(KOKORO, SPEECH, file="kokoro", start=GENERATOR + "Concat_3_output_0"),
    "whisper_decoder": Download(
        fetched("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
        {
            "input_ids": np.array([[50258, 50259, 50359, 50363]]),
            "encoder_hidden_states": random.standard_normal((1, 100, 384)).astype(np.float32),
        },
        20,
    ),
    "smollm2_int4": Download(made_models.smollm2_int4, {"input_ids": np.array([[504, 3575, 282, 4649, 314]])}, 4),
    "detector": Download(made_models.detector, {"image": random.random((3, 128, 160), np.float32)}),
}


def generate(session: onnxruntime.InferenceSession, given: Feed, count: int) -> list[np.ndarray]:
    feed, tokens, logits = dict(given), [], []
    wanted = {entry.name: entry.shape for entry in session.get_inputs()}
    for name, shape in wanted.items():
        if name.startswith("past"):
            feed[name] = np.zeros((1, shape[1], 0, shape[3]), np.float32)
    for token in range(count):
        feed["attention_mask"] = np.ones((1, given["input_ids"].shape[1] + token), np.int64)
        feed["use_cache_branch"] = np.array([token > 0])
        outputs = session.run(None, {name: feed[name] for name in wanted})
        logits.append(outputs[0][:, -1:])
        tokens.append(logits[-1].argmax(2))
        feed["input_ids"] = tokens[-1]
        for entry, value in zip(session.get_outputs(), outputs, strict=True):
            if value.size > 0:
                feed[entry.name.replace("present", "past_key_values")] = value
    return [np.concatenate(tokens, 1), np.concatenate(logits, 1)]


def runtime_outputs(path: Path, download: Download, optimises: bool) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 2
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model = onnx.load(path)
    if download.end:
        del model.graph.output[:]
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(download.end))
    if download.start:
        model.graph.node.remove(next(node for node in model.graph.node if download.start in node.output))
        model.graph.input.append(onnx.helper.make_tensor_value_info(download.start, onnx.TensorProto.FLOAT, None))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return generate(session, download.feed, download.tokens) if download.tokens else session.run(None, download.feed)


def own_outputs(program: str, path: Path, download: Download, flags: list[str]) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "run", str(path), "--outputs", folder, "-o", f"{folder}/run.wgcap"]
        for i, (name, value) in enumerate(download.feed.items()):
            np.save(f"{folder}/input_{i}.npy", value)
            command += ["--input", f"{name}={folder}/input_{i}.npy"]
        for flag, given in (("--tokens", download.tokens), ("--from", download.start), ("--to", download.end)):
            command += [flag, str(given)] if given else []
        subprocess.run([*command, "--quiet", "--runs", "1", "--tune", "off", *flags], check=True)
        return [np.load(f"{folder}/output_{i}.npy") for i in range(len(list(Path(folder).glob("output_*.npy"))))]


def largest_error(actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    def error(a: np.ndarray, b: np.ndarray) -> float:
        if a.shape != b.shape or (b.dtype.kind != "f" and (a != b).any()):
            return float("inf")
        return float(np.linalg.norm(a.astype(np.float64) - b) / (np.linalg.norm(b.astype(np.float64)) or 1))

    return float(np.max([error(a, b) for a, b in zip(actual, expected, strict=True)]))


def spectral_distance(actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The mean difference of two waveforms' spectrograms, in decibels."""

    def levels(wave: np.ndarray) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(wave.ravel(), 1024)[::256]
        return 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(1024))) + 1e-9)

    if actual[0].shape != expected[0].shape:
        return float("inf")
    return float(np.abs(levels(actual[0]) - levels(expected[0])).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Further flags go to `warpglass run`.")
    parser.add_argument("program")
    parser.add_argument("folder", type=Path, help="where the models are kept, as NAME.onnx")
    parser.add_argument("--only", action="append", choices=list(DOWNLOADS), help="run just this one; can be repeated")
    arguments, flags = parser.parse_known_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    agree = True
    for name in arguments.only or DOWNLOADS:
        download = DOWNLOADS[name]
        path = arguments.folder / f"{download.file or name}.onnx"
        if not path.exists():
            download.make(path)
        if download.start:
            (spectrum,) = runtime_outputs(path, replace(download, start="", end=download.start), False)
            download = replace(download, feed=download.feed | {download.start: spectrum})
        expected = runtime_outputs(path, download, False)
        # Where ONNX Runtime's two ways of running a model differ, rounding alone moves its outputs that far.
        distance, unit = (spectral_distance, " dB") if download.is_noisy_audio else (largest_error, "")
        spread = distance(runtime_outputs(path, download, True), expected)
        start = time.monotonic()
        error = distance(own_outputs(arguments.program, path, download, flags), expected)
        agree &= error <= max(1e-4, (1.5 if download.is_noisy_audio else 2) * spread)
        figures = f"error {error:.2g}{unit}, optimised {spread:.2g}{unit}, {time.monotonic() - start:.0f} s"
        print(name, *flags, figures, [value.shape for value in expected])
    sys.exit(0 if agree else 1)


if __name__ == "__main__":
    main()

"""Makes flan-t5-small's encoder fp16 from several samples, and compares each file with fp32 in ONNX Runtime.

Needs onnx and onnxruntime; to export the encoder, if the folder lacks it, torch and transformers.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import made_models
import numpy as np
import onnxruntime

TOLERANCE = 1e-2
# English prompts as tokens. The first batch has one prompt, and so no padding.
BATCHES = [
    [
        "37 1704 4216 3 20400 4418 7 147 8 19743 1782 5 1",
    ],
    [
        "30355 15 12 2968 10 499 564 19 13962 6 11 27 619 57 8 2805 5 1",
        "363 19 8 1784 13 1410 58 1",
    ],
    [
        "2018 1",
        "12198 1635 1737 10 37 4492 1736 30 2818 12 2497 8 1487 6 11 4686 227 3 9 307 5054 12 442 5041 15 8 "
        "2902 552 8 2141 5 1",
        "27 7 3 9 12784 3 9 2728 58 1",
        "11801 4273 42 150 10 54 2495 3971 58 1",
    ],
    [
        "4543 10 48 19 8 200 4061 3575 22869 25 56 664 805 5 27 7 48 1465 58 1",
        "2645 2832 5845 1655 58 1",
        "5570 386 6548 5 1",
    ],
]


def padded(prompts: list[str]) -> dict[str, np.ndarray]:
    rows = [[int(token) for token in prompt.split()] for prompt in prompts]
    ids = np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
    return {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64)}


def outputs(path: Path) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return [session.run(None, padded(batch))[0] for batch in BATCHES]


def relative_error(actual: np.ndarray, exact: np.ndarray) -> float:
    return float(np.linalg.norm(actual - exact) / np.linalg.norm(exact))


def check_sample(program: str, model: Path, sample: int | None, folder: Path) -> bool:
    command = [program, "fp16", str(model), "-o", str(folder / "half.onnx"), "--json"]
    if sample is not None:
        for name, value in padded(BATCHES[sample]).items():
            np.save(folder / f"{name}.npy", value)
        command += ["--inputs", str(folder)]
    start = time.monotonic()
    result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    seconds = time.monotonic() - start
    pairs = list(zip(outputs(folder / "half.onnx"), outputs(model), strict=True))
    masks = [padded(batch)["attention_mask"] > 0 for batch in BATCHES]
    whole = [relative_error(*pair) for pair in pairs]
    tokens = [relative_error(half[mask], exact[mask]) for (half, exact), mask in zip(pairs, masks, strict=True)]
    print(f"sample {sample}: {result['fp16_count']} nodes fp16, {len(result['fp32'])} fp32, {seconds:.0f} s")
    print("  each batch's tokens:", *(f"{error:.1e}" for error in tokens))
    print("  with its padding:   ", *(f"{error:.1e}" for error in whole))
    return max(tokens) <= TOLERANCE and (sample is None or whole[sample] <= TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("folder", type=Path, help="where the encoder is kept, as t5_encoder.onnx")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    model = arguments.folder / "t5_encoder.onnx"
    if not model.exists():
        made_models.t5_encoder(model)
    holds = True
    for sample in (None, 0, 1):
        with tempfile.TemporaryDirectory() as folder:
            holds &= check_sample(arguments.program, model, sample, Path(folder))
    sys.exit(0 if holds else 1)


if __name__ == "__main__":
    main()

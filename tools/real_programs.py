"""Records real Vulkan programs: their outputs must not change, and their captures must hold their tensors.

Each program in tests/capture/recorders/vulkan/real saves the tensors that it gave the device as before_NAME, and
those that it read back as after_NAME. Every one must lie, byte for byte, in a snapshot of that moment.
The statistics that the device takes must be those of the kept bytes.
"""

import argparse
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

PROGRAMS = Path(__file__).resolve().parent.parent / "tests/capture/recorders/vulkan/real"
VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}


class Failure(Exception):
    pass


@dataclass
class Outcome:
    tensors: dict[str, bytes]
    complaints: set[str]  # the validation layer's message ids


def execute(command: list[str], settings: dict[str, str]) -> str:
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, errors="replace", timeout=120)
    if done.returncode != 0:
        raise Failure(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr


def run(command: list[str], folder: Path, settings: dict[str, str]) -> Outcome:
    saved = folder / "tensors.npz"
    saved.unlink(missing_ok=True)
    printed = execute([*command, str(saved)], settings)
    with np.load(saved) as arrays:
        tensors = {name: arrays[name].tobytes() for name in arrays}
    return Outcome(tensors, set(re.findall(r"Validation (?:Error|Warning): \[ (\S+) \]", printed)))


def query(capture: Path, sql: str) -> list[Any]:
    with closing(sqlite3.connect(f"{capture.as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchall()


def missing_tensors(warpglass: str, capture: Path, tensors: dict[str, bytes]) -> list[str]:
    missing = dict(tensors)
    values = capture.with_name("values.npy")
    distinct = "SELECT min(pass_id), slot, moment FROM snapshots WHERE has_bytes GROUP BY hash, moment ORDER BY 1"
    for pass_id, slot, moment in query(capture, distinct):
        if not any(name.startswith(moment) for name in missing):
            continue
        place = ["--pass", str(pass_id), "--slot", str(slot), *(["--before"] if moment == "before" else [])]
        execute([warpglass, "tensor", str(capture), *place, "-o", str(values)], {})
        held = np.load(values).tobytes()
        missing = {name: data for name, data in missing.items() if not (name.startswith(moment) and data in held)}
    return list(missing)


def differing_statistics(first: Path, second: Path) -> list[Any]:
    """Only snapshots of equal bytes are compared, since a buffer's unused parts differ from run to run."""
    sql = "SELECT pass_id, slot, moment, hash, dtype, min, max, nan_count, inf_count, zero_count FROM snapshots"
    pairs = list(zip(sorted(query(first, sql)), sorted(query(second, sql)), strict=True))
    if all(a[:4] != b[:4] for a, b in pairs):
        return pairs
    return [(a, b) for a, b in pairs if a[:4] == b[:4] and a != b]


def judge(warpglass: str, command: list[str], folder: Path, validate: bool) -> str:
    settings = VALIDATION if validate else {}
    alone = run(command, folder, settings)
    launches = []
    for buffers in ("none", "stats", "all"):
        capture = folder / f"{buffers}.wgcap"
        record = [warpglass, "record", "-o", str(capture), "--force", "--buffers", buffers, "--"]
        recorded = run(record + command, folder, settings)
        if recorded.tensors != alone.tensors:
            raise Failure(f"its outputs change under --buffers {buffers}")
        if new := recorded.complaints - alone.complaints:
            raise Failure(f"under --buffers {buffers} alone, validation says {', '.join(sorted(new))}")
        if query(capture, "SELECT value FROM capture_info WHERE key = 'complete'") != [("1",)]:
            raise Failure(f"the capture of --buffers {buffers} is incomplete")
        launches.append(query(capture, "SELECT name, grid_x, grid_y, grid_z FROM passes WHERE duration_ns > 0"))
    if not launches[0] or launches[1:] != [launches[0]] * 2:
        raise Failure(f"{len(launches[0])} passes were timed, and other ones with snapshots")
    if missing := missing_tensors(warpglass, capture, alone.tensors):
        raise Failure(f"the capture lacks {', '.join(missing)}")
    if differing := differing_statistics(folder / "stats.wgcap", capture):
        raise Failure(f"{len(differing)} snapshots have other statistics under --buffers stats: {differing[0]}")
    for checked in (capture, folder / "stats.wgcap"):
        execute([warpglass, "check", str(checked)], {})
    losses = "".join(f"; loss {kind} ({count})" for kind, count, _ in query(capture, "SELECT * FROM losses"))
    return f"{len(launches[0])} passes, outputs identical, {len(alone.tensors)} tensors found in the capture{losses}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to test")
    parser.add_argument("--validate", action="store_true", help="fail on validation messages that recording adds")
    parser.add_argument("--keep", type=Path, help="a folder to leave the captures in")
    names = "ffmpeg, ncnn, ncnn=packed, wgpu, vkfft=PROGRAM or ggml=LIB_FOLDER"
    parser.add_argument("names", nargs="+", metavar="NAME", help=names)
    arguments = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as temporary:
        for name, *given in (text.split("=", 1) for text in arguments.names):
            folder = Path(arguments.keep or temporary, name).resolve()
            folder.mkdir(parents=True, exist_ok=True)
            command = [sys.executable, str(PROGRAMS / f"{name}_program.py"), *given]
            try:
                print(f"passed {name}: {judge(arguments.program, command, folder, arguments.validate)}", flush=True)
            except (Failure, subprocess.TimeoutExpired) as failure:
                print(f"FAILED {name}: {failure}", flush=True)
                failed = True
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()

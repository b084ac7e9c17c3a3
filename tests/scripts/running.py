"""Runs the built program in a folder of its own, and writes small traces for it."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

BUILD = Path(os.environ.get("WARPGLASS_TEST_BUILD", "build")).resolve()
SAMPLES = BUILD / "share/warpglass/samples"
FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"


class ProgramTest(unittest.TestCase):
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)

    @classmethod
    def call(cls, *words: str | Path, status: int | None = 0, python: str = sys.executable) -> Any:
        done = subprocess.run(
            [BUILD / "bin/warpglass", *words],
            cwd=cls.folder,
            env={**os.environ, "WARPGLASS_PYTHON": python},
            capture_output=True,
            text=True,
            check=False,
        )
        if status is not None and done.returncode != status:
            raise AssertionError(f"{words} ended with {done.returncode}: {done.stderr}")
        return done

    @classmethod
    def document(cls, *words: str | Path, status: int | None = 0) -> Any:
        return json.loads(cls.call(words[0], "--json", *words[1:], status=status).stdout)


def training_trace(rank: int, ranks: int, slow_rank: int, module: str = "Linear_0", steps: int = 6) -> str:
    """In each step, a forward kernel of 100 µs in the module, a backward one of 200, and an all-reduce of 50.

    The slow rank's forward kernel takes 400 µs longer, for which the others wait in the all-reduce.
    """
    events: list[dict[str, Any]] = []

    def span(category: str, name: str, start: int, duration: int, arguments: dict[str, Any] | None = None) -> None:
        pid, tid = (0, 7) if category == "kernel" else (100 + rank, 1)
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": start, "dur": duration}
        events.append({**event, "args": arguments or {}})

    def launch(name: str, call: int, start: int, duration: int, arguments: dict[str, Any] | None = None) -> None:
        span("cuda_runtime", "cudaLaunchKernel", call, 1, {"correlation": call})
        span("kernel", name, start, duration, {"correlation": call, **(arguments or {})})

    delay = 400 if rank == slow_rank else 0
    for step in range(steps):
        at = 1000 + 1000 * step
        span("user_annotation", f"ProfilerStep#{step}", at, 900)
        span("python_function", "train.py(7): forward", at + 1, 22)
        span("python_function", f"nn.Module: {module}", at + 2, 20)
        span("cpu_op", "aten::mm", at + 5, 10, {"Sequence number": step})
        launch("forward", at + 7, at + 100, 100 + delay)
        span("cpu_op", "MmBackward0", at + 30, 20, {"Sequence number": step, "Fwd thread id": 1})
        span("cpu_op", "aten::mm", at + 35, 10)
        launch("backward", at + 37, at + 200 + delay, 200)
        collective = {"Collective name": "allreduce", "Process Group Name": "0", "Group size": ranks}
        launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", at + 60, at + 400 + delay, 450 - delay, collective)
    return json.dumps({"distributedInfo": {"rank": rank, "world_size": ranks}, "traceEvents": events})

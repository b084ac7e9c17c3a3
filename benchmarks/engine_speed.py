"""How fast is the engine beside PyTorch? Needs NumPy, onnx, PyTorch and torchvision, and for the peers an NVIDIA GPU.

First PyTorch exports and compiles, in processes side by side. Then all that is timed takes turns on an idle machine.
Every output is checked, and every figure is printed as it arrives. Exits with 1 if a part fails or an output is wrong.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import engine_cases
import numpy as np
from common import gpu_lock, make_parser, query

MODELS = {"resnet50": "ResNet-50", "bert": "BERT-base"}
STREAMS = {"elementwise": "Elementwise", "softmax": "Softmax", "layernorm": "Layer norm"}
CASES = {"matmul": ["matmul-fp16", "matmul-fp32"], "vector": ["vector-fp16", "vector-int4"], "stream": [*STREAMS]}
PARTS = [*MODELS, "decoder", *CASES]
TOLERANCES = {"float16": 1e-2, "float32": 1e-5}  # fp32's is too tight for TF32
START = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - START:5.1f} s] {text}\n", end="", flush=True)


def output_of(command: list[str], environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (environment or {}))
    if done.returncode != 0:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr[-1200:].strip()}")
    return done.stdout


def checked_error(case: Path, outputs: Path) -> float:
    """The largest distance of an item or row from what is expected, over the length of that. Of many, some are read."""
    errors = []
    for path in case.glob("expected_*.npy"):
        expected, ours = np.load(path), np.load(outputs / path.name.replace("expected", "output"), mmap_mode="r")
        if ours.shape[1:] != expected.shape[1:] or len(ours) < len(expected):
            raise RuntimeError(f"an output has the shape {ours.shape}, not {expected.shape}")
        rows = np.linspace(0, len(ours) - 1, min(len(ours), 500)).astype(int)
        wanted = expected[rows % len(expected)].reshape(len(rows), -1).astype(float)
        distances = np.linalg.norm(ours[rows].reshape(len(rows), -1) - wanted, axis=1)
        errors.append(float(np.max(distances / np.linalg.norm(wanted, axis=1))))
        if not errors[-1] <= TOLERANCES[ours.dtype.name]:
            raise RuntimeError(f"an output is wrong, with a relative error of {errors[-1]:.2g}")
    return max(errors)


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder = arguments, folder
        self.sizes = engine_cases.SMALL if arguments.small else engine_cases.FULL
        self.stream_bytes = 4 * math.prod(self.sizes.stream)
        self.batches = [1, 2] if arguments.small else [1, 32]
        self.peer_ns: dict[str, float] = {}
        self.our_ns: dict[tuple[str, str], float] = {}  # by case and device, as are the next two
        self.wall_s: dict[tuple[str, str], list[float]] = {}
        self.wrong: set[tuple[str, str]] = set()
        self.burst_ns: dict[str, float] = {}  # of the fp16 matmul as the tuner timed it, by device
        self.failures: list[str] = []

    def attempt(self, what: str, work: Callable[..., object], *values: object) -> bool:
        try:
            work(*values)
        except Exception as error:
            self.failures.append(what)
            say(f"{what} FAILED: {error}")
            return False
        return True

    def torch_job(self, ready: threading.Event, job: str, *values: object) -> None:
        script = Path(__file__).with_name("engine_torch.py")
        command = [sys.executable, str(script), job, str(self.folder), json.dumps(values)]
        lines = []
        try:
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
                for line in child.stdout or []:
                    lines.append(line)
                    if line == "ready\n":
                        ready.set()
        finally:
            ready.set()
        if child.returncode != 0:
            raise RuntimeError(f"exit status {child.returncode}: {''.join(lines)[-1200:].strip()}")
        for name, time_ns in json.loads([line for line in lines if line.startswith("{")][-1]).items():
            self.peer_ns[name] = time_ns
            say(f"{name}, PyTorch: {time_ns / 1e6:.3f} ms")

    def measure(self, name: str, device: str) -> None:
        """A model runs twice from caches of its own, cold and then warm, and the cold profile is what counts."""
        model = name.split("-")[0]
        is_model = model in MODELS
        stem, key = f"{name}.{device.replace(':', '')}", (name, device)
        capture, outputs = self.folder / f"{stem}.wgcap", self.folder / "outputs"
        cache = self.folder / "caches" / (stem if is_model else "shared")
        cache.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(outputs, ignore_errors=True)
        command = [self.arguments.program, "run", str(self.folder / f"{model if is_model else name}.onnx")]
        command += ["-o", str(capture), "--force", "--device", device, "--buffers", "none"]
        command += ["--inputs", str(self.folder / name), "--outputs", str(outputs)]

        def profile() -> float:
            start = time.monotonic()
            output_of(command, {"XDG_CACHE_HOME": str(cache), "CUDA_CACHE_PATH": str(cache / "cuda")})
            return time.monotonic() - start

        seconds = self.wall_s[key] = [profile()]
        self.our_ns[key] = statistics.median(query(capture, "SELECT duration_ns FROM runs WHERE kind = 'bare'"))
        if name == "matmul-fp16":
            for time_ns in query(capture, "SELECT duration_ns FROM variants WHERE chosen AND outcome = 'timed'"):
                self.burst_ns[device] = time_ns
        if is_model:
            seconds.append(profile())
        verdict = "WRONG"
        try:
            verdict = f"error {checked_error(self.folder / name, outputs):.1e}"
        except RuntimeError:
            self.wrong.add(key)
            raise
        finally:
            walls = " then ".join(f"{value:.1f} s" for value in seconds)
            say(f"{name}, {device}: {self.cell(name, device)}; {verdict}; captured in {walls}")

    def peer_of(self, name: str) -> float | None:
        """The decoder's peer is the time in which a copy reads and writes as many bytes as its weights."""
        if name == "decoder" and "copy" in self.peer_ns and (weights := self.folder / "decoder.data").exists():
            return self.peer_ns["copy"] * weights.stat().st_size / (2 * self.stream_bytes)
        return self.peer_ns.get("copy" if name in STREAMS else name)

    def cell(self, name: str, device: str) -> str:
        if (name, device) not in self.our_ns:
            return "failed"
        ours = self.our_ns[name, device]
        text = f"{ours / 1e6:.3f} ms"
        peer = self.peer_of(name)
        if name == "vector-int4" and (halves := self.our_ns.get(("vector-fp16", device))):
            text = f"×{halves / ours:.2f} ({text} against {halves / 1e6:.3f} ms)"
        elif peer and name.split("-")[0] in MODELS:
            text = f"×{ours / peer:.2f} ({text})"
        elif peer:
            text = f"{peer / ours:.0%} ({text})"
        return f"wrong: {text}" if (name, device) in self.wrong else text

    def prepare(self, parts: list[str]) -> dict[str, bool]:
        """Writes the cases and times the peers. Returns whether each case is there."""
        small = self.arguments.small
        models = [model for model in MODELS if model in parts]
        exports: dict[tuple[str, ...], tuple[object, ...]] = {
            tuple(f"{model}-{batch}" for batch in self.batches): ("export", model, self.batches, small)
            for model in models
        }
        if "decoder" in parts:
            exports["decoder",] = ("decoder", small)
        peers: list[tuple[object, ...]] = [("compiled", m, batch, small) for m in models for batch in self.batches]
        if {"matmul", "stream", "decoder"} & set(parts):
            peers.append(("libraries", self.sizes.matmul, self.stream_bytes))
        # The peers wait for the lock, which is held until all else is done.
        with ThreadPoolExecutor(32) as pool, gpu_lock(self.folder):
            events = []

            def start(values: tuple[object, ...]) -> Future[bool]:
                events.append(threading.Event())
                return pool.submit(self.attempt, f"PyTorch's job {values}", self.torch_job, events[-1], *values)

            for values in [] if self.arguments.no_peer else peers:
                start(values)
            jobs: dict[str, Future[bool]] = {}
            for names, values in exports.items():
                jobs |= dict.fromkeys(names, start(values))
            for name in [name for part, cases in CASES.items() if part in parts for name in cases]:
                writer = engine_cases.WRITERS[name]
                jobs[name] = pool.submit(self.attempt, f"writing {name}", writer, self.folder / name, self.sizes)
            written = {name: job.result() for name, job in jobs.items()}
            for event in events:
                event.wait()
            say("all is exported and compiled")
        return written

    def run(self) -> None:
        shutil.rmtree(self.folder / "caches", ignore_errors=True)
        written = self.prepare(self.arguments.part or PARTS)
        for name in filter(written.get, written):
            for device in self.arguments.device:
                self.attempt(f"{name}, {device}", self.measure, name, device)
        self.print_table(list(written))

    def print_table(self, names: list[str]) -> None:
        side, stream_mib = self.sizes.matmul, self.stream_bytes / 2**20
        titles = {
            f"{model}-{batch}": f"{title}, fp16, batch {batch}: our time over the peer's"
            for model, title in MODELS.items()
            for batch in self.batches
        }
        titles["decoder"] = "One token of a Llama decoder, fp16: its weights' bytes, of copy bandwidth"
        titles |= {f"matmul-{kind}": f"{side}³ {kind} matmul, of cuBLAS's rate" for kind in ("fp16", "fp32")}
        titles |= {name: f"{title} over {stream_mib:g} MiB, of copy bandwidth" for name, title in STREAMS.items()}
        titles["vector-int4"] = f"Matrix times vector, {self.sizes.vector}² int4 weights: speed-up over fp16 weights"
        devices = self.arguments.device
        rows, wall_rows = [["Work", "Peer", *devices], ["---"] * (2 + len(devices))], []
        for name in filter(names.__contains__, titles):
            peer = self.peer_of(name)
            rows.append([titles[name], f"{peer / 1e6:.3f} ms" if peer else "", *(self.cell(name, d) for d in devices)])
            if warm := self.peer_ns.get(f"{name}-warm"):
                shares = [f"{warm / self.our_ns.get((name, d), math.inf):.0%}" for d in devices]
                rows.append(["The same, with cuBLAS warmed up as long as we are", f"{warm / 1e6:.3f} ms", *shares])
            if peer and name == "matmul-fp16":
                shares = [f"{peer / self.burst_ns[d]:.0%}" if d in self.burst_ns else "" for d in devices]
                rows.append(["The same, with both in a burst: ours in the tuner", f"{peer / 1e6:.3f} ms", *shares])
            if name.split("-")[0] in MODELS:
                walls = [", ".join(f"{value:.1f} s" for value in self.wall_s.get((name, d), [])) for d in devices]
                wall_rows.append([f"{titles[name].split(':')[0]}: file to capture, cold and warm", "", *walls])
        for row in rows + wall_rows:
            print(f"| {' | '.join(row)} |")


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="can be repeated; by default all")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this folder, and leave models and captures")
    parser.add_argument("--no-peer", action="store_true", help="time nothing of PyTorch's")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the benchmark itself on any device")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        benchmark = Benchmark(arguments, folder)
        benchmark.run()
    if benchmark.failures:
        sys.exit(f"failed: {'; '.join(benchmark.failures)}")


if __name__ == "__main__":
    main()

"""Does `warpglass record` agree with torch.profiler, PyTorch and Nsight Compute, and what does it cost beside them?"""

import argparse
import csv
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from common import query

PROGRAM = [sys.executable, str(Path(__file__).with_name("cuda_programs.py"))]
MEASURED = """FROM passes p JOIN kernels k ON k.id = p.kernel_id WHERE p.scope_id IN (
    WITH RECURSIVE inside(id) AS (SELECT id FROM scopes WHERE name = 'measured'
                                  UNION SELECT s.id FROM scopes s JOIN inside ON s.parent_id = inside.id)
    SELECT id FROM inside)"""


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode > 1 or not done.stdout:
        raise RuntimeError(f"{command} ended with {done.returncode}: {done.stderr[-1500:]}")
    return done.stdout


def result_of(*command: object) -> Any:
    return json.loads(next(line for line in output_of(*command).splitlines() if line.startswith("{")))


def line_from(child: "subprocess.Popen[str]", start: str) -> str:
    return next(line for line in child.stdout or [] if line.startswith(start))


class Bench:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder = program, folder

    def record(self, name: str, flags: list[str], *words: str) -> tuple[Path, Any]:
        capture = self.folder / f"{name}.wgcap"
        return capture, result_of(self.program, "record", "-o", capture, "--force", *flags, "--", *PROGRAM, *words)

    def agreement(self, name: str) -> str:
        peer = result_of(*PROGRAM, name, "profiled")
        capture, own = self.record(name, ["--code"] if name == "triton" else [], name)
        names, total_ns = (
            query(capture, f"SELECT k.name {MEASURED}"),
            sum(query(capture, f"SELECT duration_ns {MEASURED}")),
        )
        same = Counter(names) == Counter(kernel for kernel, _ in peer["kernels"])
        ratio = total_ns / sum(duration_ns for _, duration_ns in peer["kernels"])
        return (
            f"{name}: {len(names)} kernels against torch.profiler's {len(peer['kernels'])}, the same: {same};"
            f" their time x{ratio:.3f}; the same output: {own['sha256'] == peer['sha256']}"
        )

    def overhead(self) -> str:
        """The programs start together, which is most of their time, and are then measured one by one."""
        program = [*PROGRAM, "launch_bound", "in_turn"]
        record = [self.program, "record", "-o", str(self.folder / "launch_bound.wgcap"), "--force", "--"]
        commands = {"alone": program, "warpglass": record + program, "torch.profiler": [*program, "profiled"]}
        installed = [str(path) for path in Path("/opt/nvidia").glob("nsight-*/**/target-linux-x64/nsys")]
        if nsys := shutil.which("nsys") or max(installed, default=None):
            flags = ["profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw", "none", "-o", str(self.folder / "nsys")]
            commands["Nsight Systems"] = [nsys, *flags, "-f", "true", *program]
        pipe = subprocess.PIPE
        children = {who: subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) for who, words in commands.items()}
        for child in children.values():
            line_from(child, "ready")
        steps = []
        for who, child in children.items():
            print(file=child.stdin, flush=True)
            steps.append(f"{who} {json.loads(line_from(child, '{'))['step_s'] * 1e3:.2f} ms")
            print(steps[-1], file=sys.stderr)
            child.communicate()
        return "a launch-bound step: " + ", ".join(steps)

    def faults(self, name: str) -> str:
        capture, result = self.record(name, ["--buffers", "all"], name, "once")
        found = json.loads(output_of(self.program, "check", capture, "--json"))
        faults = [
            (query(capture, "SELECT name FROM passes WHERE id = ?", f["pass"])[0], f["count"]) for f in found["faults"]
        ]
        last = query(capture, f"SELECT max(p.id) {MEASURED}")[0]
        equal = False
        for slot in query(capture, "SELECT DISTINCT slot FROM changes WHERE pass_id = ?", last):
            saved = self.folder / f"{name}.npy"
            output_of(
                self.program, "tensor", capture, "--pass", last, "--slot", slot, "--as", "u8", "-o", saved, "--json"
            )
            equal |= hashlib.sha256(np.load(saved).tobytes()[: result["bytes"]]).hexdigest() == result["sha256"]
        return (
            f"{name} transformer: faults {faults}, {found['unexamined_passes']} of {last} passes unexamined;"
            f" its output is in the capture byte for byte: {equal}"
        )

    def counters(self) -> str:
        capture, _ = self.record("counters", ["--counters", "--only", "add_kernel"], "triton", "once")
        own = sum(query(capture, "SELECT value FROM counters WHERE name LIKE 'dram%'"))
        flags = ["--csv", "--print-units", "base", "--clock-control", "none", "-k", "add_kernel"]
        text = output_of("ncu", *flags, "--metrics", "dram__bytes.sum", *PROGRAM, "triton", "once")
        peer = next(
            float(row[-1].replace(",", "")) for row in csv.reader(text.splitlines()) if "dram__bytes.sum" in row
        )
        return f"DRAM bytes of a streaming kernel: {own:.0f} against Nsight Compute's {peer:.0f}, x{own / peer:.3f}"


def show(measure: Callable[[], str]) -> None:
    try:
        print(measure(), flush=True)
    except (RuntimeError, StopIteration, ArithmeticError) as error:
        print("failed:", error, flush=True)


def main() -> None:
    parts = ["eager", "graph", "compiled", "triton", "overhead", "faults", "counters"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to measure")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder to leave the captures in")
    parser.add_argument("--part", action="append", choices=parts, help="can be repeated; by default all")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.program, arguments.keep or Path(scratch))
        for part in arguments.part or parts:
            if part == "faults":
                with ThreadPoolExecutor() as pool:
                    pool.submit(show, lambda: bench.faults("clean"))
                    show(lambda: bench.faults("faulty"))
            else:
                show(getattr(bench, part, lambda name=part: bench.agreement(name)))


if __name__ == "__main__":
    main()

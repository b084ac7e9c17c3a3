"""How much of a training step's GPU time gets an operator, a module and a line, and what does recording them cost?"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

from common import query

HERE = Path(__file__).resolve().parent

# The backward pass has a thread of its own, so it lies between the parts of the label.
MEASURED = """p.start_ns BETWEEN (SELECT min(start_ns) FROM labels WHERE name = 'measured')
                             AND (SELECT max(start_ns + duration_ns) FROM labels WHERE name = 'measured')"""
IN_MODEL = """p.scope_id NOT IN (
    WITH RECURSIVE inside(id) AS (SELECT id FROM scopes WHERE name LIKE 'Optimizer.%'
                                  UNION SELECT s.id FROM scopes s JOIN inside ON s.parent_id = inside.id)
    SELECT id FROM inside)"""
# Leaves out the runs by which XLA tunes its kernels.
IN_JAX_STEP = "p.start_ns >= (SELECT min(start_ns) FROM passes WHERE id > (SELECT max(id) - 500 FROM passes))"
PASSES = "passes p LEFT JOIN scopes s ON s.id = p.scope_id"


def has_line_in(file: str, functions: str) -> str:
    return f"p.stack_id IN (SELECT stack_id FROM frames WHERE file LIKE '%{file}' AND function IN ({functions}))"


def share(capture: Path, whole: str, part: str) -> str:
    sql = f"SELECT 100.0 * total(iif({part}, duration_ns, 0)) / sum(duration_ns) FROM {PASSES} WHERE {whole}"
    return f"{query(capture, sql)[0]:.2f}%"


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=True).stdout


def result_of(*command: object) -> Any:
    return json.loads(next(line for line in output_of(*command).splitlines() if line.startswith("{")))


def operator_ns(capture: Path, label: str, name: str) -> float:
    """With the operator's copies and fills, as torch.profiler counts it."""
    work = """(SELECT start_ns, duration_ns, scope_id FROM passes UNION ALL
               SELECT start_ns, duration_ns, scope_id FROM events WHERE kind IN ('copy', 'fill'))"""
    during = MEASURED.replace("'measured'", f"'{label}'")
    sql = f"SELECT total(duration_ns) FROM {work} p JOIN scopes s ON s.id = p.scope_id WHERE {during} AND s.name = ?"
    return float(query(capture, sql, name)[0])


def print_agreement(capture: Path, recorded: Any, alone: Any) -> None:
    """The profiler inside the recording sees the same kernels, so only attribution can differ there."""
    for name, time_ns in sorted(alone["operator_ns"].items(), key=lambda each: -each[1])[:8]:
        other_run = operator_ns(capture, "measured", name) / recorded["steps"] / time_ns
        same_run = operator_ns(capture, "profiled", name) / recorded["profiled_steps"] / recorded["operator_ns"][name]
        print(
            f"  {name}, {time_ns / 1e3:.0f} us: {same_run:.3f} times torch.profiler's, {other_run:.3f} in another run"
        )


def measure_pytorch(program: str, folder: Path, mode: str) -> None:
    step = [sys.executable, HERE / "llama_step.py", mode]
    capture = folder / f"{mode}.wgcap"
    profiled = ["--profiled"] if mode == "eager" else []
    recorded = result_of(program, "record", "-o", capture, "--force", "--", *step, *profiled)
    launches = query(capture, f"SELECT count(*) FROM passes p WHERE {MEASURED}")[0] / recorded["steps"]
    print(f"{mode}, {launches:.0f} launches a step")
    in_model = f"{MEASURED} AND {IN_MODEL}"
    print("  with an operator:", share(capture, MEASURED, "s.kind = 'operator'"))
    print("  forward and backward, with a module:", share(capture, in_model, "s.path != ''"))
    print("  and with a line:", share(capture, in_model, has_line_in("llama_step.py", "'forward'")))
    if profiled:
        alone = result_of(*step, *profiled, "--trace", folder / f"{mode}.pt.trace.json.gz")
        print_agreement(capture, recorded, alone)


def measure_cost(program: str, folder: Path, mode: str) -> None:
    """A machine's speed drifts by more than the cost, so the processes take turns and each turn gives a ratio."""
    step = [sys.executable, str(HERE / "llama_step.py"), mode, "--turns"]
    commands = {"uninstrumented": [*step, "plain"], "torch.profiler": [*step, "profiled"]}
    parts = {"recorded": [], "before_the_part": ["--iterations", "1000000:"], "after_the_part": ["--iterations", "4:5"]}
    parts["with_memory"] = ["--memory"]
    for who, flags in parts.items():
        capture = str(folder / f"{mode}_{who}.wgcap")
        commands[who] = [program, "record", "-o", capture, "--force", "--quiet", *flags, "--", *step, "plain"]
    pipe = subprocess.PIPE
    children = {who: subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) for who, words in commands.items()}

    def take_turn(child: "subprocess.Popen[str]") -> float:
        print(file=child.stdin, flush=True)
        return float(json.loads(next(line for line in child.stdout or [] if line.startswith("{")))["step_ms"])

    # In the first turn, some are still starting.
    turns = [{who: take_turn(child) for who, child in children.items()} for _ in range(16)][1:]
    for child in children.values():
        child.communicate()
    launches = query(folder / f"{mode}_after_the_part.wgcap", "SELECT count(*) / 2 FROM passes")[0]
    for who in children:
        ratios = sorted(turn[who] / turn["uninstrumented"] for turn in turns)
        added_us = 1e3 * median(turn[who] - turn["uninstrumented"] for turn in turns) / launches
        print(
            f"{mode}, {who}: {median(turn[who] for turn in turns):.2f} ms a step, {median(ratios):.3f} times"
            f" (quartiles {ratios[3]:.3f} and {ratios[-4]:.3f}), {added_us:.1f} us more for each of {launches} launches"
        )
    ratios = sorted(turn["with_memory"] / turn["recorded"] for turn in turns)
    print(f"{mode}, --memory: {median(ratios):.3f} times a recorded step ({ratios[3]:.3f} to {ratios[-4]:.3f})")


def measure_size(program: str, folder: Path) -> None:
    capture = folder / "long.wgcap"
    command = [program, "record", "-o", str(capture), "--force", "--quiet", "--"]
    command += [sys.executable, str(HERE / "llama_step.py"), "eager", "--steps", "1160"]
    sizes = []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as recorder:
        children = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children")
        while recorder.poll() is None:
            with suppress(OSError, IndexError):
                sizes.append([resident_mb(process) for process in (recorder.pid, int(children.read_text().split()[0]))])
            time.sleep(0.5)
    passes = query(capture, "SELECT count(*) FROM passes")[0]
    print(f"{passes} passes, {capture.stat().st_size / passes:.1f} bytes each")
    for who, series in zip(["warpglass record", "the program"], zip(*sizes, strict=True), strict=True):
        half, late = series[len(series) // 2], series[len(series) * 9 // 10]
        print(f"  {who}: {half:.1f} MB resident half way through, and {late:.1f} MB near the end")


def resident_mb(process: int) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure_jax(program: str, folder: Path) -> None:
    capture = folder / "jax.wgcap"
    output_of(program, "record", "-o", capture, "--force", "--", sys.executable, HERE / "jax_step.py")
    print("jax, with an operator:", share(capture, IN_JAX_STEP, "s.kind = 'operator'"))
    print("  with a line:", share(capture, IN_JAX_STEP, has_line_in("jax_step.py", "'block', 'loss', 'step'")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the captures and traces")
    parser.add_argument("modes", nargs="*", default=["eager", "graph", "compiled", "jax", "long"])
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to measure")
    parser.add_argument("--cost", action="store_true", help="measure the step's time, in the place of the shares")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for mode in arguments.modes:
        if mode == "jax":
            measure_jax(arguments.program, arguments.folder)
        elif mode == "long":
            measure_size(arguments.program, arguments.folder)
        elif arguments.cost:
            measure_cost(arguments.program, arguments.folder, mode)
        else:
            measure_pytorch(arguments.program, arguments.folder, mode)


if __name__ == "__main__":
    main()

"""How much of a training step's GPU time gets an operator, a module and a line, and what does recording them cost?"""

import argparse
import json
import subprocess
import sys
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


def print_agreement(capture: Path, steps: int, peer_ns: dict[str, float]) -> None:
    """The profiler counts an operator's copies and fills too, which a capture holds as events."""
    sql = f"SELECT total(duration_ns) FROM {PASSES} WHERE {MEASURED} AND s.name = ?"
    for name, time_ns in sorted(peer_ns.items(), key=lambda each: -each[1])[:8]:
        ratio = query(capture, sql, name)[0] / steps / time_ns
        print(f"  {name}: {time_ns / 1e3:.0f} us a step in torch.profiler, and {ratio:.3f} times that here")


def measure_pytorch(program: str, folder: Path, mode: str) -> None:
    step = [sys.executable, HERE / "llama_step.py", mode]
    capture = folder / f"{mode}.wgcap"
    alone = result_of(*step, "--trace", folder / f"{mode}.pt.trace.json.gz")
    recorded = result_of(program, "record", "-o", capture, "--force", "--", *step)
    launches = query(capture, f"SELECT count(*) FROM passes p WHERE {MEASURED}")[0] / recorded["steps"]
    print(f"{mode}, {launches:.0f} launches a step")
    in_model = f"{MEASURED} AND {IN_MODEL}"
    print("  with an operator:", share(capture, MEASURED, "s.kind = 'operator'"))
    print("  forward and backward, with a module:", share(capture, in_model, "s.path != ''"))
    print("  and with a line:", share(capture, in_model, has_line_in("llama_step.py", "'forward'")))
    if mode == "eager":
        print_agreement(capture, recorded["steps"], alone["operator_ns"])


def measure_cost(programs: list[str], folder: Path, mode: str) -> None:
    """A machine's speed drifts by more than the cost, so the processes take turns and each turn gives a ratio."""
    step = [sys.executable, str(HERE / "llama_step.py"), mode, "--turns"]
    commands = {"uninstrumented": [*step, "plain"], "torch.profiler": [*step, "profiled"]}
    for number, program in enumerate(programs):
        commands[program] = [
            program,
            "record",
            "-o",
            str(folder / f"cost{number}.wgcap"),
            "--force",
            "--",
            *step,
            "plain",
        ]
    pipe = subprocess.PIPE
    children = {who: subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) for who, words in commands.items()}

    def take_turn(child: "subprocess.Popen[str]") -> float:
        print(file=child.stdin, flush=True)
        return float(json.loads(next(line for line in child.stdout or [] if line.startswith("{")))["step_ms"])

    # In the first turn, some are still starting.
    turns = [{who: take_turn(child) for who, child in children.items()} for _ in range(16)][1:]
    for who, child in children.items():
        child.communicate()
        ratios = sorted(turn[who] / turn["uninstrumented"] for turn in turns)
        print(
            f"{mode}, {who}: {median(turn[who] for turn in turns):.2f} ms a step,"
            f" {median(ratios):.2f} times (quartiles {ratios[3]:.2f} and {ratios[-4]:.2f})"
        )


def measure_jax(program: str, folder: Path) -> None:
    capture = folder / "jax.wgcap"
    output_of(program, "record", "-o", capture, "--force", "--", sys.executable, HERE / "jax_step.py")
    print("jax, with an operator:", share(capture, IN_JAX_STEP, "s.kind = 'operator'"))
    print("  with a line:", share(capture, IN_JAX_STEP, has_line_in("jax_step.py", "'block', 'loss', 'step'")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the captures and traces")
    parser.add_argument("modes", nargs="*", default=["eager", "graph", "compiled", "jax"])
    parser.add_argument("--program", action="append", help="the warpglass to measure; --cost compares several")
    parser.add_argument("--cost", action="store_true", help="measure the step's time, in the place of the shares")
    arguments = parser.parse_args()
    programs = arguments.program or ["build/bin/warpglass"]
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for mode in arguments.modes:
        if mode == "jax":
            measure_jax(programs[0], arguments.folder)
        elif arguments.cost:
            measure_cost(programs, arguments.folder, mode)
        else:
            measure_pytorch(programs[0], arguments.folder, mode)


if __name__ == "__main__":
    main()

"""Are planted faults found at their lines, do sound programs pass, and does `diff` name the pass that differs?

It records the programs of verdict_programs/ side by side, which takes a CUDA GPU, PyTorch, Triton, JAX and nvcc.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from common import query

PROGRAMS = Path(__file__).resolve().parent / "verdict_programs"
FAULTY = ["inductor", "jax", "triton", "plain", "forward", "backward", "optimiser", "cublas", "graph", "stale_cache"]
FAULTY += ["behind_padding", "unscaled", "fused_padding", "through_integers", "bf16_bits", "fp8_bits", "jax_unscaled"]
SOUND = "compiled scaler masked_attention padding sorting dropout fp8 scratch decoding_graph convolutions".split()
SOUND += ["testing_scaler", "summing_scaler", "bit_views", "jax_select", "jax_blend", "jax_branch", "jax_host"]
# A capture's name, its function in pairs.py, and what it keeps.
PAIRS = [
    ("wrong_epsilon", "wrong_epsilon", "all"),
    ("wrong_epsilon_stats", "wrong_epsilon", "stats"),
    ("eager", "eager", "all"),
    ("eager_stats", "eager", "stats"),
    ("atomics_a", "atomics", "stats"),
    ("atomics_b", "atomics", "stats"),
]
# Many programs share the GPU and the processors.
ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"}

Outcome = tuple[bool, str]


def marked_line(mark: str) -> str:
    """The "file:line" that ends in the mark."""
    for path in [*PROGRAMS.glob("*.py"), *PROGRAMS.glob("*.cu")]:
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if line.endswith(mark):
                return f"{path.name}:{number}"
    raise LookupError(mark)


def is_at(source: str | None, mark: str) -> bool:
    return source is not None and source.endswith(marked_line(mark))


class Bench:
    def __init__(self, program: str, folder: Path, timeout_s: int) -> None:
        self.program, self.folder, self.timeout_s = program, folder, timeout_s

    def capture(self, name: str) -> Path:
        return self.folder / f"{name}.wgcap"

    def command_of(self, name: str) -> list[Any]:
        if name == "plain":
            binary = self.folder / "faulty_plain"
            subprocess.run(["nvcc", "-g", "-arch=native", PROGRAMS / "faulty_plain.cu", "-o", binary], check=False)
            return [binary]
        if name.startswith("jax_"):
            return [sys.executable, PROGRAMS / "jax_scalers.py", name.removeprefix("jax_")]
        if name.endswith("_bits"):
            return [sys.executable, PROGRAMS / "faulty_bits.py", name]
        if name in ("jax", "triton"):
            return [sys.executable, PROGRAMS / f"faulty_{name}.py"]
        return [sys.executable, PROGRAMS / ("faulty.py" if name in FAULTY else "sound.py"), name]

    def record(self, name: str, function: str = "", buffers: str = "stats") -> None:
        command: list[Any] = [sys.executable, PROGRAMS / "pairs.py", function] if function else self.command_of(name)
        self.capture(name).unlink(missing_ok=True)
        limit = ["timeout", "--kill-after=3", str(self.timeout_s)]
        record: list[str | Path] = [self.program, "record", "-o", self.capture(name), "--buffers", buffers, "--"]
        log = self.folder / f"{name}.log"
        with log.open("w") as output:
            run = subprocess.run(
                [*limit, *record, *command], stdout=output, stderr=output, env=os.environ | ENVIRONMENT, check=False
            )
        if run.returncode != 0:
            print(f"{name} ended with {run.returncode}: {log.read_text()[-600:]}", flush=True)

    def ask(self, *words: object) -> tuple[int, Any]:
        run = subprocess.run([self.program, *map(str, words), "--json"], capture_output=True, text=True, check=False)
        found = json.loads(run.stdout)
        if found["schema"] == "warpglass.error":
            raise LookupError(found["error"]["message"])
        return run.returncode, found

    def judge_faulty(self, name: str) -> Outcome:
        status, found = self.ask("check", self.capture(name))
        if not found["faults"]:
            return False, f"no fault, and exit status {status}"
        first = found["faults"][0]
        text = f"{first['kind']} in {first['scope']} at {first['source']}, iteration {first['iteration']}"
        return status == 1 and is_at(first["source"], f"FAULT {name}"), f"{text}, first of {len(found['faults'])}"

    def judge_sound(self, name: str) -> Outcome:
        status, found = self.ask("check", self.capture(name))
        counts = ", ".join(f"{len(found[key])} {key}" for key in ("faults", "warnings", "notes"))
        return status == 0, f"{counts}, exit status {status}. {found['coverage']['reason'] or ''}"

    def judge_origin(self) -> Outcome:
        """From the last token's NaN, back through the cache."""
        capture = self.capture("stale_cache")
        line = int(marked_line("READER stale_cache").split(":")[1])
        pass_id, slot = query(
            capture,
            "SELECT pass_id || ' ' || slot FROM snapshots s JOIN passes p ON p.id = s.pass_id WHERE nan_count > 0 AND "
            "moment = 'after' AND stack_id IN (SELECT stack_id FROM frames WHERE line = ? AND file LIKE '%/faulty.py') "
            "ORDER BY pass_id DESC",
            line,
        )[0].split()
        steps = self.ask("origin", capture, "--pass", pass_id, "--slot", slot, "--index", 0)[1]["steps"]
        sources = [step["source"] for step in steps]
        is_traced = any(is_at(source, "WRITER stale_cache") for source in sources)
        return is_traced and is_at(sources[-1], "FAULT stale_cache"), " < ".join(Path(str(s)).name for s in sources)

    def judge_epsilon(self, suffix: str) -> Outcome:
        values = self.ask("diff", self.capture("eager" + suffix), self.capture("wrong_epsilon" + suffix))[1]["values"]
        top = values["ranked"][0]
        text = f"{top['a_scope']} adds {top['added']}, of {values['compared']} pairs"
        return "layers.1" in top["a_scope"] and "mlp_norm" in top["a_scope"], text

    def judge_atomics(self) -> Outcome:
        found = self.ask("diff", self.capture("atomics_a"), self.capture("atomics_b"))[1]["values"]["nondeterministic"]
        if found is None:
            return False, "none was named"
        return is_at(found["a_source"], "FAULT atomics"), f"{found['a_scope']} at {found['a_source']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to try")
    parser.add_argument("--folder", type=Path, required=True, help="for the captures and the programs' output")
    parser.add_argument("--timeout", type=int, default=120, help="seconds for each program")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="programs to record side by side")
    parser.add_argument("--only", choices=["record", "judge"], help="judging needs no GPU")
    parser.add_argument("names", nargs="*", help="record only these, and keep the other captures of the folder")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.program, arguments.folder.resolve(), arguments.timeout)
    if arguments.only != "judge":
        jobs = [*PAIRS, *((name,) for name in FAULTY + SOUND)]
        jobs = [job for job in jobs if job[0] in arguments.names or not arguments.names]
        with ThreadPoolExecutor(arguments.jobs) as pool:
            list(pool.map(lambda job: bench.record(*job), jobs))
    if arguments.only == "record":
        return

    judges: dict[str, Callable[[], Outcome]] = {name: partial(bench.judge_faulty, name) for name in FAULTY}
    judges["origin"] = bench.judge_origin
    judges |= {name: partial(bench.judge_sound, name) for name in SOUND}
    judges |= {f"epsilon{suffix}": partial(bench.judge_epsilon, suffix) for suffix in ("", "_stats")}
    judges["atomics"] = bench.judge_atomics
    right = 0
    for name, judge in judges.items():
        try:
            is_right, text = judge()
        except (LookupError, sqlite3.Error) as error:
            is_right, text = False, f"no answer: {error}"
        right += is_right
        print(f"{'right' if is_right else 'WRONG'}  {name}: {text}")
    print(f"{right} of {len(judges)} right")
    sys.exit(0 if right == len(judges) else 1)


if __name__ == "__main__":
    main()

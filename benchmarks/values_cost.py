"""What do `record --buffers stats` and `--buffers all` cost a PyTorch program, and how soon does a signal end them?

It takes a CUDA GPU with 80 GB. The programs start side by side, and are then timed one at a time.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common import query

PROGRAMS = Path(__file__).resolve().parent / "value_programs.py"
STEPS = {"eager": 12, "compiled": 12, "graph": 12, "decoding": 60}
LASTING_TOKENS = 400
EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


class Worker:
    def __init__(
        self,
        folder: Path,
        record: list[str],
        words: list[str],
        environment: dict[str, str] | None = None,
    ):
        self.capture = folder / f"{'_'.join(words)}{'_expandable' if environment else ''}.wgcap"
        prefix = (
            [
                *record[:2],
                "-o",
                str(self.capture),
                "--force",
                "--quiet",
                *record[2:],
                "--",
            ]
            if record
            else []
        )
        self.process = subprocess.Popen(
            [*prefix, sys.executable, PROGRAMS, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=os.environ | {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"} | (environment or {}),
            process_group=0,
        )

    def answer(self) -> Any:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline() or "{}")

    def ask(self, line: str) -> Any:
        assert self.process.stdin
        print(line, file=self.process.stdin, flush=True)
        return self.answer()


@contextmanager
def reporting_failure() -> Iterator[None]:
    try:
        yield
    except (KeyError, BrokenPipeError):
        print("a program has ended without an answer")


def compare(name: str, mode: str, bare: Worker, recorded: Worker, steps: int | None = None) -> float:
    alone, examined = (worker.ask(f"{mode} {steps or STEPS[mode]}") for worker in (bare, recorded))
    same = "bit-identical" if alone["results"] == examined["results"] else "DIFFERENT"
    ratio = examined["step_ms"] / alone["step_ms"]
    print(
        f"{name}: {alone['step_ms']:.2f} ms alone, {examined['step_ms']:.2f} with statistics, {ratio:.2f} times, {same}"
    )
    return float(examined["step_ms"])


def time_signal(program: str, worker: Worker, mode: str, number: signal.Signals) -> None:
    worker.ask(f"{mode} endless")
    time.sleep(3)
    started = time.monotonic()
    worker.process.send_signal(number)
    worker.process.wait()
    seconds = time.monotonic() - started
    is_readable = subprocess.run([program, "report", worker.capture], capture_output=True, check=False).returncode == 0
    passes = query(worker.capture, "SELECT count(*) FROM passes")[0]
    print(
        f"{number.name} ended {mode} in {seconds:.2f} s; {passes} passes, {'readable' if is_readable else 'UNREADABLE'}"
    )


def time_keeping(hooked: Worker, plain: Worker, recorded: Worker) -> None:
    saved = hooked.ask("")
    hooks_s = saved["ended"] - saved["started"]
    print(f"hooks with torch.save: {saved['saved_bytes'] >> 20} MiB in {hooks_s:.2f} s")
    until_exit = []
    for worker in (plain, recorded):
        times = worker.ask("")
        worker.process.wait()
        until_exit.append(time.monotonic() - times["started"])
    extra_s = until_exit[1] - until_exit[0]
    sql = "SELECT total(size) FROM snapshots JOIN bindings USING (pass_id, slot) WHERE moment = 'after' AND has_bytes"
    print(
        f"--buffers all: {int(query(recorded.capture, sql)[0]) >> 20} MiB of outputs; the program took "
        f"{times['ended'] - times['started']:.2f} s, and the capture was finished {extra_s:.2f} s later than the "
        f"program ends alone: {hooks_s / extra_s:.1f} times as fast"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to measure")
    parser.add_argument("--folder", type=Path, required=True, help="for the captures")
    parser.add_argument("--sizes", nargs="+", default=["small", "large"], choices=["small", "large"])
    parser.add_argument(
        "--wait",
        action="store_true",
        help="time nothing before a line of input has come",
    )
    arguments = parser.parse_args()
    program, folder = str(Path(arguments.program).resolve()), arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    stats = [program, "record", "--buffers", "stats"]
    everything = [
        program,
        "record",
        "--buffers",
        "all",
        "--budget",
        "8GiB",
        "--range",
        "measured",
    ]
    trainers = {
        size: [Worker(folder, record, [size, "compiled"]) for record in ([], stats)]
        + [Worker(folder, record, [size, "eager"], EXPANDABLE) for record in ([], stats)]
        for size in arguments.sizes
    }
    keepers = [
        Worker(folder, [], ["hooks"]),
        Worker(folder, [], ["no_hooks"]),
        Worker(folder, everything, ["no_hooks"]),
    ]
    for worker in [
        *keepers,
        *(worker for workers in trainers.values() for worker in workers),
    ]:
        worker.answer()
    if arguments.wait:
        print("ready", flush=True)
        sys.stdin.readline()

    with reporting_failure():
        time_keeping(*keepers)
    for size, (
        bare,
        recorded,
        bare_expandable,
        recorded_expandable,
    ) in trainers.items():
        with reporting_failure():
            compare(
                f"{size}, expandable segments",
                "eager",
                bare_expandable,
                recorded_expandable,
            )
        with reporting_failure():
            anomaly_ms = bare.ask("anomaly 6")["step_ms"]
            share = compare(f"{size}, eager", "eager", bare, recorded) / anomaly_ms
            print(f"{size}, anomaly mode: {anomaly_ms:.2f} ms, of which statistics take {share:.2f}")
            for mode in ("compiled", "graph", "decoding"):
                compare(f"{size}, {mode}", mode, bare, recorded)
    bare, recorded, _, recorded_expandable = trainers[arguments.sizes[0]]
    with reporting_failure():
        compare(
            f"{arguments.sizes[0]}, decoding until the buffers are full", "decoding", bare, recorded, LASTING_TOKENS
        )
    with reporting_failure():
        time_signal(program, recorded, "decoding", signal.SIGTERM)
    with reporting_failure():
        time_signal(program, recorded_expandable, "eager", signal.SIGINT)
    for workers in trainers.values():
        for worker in workers:
            with reporting_failure():
                worker.process.communicate()


if __name__ == "__main__":
    main()

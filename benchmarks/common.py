"""What the benchmarks share: running warpglass, and reading its captures through the public views."""

import argparse
import fcntl
import re
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to measure")
    parser.add_argument("--device", action="append", required=True, help="as warpglass takes it; can be repeated")
    return parser


def parse_arguments(description: str | None) -> argparse.Namespace:
    return make_parser(description).parse_args()


@contextmanager
def gpu_lock(folder: Path) -> Iterator[None]:
    """Keeps apart the timed stretches of processes that share the folder."""
    with (folder / "queue.lock").open("w") as queue, (folder / "gpu.lock").open("w") as gpu:
        # The next in line holds the queue, so a process that has just had its turn cannot take another first.
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(gpu, fcntl.LOCK_EX)
        fcntl.flock(queue, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(gpu, fcntl.LOCK_UN)  # closing is not enough once a child has been forked


def profile(program: str, model: Path, capture: Path, *flags: str) -> int:
    """Returns the run's peak resident memory in bytes, sampled, since a child's rusage starts from its parent's."""
    command = [program, "run", str(model), "-o", str(capture), "--force", *flags]
    peak_bytes = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
                peak_bytes = int(found[1]) * 1024
            time.sleep(0.005)
    if child.returncode != 0:
        raise subprocess.CalledProcessError(child.returncode, command)
    return peak_bytes


def query(capture: Path, sql: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect(f"file:{capture}?mode=ro", uri=True)) as database:
        return [row[0] for row in database.execute(sql, values)]


def pass_ns(capture: Path, name: str) -> float:
    """The median time of the named pass over the timed runs."""
    times = query(capture, "SELECT duration_ns FROM passes WHERE name = ? AND NOT disturbed", name)
    return float(statistics.median(times))

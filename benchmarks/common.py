"""What the benchmarks share: running warpglass, and reading its captures through the public views."""

import argparse
import sqlite3
import statistics
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to measure")
    parser.add_argument("--device", action="append", required=True, help="as warpglass takes it; can be repeated")
    return parser.parse_args()


def profile(program: str, model: Path, capture: Path, *flags: str) -> None:
    command = [program, "run", str(model), "-o", str(capture), "--force", *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def query(capture: Path, sql: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect(f"file:{capture}?mode=ro", uri=True)) as database:
        return [row[0] for row in database.execute(sql, values)]


def pass_ns(capture: Path, name: str) -> float:
    """The median time of the named pass over the timed runs."""
    times = query(capture, "SELECT duration_ns FROM passes WHERE name = ? AND NOT disturbed", name)
    return float(statistics.median(times))

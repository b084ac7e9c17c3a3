"""How fast `warpglass import` takes traces, beside Python's json module, which only parses them.

The time is that of the whole command, with the index and the report.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(command: list[str | Path]) -> tuple[float, float, float]:
    """The wall and processor seconds, and the peak of memory in MB."""
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("traces", type=Path, nargs="+", help="not gzipped")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-peer", action="store_true", help="for a trace that Python could not hold")
    arguments = parser.parse_args()
    for trace in arguments.traces:
        size_mb = trace.stat().st_size / 1e6
        with tempfile.TemporaryDirectory() as scratch:
            commands = {"warpglass": [arguments.program, "import", trace, "-o", Path(scratch) / "t.wgcap", "--force"]}
            if trace.suffix == ".json" and not arguments.no_peer:
                commands["json.load"] = [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", trace]
            for name, command in commands.items():
                runs = [measure(command) for _ in range(arguments.runs)]
                wall_s, processor_s, peak_mb = (statistics.median(run[i] for run in runs) for i in range(3))
                print(
                    f"{trace.name}, {size_mb:.0f} MB, {name}: {size_mb / wall_s:.0f} MB/s; {wall_s:.2f} s, "
                    f"{processor_s:.2f} s of processor time, {peak_mb:.0f} MB"
                )


if __name__ == "__main__":
    main()

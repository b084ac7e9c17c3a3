"""How long does importing a large memory snapshot take, and how much memory, beside Python's own pickle.load?"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import time
from multiprocessing import Process
from pathlib import Path
from typing import Any

MIB = 1 << 20
BASE = 0x7F0000000000
BLOCKS = 500
DEPTH = 120


def write_snapshot(path: Path, steps: int) -> None:
    """Each step takes BLOCKS blocks of 1 MiB and gives them back. As in PyTorch's, entries share only their frames."""
    frames = [{"filename": f"/src/model_{n % 50}.py", "line": n, "name": f"function_{n}"} for n in range(2000)]
    trace: list[dict[str, Any]] = []
    for _ in range(steps):
        for action in ("alloc", "free_requested", "free_completed"):
            for block in range(BLOCKS):
                entry = {"action": action, "addr": BASE + block * MIB, "size": MIB, "stream": 0}
                trace.append(entry | {"time_us": len(trace), "frames": frames[block * 3 : block * 3 + DEPTH]})
    blocks = [{"size": BLOCKS * MIB, "state": "inactive", "frames": []}]
    segments = [{"device": 0, "address": BASE, "total_size": BLOCKS * MIB, "blocks": blocks}]
    with path.open("wb") as file:
        pickle.dump({"segments": segments, "device_traces": [trace]}, file)


def measure(name: str, *command: object) -> None:
    start = time.perf_counter()
    child = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    print(f"{name}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the snapshot and its capture")
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to measure")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    snapshot, capture = arguments.folder / "large.pickle", arguments.folder / "large.wgcap"
    # A child starts with its parent's peak of memory.
    writer = Process(target=write_snapshot, args=(snapshot, arguments.steps))
    writer.start()
    writer.join()
    print(f"{snapshot.stat().st_size / 1e9:.2f} GB, {arguments.steps * BLOCKS * 3} entries")
    measure("import, with its report", arguments.program, "import", snapshot, "-o", capture, "--force")
    measure("memory", arguments.program, "memory", capture)
    measure("report", arguments.program, "report", capture)
    measure("pickle.load", sys.executable, "-c", "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))", snapshot)
    peak = json.loads(subprocess.check_output([arguments.program, "memory", capture, "--json"]))["peak"]["bytes"]
    assert peak == BLOCKS * MIB, peak


if __name__ == "__main__":
    main()

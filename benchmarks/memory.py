"""Does `warpglass memory` agree with PyTorch's own account, and find a planted leak and an out-of-memory error?"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parent / "memory_program.py"
MARKS = {"leak": "# LEAK", "out_of_memory": "# OUT OF MEMORY"}
CASES = {
    "sound": ["none"],
    "leak": ["leak"],
    "out_of_memory": ["out_of_memory", "--steps", "4"],
    "expandable_leak": ["leak", "--steps", "6"],
    "expandable_out_of_memory": ["out_of_memory", "--steps", "3"],
    "compiled_leak": ["leak", "--compile", "--steps", "6"],
    "nccl": ["none", "--nccl", "--steps", "6"],
    "snapshot_leak": ["leak", "--steps", "8"],
    "snapshot_out_of_memory": ["out_of_memory", "--steps", "3"],
}


def marked_line(fault: str) -> str:
    lines = PROGRAM.read_text().splitlines()
    return f"{PROGRAM}:{1 + next(place for place, line in enumerate(lines) if line.endswith(MARKS[fault]))}"


def run_case(warpglass: str, folder: Path, name: str) -> tuple[Any, Any]:
    """Returns PyTorch's account and Warpglass's."""
    capture, snapshot = str(folder / f"{name}.wgcap"), str(folder / f"{name}.pickle")
    command = [sys.executable, str(PROGRAM), *CASES[name]]
    is_imported = name.startswith("snapshot")
    record = [warpglass, "record", "--memory", "--force", "-o", capture, "--"]
    settings = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"} if name.startswith("expandable") else {}
    Path(capture).unlink(missing_ok=True)
    words = [*command, "--snapshot", snapshot] if is_imported else [*record, *command]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | settings, check=False)
    accounts = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if not accounts:
        raise RuntimeError(f"{name} gave no account:\n{done.stderr}")
    if is_imported:
        subprocess.run([warpglass, "import", snapshot, "-o", capture], stdout=subprocess.DEVNULL, check=True)
    return json.loads(accounts[0]), json.loads(subprocess.check_output([warpglass, "memory", capture, "--json"]))


def compare(name: str, own: Any, report: Any) -> bool:
    fault = CASES[name][0]
    kinds = {row["name"]: row["bytes"] for row in report["peak"]["kinds"]}
    pairs = {
        "peak": (own["peak"], report["peak"]["bytes"]),
        "reserved": (own["reserved"], report["devices"][0]["reserved_peak_bytes"]),
        **{kind: (own[kind], kinds.get(kind)) for kind in ("parameters", "optimiser state") if kind in own},
    }
    found = {"leak": report["growth"]["lines"], "out_of_memory": report["out_of_memory"]}
    for kind, entries in found.items():
        pairs[kind] = ([marked_line(kind)] if kind == fault else [], [entry["source"] for entry in entries])
    wrong = {what: pair for what, pair in pairs.items() if pair[0] != pair[1]}
    print(f"{name}: peak {own['peak']} bytes; " + (f"expected and found: {wrong}" if wrong else "all agree"))
    return not wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the captures and snapshots")
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to try")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(CASES)) as pool:
        results = pool.map(lambda name: run_case(arguments.program, arguments.folder, name), arguments.cases)
        agreements = [compare(name, *result) for name, result in zip(arguments.cases, results, strict=True)]
    sys.exit(0 if all(agreements) else 1)


if __name__ == "__main__":
    main()

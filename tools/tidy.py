"""Runs clang-tidy on what the build compiles, but for units that have passed with the same settings, flags and text.

Usage: python3 tools/tidy.py FILE.cpp...

A unit is a source, or a unity build's group of them. Those that hold any of the files are checked.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

STAMPS = Path("build/lint/passed")


# Read from the text, since the build's own record of them is stale until the next build.
@functools.cache
def includes_of(file: Path) -> list[Path]:
    names = re.findall(r'^ *# *include "([^"]*)"', file.read_text(), re.MULTILINE)
    return [found.resolve() for name in names for found in (file.parent / name, Path(name)) if found.is_file()]


def inputs_of(unit: Path) -> list[Path]:
    inputs = [unit]
    for file in inputs:
        inputs += [included for included in dict.fromkeys(includes_of(file)) if included not in inputs]
    return inputs


def passes(unit: Path, command: str, settings: bytes) -> bool:
    texts = b"".join(file.read_bytes() for file in inputs_of(unit))
    stamp = STAMPS / hashlib.sha256(settings + command.encode() + texts).hexdigest()
    if stamp.exists():
        return True
    done = subprocess.run(["clang-tidy", "-p", "build", "--quiet", unit], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout + done.stderr, file=sys.stderr)
        return False
    stamp.touch()
    print(f"  {unit.name}", flush=True)
    return True


def main() -> None:
    chosen = {Path(name).resolve() for name in sys.argv[1:]}
    units = {}
    for entry in json.loads(Path("build/compile_commands.json").read_text()):
        unit = Path(entry["file"])
        if unit.exists() and chosen & {unit, *includes_of(unit)}:
            units[unit] = entry["command"]
    # A source that this build leaves out gets the flags of its neighbours.
    for source in chosen - {file for unit in units for file in (unit, *includes_of(unit))}:
        units[source] = ""
    settings = subprocess.check_output(["clang-tidy", "--version"]) + Path(".clang-tidy").read_bytes()
    STAMPS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: passes(unit, units[unit], settings), units))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()

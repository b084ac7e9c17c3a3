"""Records each GLSL kernel of a folder through the folder's dispatch.c, and expects `check` to find its fault.

A line that ends in `// FAULT KIND` gives the kind and the line. A kernel with no such comment must raise nothing.
Plain `check` must find the NaNs and infinities, and `check --kernels` every kind.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Flags for `record`, and how many times the kernel runs. The third of three equal passes changes no byte.
RECORDINGS = [
    (["--buffers", "stats"], 1),
    (["--buffers", "stats", "--passes", "3:3"], 3),
    (["--buffers", "all"], 3),
]


def marked_faults(kernel: Path) -> list[tuple[str, int]]:
    lines = enumerate(kernel.read_text().splitlines(), 1)
    return [(kind, number) for number, line in lines for kind in re.findall(r"// FAULT (\w+)", line)]


def check(program: str, capture: Path, *flags: str) -> tuple[int, list[tuple[str, int]]]:
    done = subprocess.run([program, "check", str(capture), "--json", *flags], capture_output=True, check=False)
    found = {"faults": [], "warnings": []} | json.loads(done.stdout)
    return done.returncode, [(fault["kind"], fault["line"]) for fault in found["faults"] + found["warnings"]]


def trials(program: str, kernel: Path, command: list[str], capture: Path) -> Iterator[tuple[str, Any, Any]]:
    """Gives what was tried, what is due and what was found."""
    faults = marked_faults(kernel)
    status = 1 if faults else 0
    kinds = [kind for kind, _ in faults]
    is_seen_in_values = set(kinds) <= {"nan", "inf"}
    for flags, times in RECORDINGS if is_seen_in_values else RECORDINGS[-1:]:
        record = [program, "record", "-o", str(capture), "--force", *flags, "--", *command, str(times)]
        subprocess.run(record, capture_output=True, check=True)
        if is_seen_in_values:
            found_status, found = check(program, capture)
            yield " ".join(flags), (status, kinds), (found_status, [kind for kind, _ in found])
    # The last recording has kept the inputs, so there are lines.
    if is_seen_in_values:
        yield "its line", (status, faults), check(program, capture)
    yield "--kernels", (status, faults), check(program, capture, "--kernels")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("kernels", type=Path)
    arguments = parser.parse_args()
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch:
        dispatch, spirv, capture = f"{scratch}/dispatch", f"{scratch}/kernel.spv", Path(scratch, "kernel.wgcap")
        subprocess.run(["cc", arguments.kernels / "dispatch.c", "-lvulkan", "-o", dispatch], check=True)
        for kernel in sorted(arguments.kernels.glob("*.comp")):
            compiler = ["glslangValidator", "-g", "--target-env", "vulkan1.2", "--quiet"]
            subprocess.run([*compiler, kernel, "-o", spirv], check=True)
            for trial, due, found in trials(arguments.program, kernel, [dispatch, spirv], capture):
                outcomes.append(found == due)
                if found != due:
                    print(f"{kernel.name} with {trial}: expected {due}, found {found}")
    print(f"{sum(outcomes)} of {len(outcomes)} as expected:", arguments.kernels.name)
    sys.exit(0 if outcomes and all(outcomes) else 1)


if __name__ == "__main__":
    main()

"""Records each GLSL kernel of a folder through the folder's dispatch.c, and expects `check` to find its fault.

A line that ends in `// FAULT nan` or `// FAULT inf` gives the kind. A kernel with no such comment must raise nothing.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# Flags for `record`, and how many times the kernel runs. The third of three equal passes changes no byte.
RECORDINGS = [
    (["--buffers", "stats"], 1),
    (["--buffers", "all"], 3),
    (["--buffers", "stats", "--passes", "3:3"], 3),
]


def verdict(program: str, flags: list[str], command: list[str], capture: Path) -> tuple[int, list[str]]:
    record = [program, "record", "-o", str(capture), "--force", *flags, "--", *command]
    subprocess.run(record, capture_output=True, check=True)
    check = subprocess.run([program, "check", str(capture), "--json"], capture_output=True, check=False)
    found = json.loads(check.stdout) if check.stdout else {"faults": [], "warnings": []}
    return check.returncode, [fault["kind"] for fault in found["faults"] + found["warnings"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("kernels", type=Path)
    arguments = parser.parse_args()
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch:
        dispatch, spirv = f"{scratch}/dispatch", f"{scratch}/kernel.spv"
        subprocess.run(["cc", arguments.kernels / "dispatch.c", "-lvulkan", "-o", dispatch], check=True)
        for kernel in sorted(arguments.kernels.glob("*.comp")):
            kinds = re.findall(r"// FAULT (\w+)", kernel.read_text())
            if not set(kinds) <= {"nan", "inf"}:
                continue
            compiler = ["glslangValidator", "--target-env", "vulkan1.2", "--quiet"]
            subprocess.run([*compiler, kernel, "-o", spirv], check=True)
            due = (1 if kinds else 0, kinds)
            for flags, times in RECORDINGS:
                found = verdict(arguments.program, flags, [dispatch, spirv, str(times)], Path(scratch, "kernel.wgcap"))
                outcomes.append(found == due)
                if found != due:
                    print(f"{kernel.name} with {' '.join(flags)}: expected {due}, found {found}")
    print(f"{sum(outcomes)} of {len(outcomes)} as expected:", arguments.kernels.name)
    sys.exit(0 if outcomes and all(outcomes) else 1)


if __name__ == "__main__":
    main()

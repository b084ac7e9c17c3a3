"""Measures the share of the CUDA recorder's lines that its tests run with no GPU, and fails if that is too small.

Usage: python3 tools/cuda_coverage.py BUILD_DIR LEAST_PERCENT

Only the recorder is built again, with gcov's counters. A copy of `warpglass` beside it injects it into the scenarios.
"""

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SOURCES = "capture/recorders/cuda/"


def run_tests(build: Path) -> None:
    root = build / "coverage"
    (root / "bin").mkdir(exist_ok=True)
    shutil.copy(build / "bin/warpglass", root / "bin")
    shutil.copy(build / "lib/warpglass/warpglass_layer.json", root / "lib/warpglass")
    # The test of memory makes many launches, which take long with counters.
    chosen = "--gtest_filter=*stand_in:CudaStandIns.*:*CudaRanks*:-*Memory*Grow*"
    environment = {**os.environ, "WARPGLASS_TEST_PROGRAM": str(root / "bin/warpglass")}
    subprocess.run([build / "tests/cuda_programs_tests", "--gtest_brief=1", chosen], env=environment, check=True)


def lines_by_file(objects: Path) -> dict[str, dict[int, bool]]:
    """Whether each line ran. A header's line counts once, whichever files include it."""
    lines: dict[str, dict[int, bool]] = defaultdict(lambda: defaultdict(bool))
    for notes in objects.rglob("*.gcno"):
        # A unit that is no longer built leaves its notes behind, and has not run.
        if not notes.with_suffix(".gcda").exists():
            continue
        report = subprocess.run(["gcov", "--json-format", "--stdout", notes], capture_output=True, check=True).stdout
        for file in json.loads(report)["files"]:
            _, found, name = file["file"].partition(SOURCES)
            for line in file["lines"] if found else []:
                lines[name][line["line_number"]] |= line["count"] > 0
    return lines


def main() -> None:
    build, least_percent = Path(sys.argv[1]).resolve(), float(sys.argv[2])
    targets = ["warpglass_cuda_coverage", "cuda_programs_tests"]
    subprocess.run(["cmake", "--build", build, "--target", *targets], check=True)
    objects = build / "CMakeFiles/warpglass_cuda_coverage.dir"
    for counts in objects.rglob("*.gcda"):
        counts.unlink()
    run_tests(build)

    lines = lines_by_file(objects)
    for name, ran in sorted(lines.items()):
        print(f"{sum(ran.values()):4} of {len(ran):4}  {name}")
    everything = [ran for file in lines.values() for ran in file.values()]
    percent = 100 * sum(everything) / max(len(everything), 1)
    print(f"The tests ran {percent:.1f}% of the CUDA recorder's {len(everything)} lines.")
    if percent < least_percent:
        sys.exit(f"That is under {least_percent:g}%.")


if __name__ == "__main__":
    main()

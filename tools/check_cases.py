"""Runs folders of cases under --check. A case's expect.json gives its flags and first fault, if it has one."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any


def first_fault(program: str, case: Path, flags: list[str]) -> dict[str, Any] | None:
    with tempfile.TemporaryDirectory() as folder:
        capture = f"{folder}/case.wgcap"
        run = [program, "run", str(case / "model.onnx"), "--inputs", str(case / "test_data_set_0"), "-o", capture]
        status = subprocess.run([*run, "--runs", "1", "--check", *flags], stdout=subprocess.DEVNULL, check=False)
        if status.returncode > 1:
            sys.exit(f"{case} did not run")
        listing = subprocess.run([program, "check", capture, "--json"], capture_output=True, check=False).stdout
    return next(iter(json.loads(listing)["faults"]), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Further flags go to `warpglass run`.")
    parser.add_argument("program")
    parser.add_argument("cases", type=Path)
    arguments, flags = parser.parse_known_args()
    verdicts = []
    for case in sorted(path.parent for path in arguments.cases.glob("*/model.onnx")):
        path = case / "expect.json"
        expect = json.loads(path.read_text()) if path.exists() else {"flags": [], "first_fault": None}
        found, due = first_fault(arguments.program, case, expect["flags"] + flags), expect["first_fault"]
        verdicts.append(found == due if found is None or due is None else due.items() <= found.items())
        if not verdicts[-1]:
            print(f"{case.name}: expected {due}, found {found}")
    print(f"{sum(verdicts)} of {len(verdicts)} as expected:", arguments.cases.name, *flags)
    sys.exit(0 if verdicts and all(verdicts) else 1)


if __name__ == "__main__":
    main()

"""Runs folders of cases with and without --check. A case's expect.json gives its flags and any first fault."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Fault = dict[str, Any]


def first_fault(program: str, case: Path, flags: list[str]) -> Fault | None:
    with tempfile.TemporaryDirectory() as folder:
        capture = f"{folder}/case.wgcap"
        run = [program, "run", str(case / "model.onnx"), "--inputs", str(case / "test_data_set_0"), "-o", capture]
        if subprocess.run([*run, "--runs", "1", *flags], stdout=subprocess.DEVNULL, check=False).returncode > 1:
            sys.exit(f"{case} did not run")
        listing = subprocess.run([program, "check", capture, "--json"], capture_output=True, check=False)
    if listing.returncode > 1:
        sys.exit(f"{case} was not checked: {listing.stderr.decode()}")
    return next(iter(json.loads(listing.stdout)["faults"]), None)


def matches(found: Fault | None, due: Fault | None) -> bool:
    if found is None or due is None:
        return found == due
    return due.items() <= found.items()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Further flags go to `warpglass run`.")
    parser.add_argument("program")
    parser.add_argument("cases", type=Path)
    arguments, flags = parser.parse_known_args()
    verdicts = []
    for case in sorted(path.parent for path in arguments.cases.glob("*/model.onnx")):
        path = case / "expect.json"
        expect = json.loads(path.read_text()) if path.exists() else {"flags": [], "first_fault": None}
        for mode in ([], ["--check"]):
            found = first_fault(arguments.program, case, expect["flags"] + flags + mode)
            verdicts.append(matches(found, expect["first_fault"]))
            if not verdicts[-1]:
                print(case.name, *mode, f"expected {expect['first_fault']}, found {found}")
    print(f"{sum(verdicts)} of {len(verdicts)} runs as expected:", arguments.cases.name, *flags)
    sys.exit(0 if verdicts and all(verdicts) else 1)


if __name__ == "__main__":
    main()

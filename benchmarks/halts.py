"""When PyTorch's device fails or hangs with 200 launches queued, does `check` name the kernel's line?"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from common import query

PROGRAM = Path(__file__).resolve().parent / "halt_program.py"


def planted_line(case: str) -> int:
    return next(n for n, line in enumerate(PROGRAM.read_text().splitlines(), 1) if line.endswith(f"# FAULT {case}"))


def try_case(warpglass: str, folder: Path, case: str, way: str) -> bool:
    capture = folder / f"{case}_{way}.wgcap"
    capture.unlink(missing_ok=True)
    record = [warpglass, "record", "-o", str(capture), "--", sys.executable, str(PROGRAM), case, way]
    subprocess.run(record, capture_output=True, check=False)
    answer = subprocess.run([warpglass, "check", str(capture), "--json"], capture_output=True, check=False).stdout
    faults = json.loads(answer or "{}").get("faults")
    if not faults or not faults[0].get("launches"):
        print(f"{case}, {way}: no kernel was named")
        return False
    fault = faults[0]
    behind = fault["launches"][0]["queued_behind"]
    untimed = query(capture, "SELECT count(*) FROM passes WHERE id < ? AND duration_ns = 0", fault["pass"])[0]
    print(f"{case}, {way}: {fault['title']}, at {fault['source']}; {behind} queued, {untimed} earlier ones untimed")
    is_on_line = str(fault["source"]).endswith(f"{PROGRAM.name}:{planted_line(case)}")
    return bool(fault["kind"] == case and is_on_line and behind == 200 and untimed == 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("warpglass")
    parser.add_argument("folder", type=Path, help="for the captures")
    options = parser.parse_args()
    cases = list(product(("illegal_address", "assertion", "hang"), ("eager", "graph")))
    with ThreadPoolExecutor() as pool:
        named = sum(pool.map(lambda each: try_case(options.warpglass, options.folder, *each), cases))
    print(f"{named} of {len(cases)} were named with their lines")
    return 0 if named == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())

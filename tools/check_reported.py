"""Checks `import`, `diff` and `code` on inputs that once went wrong. Their README.md has the right results."""

import argparse
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Totals:
    passes: int = 12
    time_us: int = 660
    losses: int = 0


# Any other trace has the defaults.
TOTALS = {
    "slower15": Totals(time_us=750),
    "backslash_path": Totals(losses=1),
    "backslash_tracename": Totals(losses=1),
    "control_char": Totals(losses=1),
    "bare_inf": Totals(losses=1),
    "ts_zero": Totals(passes=11, time_us=560, losses=1),
    "impossible_duration": Totals(time_us=650, losses=1),
}


class Checker:
    def __init__(self, program: str, scratch: Path) -> None:
        self.program = program
        self.scratch = scratch
        self.verdicts: list[bool] = []

    def expect(self, what: str, found: object, due: object) -> None:
        self.verdicts.append(found == due)
        if found != due:
            print(f"{what}: expected {due}, found {found}")

    def run(self, *arguments: str | Path, status: int = 0) -> Any:
        words = [str(argument) for argument in arguments]
        result = subprocess.run([self.program, *words, "--json"], capture_output=True, cwd=self.scratch, check=False)
        self.expect(f"the status of {' '.join(words)}", result.returncode, status)
        return json.loads(result.stdout or "{}")

    def rows(self, capture: str, query: str) -> list[Any]:
        with closing(sqlite3.connect(f"file:{self.scratch / capture}?mode=ro", uri=True)) as database:
            return database.execute(query).fetchall()

    def check_traces(self, folder: Path) -> None:
        reports = {}
        for trace in sorted(folder.glob("*.json")):
            name = trace.stem
            reports[name] = self.run("import", trace, "-o", name)
            query = "SELECT count(*), sum(duration_ns) / 1000, (SELECT total(count) FROM losses) FROM passes"
            self.expect(name, Totals(*self.rows(name, query)[0]), TOTALS.get(name, Totals()))
            self.expect(f"the span of {name} is under 2 ms", reports[name]["recording"]["span_ns"] < 2_000_000, True)

        self.run("diff", "good", "good", "--slower-than", "5")
        self.run("diff", "good", "slower15", "--slower-than", "5", status=1)
        rows = self.run("report", "external_id_is_correlation", "--by", "operator")["roll_up"]
        times = {row["name"]: row["total_ns"] for row in rows}
        self.expect("the operators' times", times, {"aten::mm": 600_000, "aten::add": 60_000})
        self.expect("npu", self.rows("npu", "SELECT DISTINCT name FROM passes"), [("gemm",), ("bias",)])
        self.expect("rocm_device_id", reports["rocm_device_id"]["info"]["device"], "Test AMD GPU")
        self.expect("nccl", [one for one in reports["nccl"]["findings"] if one["kind"] == "few_blocks"], [])
        self.expect("impossible_duration", reports["impossible_duration"]["findings"][0]["severity"], "warning")

    def check_code(self, folder: Path) -> None:
        self.run("code", folder / "needs_define.comp", "--stage", "spirv", "-DELEM=float")
        self.run("code", folder / "is_hlsl.comp", "--stage", "spirv")
        self.run("code", folder / "UPPER.COMP", "--stage", "spirv")
        needs = self.run("code", folder / "mov_v2.ptx", "--needs")["needs"]
        self.expect("what mov_v2.ptx has that is unknown", needs["kernels"][0]["unknown"], [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("inputs", type=Path, help="holds the folders traces and code")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        checker = Checker(str(arguments.program.resolve()), Path(scratch))
        checker.check_traces(arguments.inputs.resolve() / "traces")
        checker.check_code(arguments.inputs.resolve() / "code")
    print(f"{sum(checker.verdicts)} of {len(checker.verdicts)} as expected: reported traces and code")
    sys.exit(0 if all(checker.verdicts) else 1)


if __name__ == "__main__":
    main()

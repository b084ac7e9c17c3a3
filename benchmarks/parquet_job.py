"""Exports a job as Parquet, runs the shipped queries in DuckDB, and compares their answers with `report`.

`job_benchmark` writes the simulated job of 1,024 ranks. This needs pyarrow and duckdb.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import duckdb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("job", type=Path)
    parser.add_argument("export", type=Path, help="the folder to write")
    arguments = parser.parse_args()

    start = time.perf_counter()
    command = [arguments.program, "export", arguments.job, "--to", "parquet", "-o", arguments.export, "--force"]
    subprocess.run(command, env={**os.environ, "WARPGLASS_PYTHON": sys.executable}, check=True)
    size_mb = sum(path.stat().st_size for path in arguments.export.rglob("*.parquet")) / 1e6
    processor_s = os.times().children_user + os.times().children_system
    print(f"export: {time.perf_counter() - start:.0f} s, {processor_s:.0f} s of processor time, {size_mb:.0f} MB")

    command = [arguments.program, "report", arguments.job, "--by", "module", "--json", "--json-limit", "0"]
    report = json.loads(subprocess.check_output(command))
    os.chdir(arguments.export)
    duckdb.execute(Path("sql/duckdb_views.sql").read_text())
    answers = {}
    for name in ("straggler", "time_by_module"):
        start = time.perf_counter()
        answers[name] = duckdb.execute(Path(f"sql/{name}.sql").read_text()).fetchall()
        print(f"{name}.sql: {time.perf_counter() - start:.1f} s, {len(answers[name])} rows, first {answers[name][0]}")

    job = report["job"]
    verdicts = {
        "the straggler": answers["straggler"][0][0] == job["straggler"]["rank"],
        "each rank's transfer and waiting": {row[0]: row[2:] for row in answers["straggler"]}
        == {one["rank"]: (one["transfer_ns"], one["waiting_ns"]) for one in job["ranks"]},
        "each module's time": dict(answers["time_by_module"])
        == {row["name"]: row["total_ns"] for row in report["roll_up"]},
    }
    for what, agrees in verdicts.items():
        print(f"{what}: {'the same' if agrees else 'DIFFERENT'}")
    sys.exit(0 if all(verdicts.values()) else 1)


if __name__ == "__main__":
    main()

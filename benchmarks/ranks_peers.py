"""Sets `warpglass import FOLDER` beside Holistic Trace Analysis and TraceLens, on a folder with a trace of each rank.

Usage: ranks_peers.py WARPGLASS TRACE_FOLDER. Both tools must be importable, as `hta` and `TraceLens`.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hta.trace_analysis import TraceAnalysis
from TraceLens.NcclAnalyser import NcclAnalyser


def compare(what: str, own: float, peer: float) -> None:
    print(f"{what:58} {own:14.2f} {peer:14.2f} {own - peer:+12.2f}")


def compare_with_hta(job: dict[str, Any], folder: Path) -> None:
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    analysis = TraceAnalysis(trace_dir=str(folder), include_last_profiler_step=True)
    overlap = analysis.get_comm_comp_overlap(visualize=False).set_index("rank")
    times = analysis.get_temporal_breakdown(visualize=False).set_index("rank")
    for rank in job["ranks"]:
        number = rank["rank"]
        compare(f"HTA, rank {number}: compute, µs", rank["compute_ns"] / 1000, times["compute_time(us)"][number])
        hidden = 100 * (1 - rank["exposed_ns"] / rank["communication_ns"])
        compare(f"HTA, rank {number}: hidden communication, %", hidden, overlap["comp_comm_overlap_pctg"][number])
    try:
        print("HTA's straggler:", analysis.get_potential_stragglers(num_candidates=1))
    except ValueError as error:
        print("HTA names no straggler:", error)


def compare_with_tracelens(job: dict[str, Any], traces: list[Path]) -> None:
    analyser = NcclAnalyser([str(path) for path in traces], len(traces))
    calls = analyser.build_df_long()
    for rank in job["ranks"]:
        with sqlite3.connect(rank["capture"]) as capture:
            (own_ns,) = capture.execute(
                "SELECT sum(duration_ns) FROM collectives JOIN passes ON id = pass_id"
            ).fetchone()
        peer_us = calls[calls["rank"] == rank["rank"]]["dur"].sum()
        compare(f"TraceLens, rank {rank['rank']}: collectives, µs", own_ns / 1000, peer_us)
    joined = analyser.build_df_nccl_implicit_sync_cat(strict_metadata_check=False)
    if joined.empty:
        print("TraceLens joins no collectives")
        return
    compare("TraceLens: joined calls", job["joined_calls"], len(joined))
    compare("TraceLens: transfer, µs", job["ranks"][0]["transfer_ns"] / 1000, joined["comm_latency"].sum())
    summary = analyser.build_df_straggler_summary(strict_metadata_check=False)
    for rank in job["ranks"]:
        peer_us = summary.set_index("rank")["total_wait_time_us"][rank["rank"]]
        compare(f"TraceLens, rank {rank['rank']}: waiting, µs", rank["waiting_ns"] / 1000, peer_us)
    print("TraceLens's straggler:", summary["rank"][0])


def main() -> None:
    program, folder = sys.argv[1], Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as captures:
        command = [program, "import", str(folder), "-o", captures, "--json"]
        job = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["job"]
        print(f"{'':58} {'Warpglass':>14} {'peer':>14}")
        compare_with_hta(job, folder)
        compare_with_tracelens(job, [next(folder.glob(Path(rank["capture"]).stem + ".*")) for rank in job["ranks"]])
    print(next(f"{one['title']}. {one['detail']}" for one in job["findings"] if one["kind"].endswith("straggler")))


if __name__ == "__main__":
    main()

"""What does `warpglass record` add to a tiny Vulkan dispatch, and what do a million cost in memory and on disk?

And what do statistics add to a pass that is as fast as the device's memory?
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from common import query

ROUND = 1000  # distinct dispatches, as in vulkan_overhead.cpp


@dataclass
class Cost:
    """Times are for one dispatch."""

    device: str
    gpu_ns: float
    host_ns: float  # on the program's own thread
    background_ns: float  # processor time of its other threads
    peak_bytes: int
    parent_peak_bytes: int
    seconds: float


def measure(command: list[str]) -> Cost:
    """The peak of the process that it starts is sampled, since rusage would mix it with its child's."""
    started = time.monotonic()
    peak_bytes = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak_bytes = int(found[1]) * 1024
            time.sleep(0.005)
        printed, _ = process.communicate()
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(**json.loads(printed), parent_peak_bytes=peak_bytes, seconds=time.monotonic() - started)


def print_cost(name: str, cost: Cost, alone: Cost) -> None:
    pairs = [(cost.gpu_ns, alone.gpu_ns), (cost.host_ns, alone.host_ns), (cost.background_ns, alone.background_ns)]
    print(f"{name:<24}" + "".join(f"{ns / 1e3:>9.2f} ({(ns - base) / 1e3:+6.2f})" for ns, base in pairs))


def measure_statistics(record: list[str], workload: str, capture: Path, mebibytes: int) -> None:
    """A pass that is alone in its command buffer costs most, since nothing is known of its buffers before it."""
    print(f"A pass that reads and writes {mebibytes} MiB: microseconds alone, and with --buffers stats")
    print(f"{'':<32}{'GB/s':>8}{'GPU':>26}{'GPU and host':>26}")
    for shader, dtype in [("stream", "f32"), ("stream_fp16", "f16")]:
        for passes in (32, 1):
            command = [workload, "30", shader, str(passes), str(mebibytes)]
            alone = measure(command)
            taken = measure([*record, "--buffers", "stats", "--", *command])
            sql = "SELECT count(*) FROM snapshots WHERE moment = 'after' AND dtype = ? AND max > 0"
            if query(capture, sql, dtype) != [30 * passes] or query(capture, "SELECT count(*) FROM losses") != [0]:
                raise SystemExit("some passes have no statistics")
            pairs = [(alone.gpu_ns, taken.gpu_ns), (alone.gpu_ns + alone.host_ns, taken.gpu_ns + taken.host_ns)]
            print(
                f"{f'{dtype}, {passes} in a command buffer':<32}{2 * mebibytes * 2**20 / alone.gpu_ns:>8.0f}"
                + "".join(f"{bare / 1e3:>10.1f}{ns / 1e3:>9.1f} x{ns / bare:>5.2f}" for bare, ns in pairs)
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to measure")
    parser.add_argument("--workload", default="build/tests/vulkan_overhead", help="the build of vulkan_overhead.cpp")
    parser.add_argument("--dispatches", type=int, default=1_000_000, help="in the long recording; the rest run a tenth")
    parser.add_argument("--mebibytes", type=int, default=256, help="of each buffer of a pass that gets statistics")
    arguments = parser.parse_args()
    rounds = arguments.dispatches // ROUND
    few = max(rounds // 10, 20)

    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "run.wgcap")
        record = [arguments.program, "record", "-o", str(capture), "--force"]
        measure_statistics(record, arguments.workload, capture, arguments.mebibytes)

        def run(count: int, mode: str, *flags: str, recorded: bool = False) -> Cost:
            return measure([*([*record, *flags, "--"] if recorded else []), arguments.workload, str(count), mode])

        run(20, "plain")  # fills the driver's shader cache, since compiling takes memory
        alone, stamped = run(few, "plain"), run(few, "stamped")
        again, again_recorded = (run(few, "resubmitted"), run(few, "resubmitted", recorded=True))
        outside = run(few, "plain", "--delay", "1000", recorded=True)
        recorded = run(rounds, "plain", recorded=True)
        (passes,) = query(capture, "SELECT count(*) FROM passes WHERE duration_ns > 0")
        (launches,) = query(capture, "SELECT count(DISTINCT value) FROM arguments WHERE pass_id <= ?", 2 * ROUND)
        disk_bytes = capture.stat().st_size
    if (passes, launches) != (rounds * ROUND, ROUND):
        raise SystemExit(f"the capture holds {passes} timed passes of {launches} launches")

    print(f"{alone.device}: microseconds a dispatch, and in brackets what is added to one that runs alone")
    print(f"{'':<24}{'GPU':>18}{'host':>18}{'other threads':>18}")
    print_cost("alone", alone, alone)
    print_cost("its own timestamp", stamped, alone)
    print_cost("recorded", recorded, alone)
    print_cost("outside the chosen part", outside, alone)
    print_cost("resubmitted, alone", again, again)
    print_cost("resubmitted, recorded", again_recorded, again)
    in_program = recorded.peak_bytes - alone.peak_bytes
    print(
        f"{passes:,} passes of {launches:,} launches in {recorded.seconds:.1f} s: {disk_bytes / passes:.1f} bytes each"
        f" on disk, and {(in_program + recorded.parent_peak_bytes) / 1e6:.1f} MB of extra memory"
        f" ({in_program / 1e6:.1f} in the program, {recorded.parent_peak_bytes / 1e6:.1f} in warpglass)"
    )


if __name__ == "__main__":
    main()

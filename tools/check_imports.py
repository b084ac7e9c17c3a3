"""Imports files of Nsight Systems, rocprofv3 and XLA, and compares each capture with totals that it reads itself."""

import argparse
import gzip
import json
import sqlite3
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

# The kind of work, and for each piece its stream, its kernel's name, its nanoseconds and its bytes.
Work = dict[str, list[tuple[Any, str, int, int]]]


def read_nsight(path: Path) -> Work:
    work: Work = defaultdict(list)
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}
        texts = dict(map(tuple, database.execute("SELECT id, value FROM StringIds")))
        kinds = {"KERNEL": "kernel", "GRAPH_TRACE": "kernel", "MEMCPY": "copy", "MEMSET": "fill", "RUNTIME": "call"}
        for table, kind in kinds.items():
            if f"CUPTI_ACTIVITY_KIND_{table}" not in tables:
                continue
            for row in map(dict, database.execute(f"SELECT * FROM CUPTI_ACTIVITY_KIND_{table}")):
                stream = (row.get("globalPid"), row.get("deviceId"), row.get("streamId"))
                name = texts.get(row.get("demangledName"), str(row.get("graphId")))
                work[kind].append((stream, name, row["end"] - row["start"], row.get("bytes", 0)))
    return work


def read_rocprof(path: Path) -> Work:
    work: Work = defaultdict(list)
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    for process in json.loads(text)["rocprofiler-sdk-tool"]:
        names = {one["kernel_id"]: one["formatted_kernel_name"] for one in process["kernel_symbols"]}
        for key, kind in {
            "kernel_dispatch": "kernel",
            "memory_copy": "copy",
            "hip_api": "call",
            "hsa_api": "call",
        }.items():
            for one in process["buffer_records"].get(key, []):
                info = one.get("dispatch_info", {})
                stream = str((info.get("agent_id"), one.get("stream_id", {}).get("handle") or info.get("queue_id")))
                time_ns = one["end_timestamp"] - one["start_timestamp"]
                work[kind].append((stream, names.get(info.get("kernel_id"), ""), time_ns, one.get("bytes", 0)))
    return work


def fields(data: bytes) -> defaultdict[int, list[Any]]:
    """Those of a Protocol Buffers message, by number."""

    def varint(stream: Iterator[int]) -> int:
        value = shift = 0
        while (byte := next(stream)) >= 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    found: defaultdict[int, list[Any]] = defaultdict(list)
    stream = iter(data)
    try:
        while tag := varint(stream):
            size = {0: None, 1: 8, 5: 4}[tag & 7] if tag & 7 != 2 else varint(stream)
            found[tag >> 3].append(varint(stream) if size is None else bytes([next(stream) for _ in range(size)]))
    except StopIteration:
        pass
    return found


def read_xplane(path: Path) -> Work:
    def names(entries: list[bytes]) -> dict[int, str]:
        return {sum(entry[1]): b"".join(fields(entry[2][0])[2]).decode() for entry in map(fields, entries)}

    work: Work = defaultdict(list)
    for plane in map(fields, fields(path.read_bytes())[1]):
        types, stat_names = names(plane[4]), names(plane[5])
        for line in map(fields, plane[3]):
            for event in map(fields, line[4]):
                stats = {
                    stat_names[sum(stat[1])]: stat_names[stat[7][0]] if stat[7] else b"".join(stat[5]).decode()
                    for stat in map(fields, event[4])
                }
                kinds = {"kernel_details": "kernel", "memcpy_details": "copy", "memset_details": "fill"}
                key = next((key for key in kinds if key in stats), "")
                is_on_device = plane[2][0].startswith(b"/device:")
                if not (key if is_on_device else "correlation_id" in stats):
                    continue
                details = dict(word.split(":", 1) for word in stats.get(key, "").split() if ":" in word)
                size = int(details.get("size", details.get("num_bytes", 0))) if is_on_device else 0
                piece = (str((plane[2], line[1])), types[sum(event[1])], (sum(event[3]) + 500) // 1000, size)
                work[kinds[key] if is_on_device else "call"].append(piece)
    return work


def totals_due(path: Path) -> dict[str, tuple[int, ...]]:
    work = {".sqlite": read_nsight, ".pb": read_xplane}.get(path.suffix, read_rocprof)(path)
    totals: dict[str, tuple[int, ...]] = {
        kind: (len(work[kind]), sum(one[2] for one in work[kind]), sum(one[3] for one in work[kind]))
        for kind in ("kernel", "copy", "fill", "call")
    }
    totals["streams and names"] = tuple(len({one[place] for one in work["kernel"]}) for place in (0, 1))
    return totals


def totals_found(capture: Path) -> dict[str, tuple[int, ...]]:
    events = "SELECT count(*), total(duration_ns), total(bytes) FROM events WHERE "
    queries = {
        "kernel": "SELECT count(*), total(duration_ns), 0 FROM passes",
        "copy": events + "kind = 'copy'",
        "fill": events + "kind = 'fill'",
        "call": events + "kind NOT IN ('copy', 'fill', 'host')",
        "streams and names": "SELECT count(DISTINCT queue), (SELECT count(DISTINCT name) FROM kernels) FROM passes",
    }
    with closing(sqlite3.connect(capture)) as database:
        return {kind: tuple(map(int, database.execute(query).fetchone())) for kind, query in queries.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("files", type=Path, nargs="+", help=".sqlite, .xplane.pb, or else rocprofv3's JSON")
    arguments = parser.parse_args()
    wrong = 0
    for path in arguments.files:
        with tempfile.TemporaryDirectory() as scratch:
            capture = Path(scratch) / "imported.wgcap"
            subprocess.run([arguments.program, "import", path, "-o", capture], stdout=subprocess.DEVNULL, check=True)
            due, found = totals_due(path), totals_found(capture)
        wrong += due != found
        print(f"{path.name}: {found}" + ("" if due == found else f"\n  but the file has {due}"))
    print(f"{len(arguments.files) - wrong} of {len(arguments.files)} as expected: counts, nanoseconds and bytes")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()

"""Is each slowdown that is planted in slow_step.py the first finding, at its line? Does the tuned step get none?"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

STEP = Path(__file__).resolve().parent / "slow_step.py"
# The finding that each should get.
KINDS = {
    "item": "waits",
    "launches": "launch_bound",
    "layout": "layout_changes",
    "fp32": "no_tensor_cores",
    "unaligned": "unaligned_sizes",
    "pageable": "pageable_copies",
    "loader": "data_loading",
    "recompile": "recompiling",
}


def run_in_turns(commands: dict[str, list[str]]) -> None:
    """The programs start side by side, which takes longest. Then each has the GPU to itself."""
    pipe = subprocess.PIPE
    children = {name: subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) for name, words in commands.items()}

    def read_until(child: "subprocess.Popen[str]", word: str) -> str:
        return next((line.strip() for line in child.stdout or [] if word in line), "failed")

    ready = {name: child for name, child in children.items() if read_until(child, "ready") != "failed"}
    for name, child in ready.items():
        print(file=child.stdin, flush=True)
        print(f"{name}: {read_until(child, 'a step')}", flush=True)
    # The first to end measures the device's ceilings, and needs the GPU to itself too.
    first, *others = children.values()
    first.communicate()
    for child in others:
        if child.stdin:
            child.stdin.close()
    for child in others:
        read_until(child, "\0")
        child.wait()


def make_captures(program: str, recorded: dict[str, Path], traced: dict[str, Path]) -> None:
    def step(name: str) -> list[str]:
        return [sys.executable, str(STEP), name, "--turns"]

    traces = {name: str(capture.with_suffix(".json.gz")) for name, capture in traced.items()}
    run_in_turns(
        {name: [program, "record", "--force", "-o", str(path), "--", *step(name)] for name, path in recorded.items()}
        | {f"{name}, traced": [*step(name), "--trace", trace] for name, trace in traces.items()}
    )
    for name, trace in traces.items():
        subprocess.run([program, "import", trace, "--force", "-o", traced[name]], stdout=subprocess.DEVNULL, check=True)


def report_of(program: str, capture: Path, *flags: str) -> Any:
    return json.loads(
        subprocess.run([program, "report", capture, "--json", *flags], stdout=subprocess.PIPE, check=True).stdout
    )


def compare_trees(program: str, recording: Path, trace: Path) -> bool:
    """A trace has other names for the modules. So they are paired by their depth, and then by their time."""

    def times_of(capture: Path) -> list[tuple[int, float]]:
        tree = report_of(program, capture, "--by", "module")["tree"]
        return sorted((row["depth"], row["per_iteration"]["median_ns"]) for row in tree)

    recorded, traced = times_of(recording), times_of(trace)
    is_same = [depth for depth, _ in recorded] == [depth for depth, _ in traced]
    print(
        f"modules: {len(recorded)} recorded and {len(traced)} traced, {'at the same' if is_same else 'at OTHER'} depths"
    )
    if is_same:
        pairs = [(ours, theirs) for (_, ours), (_, theirs) in zip(recorded, traced, strict=True) if ours > 0]
        differences = sorted(abs(theirs / ours - 1) for ours, theirs in pairs)
        print(f"  their times differ by {median(differences):.1%} in the median, and {differences[-1]:.1%} at most")
    return is_same


def planted_lines(name: str, from_traces: bool) -> list[int]:
    """A trace knows only the line at which a function starts, and a function is compiled as a whole."""
    lines = STEP.read_text().splitlines()
    start = own = next(number for number, line in enumerate(lines, 1) if line.endswith(f"# slow: {name}"))
    while not lines[start - 1].lstrip().startswith("def "):
        start -= 1
    return [start, own] if from_traces or name == "recompile" else [own]


def judge(name: str, report: Any, from_traces: bool) -> bool:
    findings = [finding for finding in report["findings"] if finding.get("at_stake_ns", 0) > 0]
    if name == "none" or not findings:
        is_right = name == "none" and not findings
    else:
        is_there = any(f"{STEP.name}:{line} " in findings[0]["source"] for line in planted_lines(name, from_traces))
        is_right = is_there and findings[0]["kind"] == KINDS[name]
    print(f"{name}: {'right' if is_right else 'WRONG'}")
    for finding in findings:
        each_ns = finding["at_stake_per_iteration_ns"]
        stake = f"{each_ns / 1e6:.1f} ms a step" if each_ns else f"{finding['at_stake_ns'] / 1e6:.0f} ms in all"
        print(f"  {finding['kind']} at {Path(finding['source']).name}: {stake}")
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the captures and traces")
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to measure")
    parser.add_argument("--traces", action="store_true", help="import torch.profiler's traces, in place of recording")
    parser.add_argument("--again", action="store_true", help="judge the captures that are there, with no GPU")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    names = ["none", *KINDS]
    recorded = {name: arguments.folder / f"{name}.wgcap" for name in ([] if arguments.traces else names)}
    traced = {name: arguments.folder / f"{name}_trace.wgcap" for name in (names if arguments.traces else ["none"])}
    if not arguments.again:
        make_captures(arguments.program, recorded, traced)
    judged = recorded or traced
    verdicts = [judge(name, report_of(arguments.program, path), arguments.traces) for name, path in judged.items()]
    if recorded:
        verdicts.append(compare_trees(arguments.program, recorded["none"], traced["none"]))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Is each slowdown that is planted in slow_step.py the first finding, at its line? Does the tuned step get none?"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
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


def make_captures(program: str, captures: dict[str, Path], from_traces: bool) -> None:
    steps = {name: [sys.executable, str(STEP), name, "--turns"] for name in captures}
    if not from_traces:
        record = [program, "record", "--force", "-o"]
        run_in_turns({name: [*record, str(captures[name]), "--", *step] for name, step in steps.items()})
        return
    traces = {name: str(capture.with_suffix(".json.gz")) for name, capture in captures.items()}
    run_in_turns({name: [*step, "--trace", traces[name]] for name, step in steps.items()})
    for name, trace in traces.items():
        subprocess.run([program, "import", trace, "--force", "-o", captures[name]], stdout=subprocess.DEVNULL, check=True)


def findings_of(program: str, capture: Path) -> list[Any]:
    report = json.loads(subprocess.run([program, "report", capture, "--json"], stdout=subprocess.PIPE, check=True).stdout)
    return [finding for finding in report["findings"] if finding.get("at_stake_ns", 0) > 0]


def planted_line(name: str, from_traces: bool) -> int:
    """A trace knows only the line at which a function starts."""
    lines = STEP.read_text().splitlines()
    number = next(number for number, line in enumerate(lines, 1) if line.endswith(f"# slow: {name}"))
    while from_traces and not lines[number - 1].lstrip().startswith("def "):
        number -= 1
    return number


def judge(name: str, findings: list[Any], from_traces: bool) -> bool:
    if name == "none":
        is_right = not findings
    else:
        place = f"{STEP.name}:{planted_line(name, from_traces)} "
        is_right = bool(findings) and findings[0]["kind"] == KINDS[name] and place in findings[0]["source"]
    print(f"{name}: {'right' if is_right else 'WRONG'}")
    for finding in findings:
        print(f"  {finding['at_stake_ns'] / 1e6:8.1f} ms  {finding['kind']}  {Path(finding['source']).name}")
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the captures and traces")
    parser.add_argument("--program", default="build/bin/warpglass", help="the warpglass to measure")
    parser.add_argument("--traces", action="store_true", help="import torch.profiler's traces, in place of recording")
    parser.add_argument("--again", action="store_true", help="judge the captures that are there, with no GPU")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    ending = "_trace.wgcap" if arguments.traces else ".wgcap"
    captures = {name: arguments.folder / (name + ending) for name in ["none", *KINDS]}
    if not arguments.again:
        make_captures(arguments.program, captures, arguments.traces)
    verdicts = [judge(name, findings_of(arguments.program, path), arguments.traces) for name, path in captures.items()]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())

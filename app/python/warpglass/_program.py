"""Runs the native `warpglass` program that the package holds."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

NATIVE = Path(__file__).parent / "native"
PROGRAM = NATIVE / "bin/warpglass"

PathLike = str | os.PathLike[str]


class Error(Exception):
    """Warpglass refused its input (`status` 2), or the device or the system failed (3)."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


def flags(**options: object) -> list[str]:
    """`slower_than=5` becomes `--slower-than=5`. None and False are left out, and a list repeats its flag."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [f"{flag}={one}" for one in (value if isinstance(value, list) else [value])]
    return words


def version_of(path: Path) -> tuple[int, ...]:
    """Changes when a file is written, replaced or removed; for a folder, when one of its captures is."""
    if path.is_dir():
        return tuple(number for capture in sorted(path.glob("*.wgcap")) for number in version_of(capture))
    try:
        state = path.stat()
    except OSError:
        return ()
    return state.st_ino, state.st_size, state.st_mtime_ns


def run(command: str, *words: PathLike) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [PROGRAM, command, "--progress=none", *words], capture_output=True, encoding="utf-8", errors="replace"
    )


def run_json(command: str, *words: PathLike) -> dict[str, Any]:
    """A failed check is a result. Only a command that has no answer raises."""
    done = run(command, "--json", *words)
    if not done.stdout:
        raise Error(done.stderr.strip() or f"warpglass ended with status {done.returncode}", done.returncode)
    result: dict[str, Any] = json.loads(done.stdout)
    if result["schema"] == "warpglass.error":
        raise Error(result["error"]["message"], done.returncode)
    return result

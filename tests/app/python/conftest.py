"""These tests run against the installed package. tools/python_tests.sh installs it."""

import os
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def python(tmp_path: Path) -> Callable[..., subprocess.CompletedProcess[str]]:
    """Runs a script in a process of its own, since recorders stay in a process once they are loaded."""

    def run(script: str, *words: str, status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
        start = "import numpy as np, pytest, warpglass\nfrom kernels import *\n"
        (tmp_path / "script.py").write_text(start + textwrap.dedent(script))
        (tmp_path / "tmp").mkdir(exist_ok=True)
        done = subprocess.run(
            [sys.executable, *words, "script.py"],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(HERE), "TMPDIR": str(tmp_path / "tmp"), **variables},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run

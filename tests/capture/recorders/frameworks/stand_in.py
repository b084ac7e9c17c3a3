"""The stand-in recorder, for the programs that the tests record."""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

LIBRARY = os.path.join(os.environ["WARPGLASS_TEST_BUILD"], "tests", "libwarpglass_stand_in.so")

# As real launchers do, ctypes drops the GIL for each call.
recorder = ctypes.CDLL(LIBRARY)


def launch_in(*operators: str) -> None:
    """Makes each of these operators launch a kernel of its own name."""
    for name in operators:
        recorder.launch_in(name.encode())


def run(programs: dict[str, Any]) -> None:
    program: Callable[[], None] = programs[sys.argv[1]]
    program()

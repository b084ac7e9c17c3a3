"""Programs with no framework. Comments in square brackets mark the lines that the tests expect."""

import ctypes
import os
import sys
import threading
import time
import traceback
import types
from collections.abc import Iterator

from stand_in import recorder, run


def größe() -> None:
    # The kernel's name is Python's own account of the stack.
    recorder.launch(describe_stack())


def describe_stack() -> bytes:
    frames = reversed(traceback.extract_stack()[:-1])
    return " ".join(f"{os.path.basename(each.filename)}:{each.lineno}:{each.name}" for each in frames).encode()


def generator() -> Iterator[None]:
    größe()
    yield


class Launcher:
    def __init__(self) -> None:
        größe()


def stacks() -> None:
    recorder.start()
    # Often enough for the interpreter to specialise the calls.
    for _ in range(100):
        größe()
        list(generator())
        Launcher()
        sorted([1], key=lambda _: (größe(), 0)[1])  # type: ignore[func-returns-value]
    # Each of these code objects takes the address of the last.
    for number in range(20):
        exec(compile("größe()", f"made_{number}.py", "exec"))
    thread = threading.Thread(target=größe)
    thread.start()
    thread.join()


def daemon_threads() -> None:
    def launch_forever() -> None:
        while True:
            recorder.launch(b"kernel")

    recorder.start()
    for _ in range(3):
        threading.Thread(target=launch_forever, daemon=True).start()
    time.sleep(0.05)


def pause() -> None:
    recorder.start()
    for _ in range(3):
        recorder.launch(b"kernel")
        time.sleep(0.1)  # [pause]


def unknown_torch() -> None:
    torch = ctypes.CDLL(os.path.join(os.environ["WARPGLASS_TEST_BUILD"], "tests", "unknown_torch", "libtorch_cpu.so"))
    recorder.start()
    recorder.launch_in(b"aten::mm")
    torch.run_operator(b"aten::mm")  # [unknown]


class EarlyRange:
    """Stands for record_function. Entering it a second time launches a kernel of its name."""

    def __init__(self, name: bytes) -> None:
        self.name = name
        self.was_entered = False

    def __enter__(self) -> None:
        if self.was_entered:
            recorder.launch(self.name)
        self.was_entered = True

    def __exit__(self, *details: object) -> None:
        pass


def early_ranges() -> None:
    ctypes.CDLL(os.path.join(os.environ["WARPGLASS_TEST_BUILD"], "tests", "unknown_torch", "libtorch_cpu.so"))
    profiler = sys.modules["torch.autograd.profiler"] = types.ModuleType("profiler")
    vars(profiler)["record_function"] = EarlyRange
    closed = EarlyRange(b"closed")
    with closed:
        pass

    def set_up(name: bytes) -> None:
        with EarlyRange((lambda: name)()):
            recorder.start()
            recorder.launch(b"kernel")

    with EarlyRange(b"outer"), EarlyRange(b"middle"):
        set_up(b"inner")


run(globals())

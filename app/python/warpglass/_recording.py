"""Records blocks of the running process.

The recorders stay loaded from the first block on, and write their spools into one temporary folder. For each block, a
`warpglass record-block` reads them into a capture. The recorders learn of a block from an environment variable.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import shutil
import subprocess
import tempfile
import threading
import warnings
from pathlib import Path
from typing import Literal

from ._capture import Capture
from ._program import NATIVE, PROGRAM, Error, PathLike

Buffers = Literal["none", "stats", "all"]

_LEVELS = ("none", "stats", "all")
_REQUEST = "WARPGLASS_RECORD"
_OWNER = "WARPGLASS_RECORDED_PROCESS"
_CUDA_RECORDER = NATIVE / "lib/warpglass/libwarpglass_cuda.so"
_VULKAN_RECORDER = NATIVE / "lib/warpglass/libwarpglass_vulkan.so"


def _loaded(library: PathLike) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(os.fspath(library), mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def _is_cuda_running() -> bool:
    driver = _loaded("libcuda.so.1")
    return driver is not None and driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0


def _require_success(status: int, errors: bytes) -> None:
    if status != 0:
        message = errors.decode(errors="replace").strip().removeprefix("warpglass: ")
        raise Error(message or f"warpglass ended with status {status}", status)


class _Recorders:
    """Those of this process. `level` is the most that they can keep."""

    def __init__(self, level: Buffers) -> None:
        self.level = level
        self.process = os.getpid()
        self.block = threading.Lock()
        self.folder = tempfile.mkdtemp(prefix="warpglass-")
        atexit.register(self._remove_folder)
        self.command = [os.fspath(PROGRAM), "record-block", self.folder, str(self.process), level]
        done = subprocess.run(self.command, capture_output=True)
        _require_success(done.returncode, done.stderr)
        for variable in os.fsdecode(done.stdout).split("\0")[:-1]:
            name, _, value = variable.partition("=")
            os.environ[name] = value
        os.environ[_OWNER] = str(self.process)
        self.idle_request = os.environ[_REQUEST]
        # The driver loads a recorder only as it starts.
        if _is_cuda_running() and _CUDA_RECORDER.exists():
            ctypes.CDLL(os.fspath(_CUDA_RECORDER)).warpglass_attach()

    def _remove_folder(self) -> None:
        if os.getpid() == self.process:
            shutil.rmtree(self.folder, ignore_errors=True)

    def ask(self, request: str) -> None:
        """At a block's end, this returns once the device has finished its work."""
        os.environ[_REQUEST] = request
        for recorder in filter(None, map(_loaded, (_CUDA_RECORDER, _VULKAN_RECORDER))):
            recorder.warpglass_follow_request()


_recorders: _Recorders | None = None
_starting = threading.Lock()
os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release)


def _prepared(buffers: Buffers, least_level: Buffers) -> _Recorders:
    global _recorders
    if buffers not in _LEVELS:
        raise Error(f"buffers is {buffers!r}, and must be 'none', 'stats' or 'all'")
    with _starting:
        if _recorders is None or _recorders.process != os.getpid():
            if _recorders is None and _is_recorded_from_outside():
                raise Error("this process already runs under `warpglass record`; use its --range to record a part")
            _recorders = _Recorders(max(buffers, least_level, key=_LEVELS.index))
    if _LEVELS.index(buffers) > _LEVELS.index(_recorders.level):
        raise Error(
            f"this process's recorders were started for buffers={_recorders.level!r}; "
            f"call warpglass.prepare(buffers={buffers!r}) before the first block"
        )
    return _recorders


def _is_recorded_from_outside() -> bool:
    # A parent that records its own blocks hands its variables down too, but they apply to that process alone.
    return _REQUEST in os.environ and _OWNER not in os.environ


def prepare(buffers: Buffers = "stats") -> None:
    """Makes this process recordable, and says the most that a later block will keep.

    The first `record` does this by itself. Call it earlier to include a Vulkan instance, or the inside of a CUDA graph,
    that is made before that block.
    """
    _prepared(buffers, "none")


class Recording:
    """A block that is being recorded. After it, `capture` is the result."""

    capture: Capture

    def __init__(self, path: PathLike, buffers: Buffers, force: bool, budget: str | int) -> None:
        self._buffers = buffers
        self._words = [os.fspath(Path(path).absolute()), buffers, "force" if force else "", str(budget)]

    def __enter__(self) -> Recording:
        self._recorders = _prepared(self._buffers, "stats")
        if not self._recorders.block.acquire(blocking=False):
            raise Error("another block is being recorded, and blocks cannot overlap")
        try:
            self._start()
        except BaseException:
            self._recorders.block.release()
            raise
        return self

    def _start(self) -> None:
        # In a session of its own, Ctrl-C ends the block and not the writing of its capture.
        self._reader = subprocess.Popen(
            [*self._recorders.command, *self._words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._reader.stdout is not None
        try:
            request = self._reader.stdout.readline().decode().strip()
            if request:
                self._recorders.ask(request)
        except BaseException:
            # After Ctrl-C here, no `__exit__` would end the reader.
            self._stop()
            raise
        if not request:
            _, errors = self._stop()
            _require_success(self._reader.returncode, errors)

    def __exit__(self, *failure: object) -> None:
        if os.getpid() != self._recorders.process:
            return
        try:
            path, errors = self._stop()
        finally:
            self._recorders.block.release()
        _require_success(self._reader.returncode, errors)
        self.capture = Capture(os.fsdecode(path))
        if not self.capture.rows("SELECT 1 FROM passes LIMIT 1"):
            warnings.warn("; ".join(text for (text,) in self.capture.rows("SELECT text FROM notices")), stacklevel=2)
        self.capture.close()

    def _stop(self) -> tuple[bytes, bytes]:
        """Returns the reader's output and its errors."""
        try:
            self._recorders.ask(self._recorders.idle_request)
        finally:
            answer = self._reader.communicate(b"\n")
        return answer


def record(path: PathLike, buffers: Buffers = "none", *, force: bool = False, budget: str | int = "2GiB") -> Recording:
    """Records the GPU work of a `with` block into a capture. The block's end waits for the device.

    `buffers`, `force` and `budget` are as the flags of `warpglass record`.
    """
    return Recording(path, buffers, force, budget)

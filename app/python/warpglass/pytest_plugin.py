"""The fixture `gpu_check`, which fails a test whose GPU work has a NaN, a race or a slowdown."""

from __future__ import annotations

import shutil
from collections.abc import Generator
from dataclasses import dataclass, fields
from pathlib import Path

import pytest

from ._capture import Capture
from ._program import Error, PathLike
from ._recording import Buffers, prepare, record


@dataclass(frozen=True)
class GpuCheck:
    """What is asked of one test. `@pytest.mark.gpu_check(...)` sets all but the path."""

    path: Path
    kernels: bool = False
    fail_on_warning: bool = False
    baseline: PathLike | None = None
    slower_than: float = 5

    @property
    def buffers(self) -> Buffers:
        # Taking values changes the times.
        if self.baseline is not None:
            return "none"
        return "all" if self.kernels else "stats"


def _asked_of(item: pytest.Item, path: Path) -> GpuCheck:
    marker = item.get_closest_marker("gpu_check")
    keywords = [field.name for field in fields(GpuCheck) if field.name != "path"]
    if marker and (marker.args or not set(marker.kwargs) <= set(keywords)):
        raise pytest.UsageError(f"{item.nodeid}: gpu_check takes only the keywords {', '.join(keywords)}")
    asked = GpuCheck(path, **(marker.kwargs if marker else {}))
    if asked.baseline is not None and asked.kernels:
        raise pytest.UsageError(f"{item.nodeid}: a test that is timed against a baseline cannot check kernels too")
    return asked


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--gpu-baselines", action="store_true", help="save gpu_check's baselines in place of judging them")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu_check(kernels, fail_on_warning, baseline, slower_than): see the fixture")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, pytest.Function) and item.get_closest_marker("gpu_check"):
            # A new list, since the cases of one parametrised test share theirs.
            item.fixturenames = list(dict.fromkeys([*item.fixturenames, "gpu_check"]))


def pytest_collection_finish(session: pytest.Session) -> None:
    # Before any fixture opens a device.
    checked = [item for item in session.items if "gpu_check" in getattr(item, "fixturenames", ())]
    levels = {_asked_of(item, Path()).buffers for item in checked}
    if levels:
        prepare("all" if "all" in levels else "stats" if "stats" in levels else "none")


@pytest.fixture
def gpu_check(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> GpuCheck:
    """Records the test's body, and fails the test on a NaN or an overflow. Its marker asks for more."""
    if "gpu_check" not in request.node.fixturenames:
        pytest.fail("gpu_check must be an argument or a marker: getfixturevalue comes too late", pytrace=False)
    return _asked_of(request.node, tmp_path_factory.mktemp("warpglass") / "test.wgcap")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    asked = getattr(item, "funcargs", {}).get("gpu_check")
    if not isinstance(asked, GpuCheck):
        return (yield)
    with record(asked.path, asked.buffers, force=True) as recording:
        yield
    try:
        _judge(item, recording.capture, asked)
    except Error as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _judge(item: pytest.Item, capture: Capture, asked: GpuCheck) -> None:
    if not capture.rows("SELECT 1 FROM passes LIMIT 1"):
        pytest.fail("the test ran no kernel that could be recorded", pytrace=False)
    if asked.baseline is not None:
        _judge_time(item, capture, item.path.parent / asked.baseline, asked.slower_than)
    elif not (check := capture.check(kernels=asked.kernels, fail_on=asked.fail_on_warning and "warning")):
        pytest.fail(f"{check}\n\nSee: warpglass view {asked.path}", pytrace=False)


def _judge_time(item: pytest.Item, capture: Capture, baseline: Path, slower_than: float) -> None:
    if item.config.getoption("gpu_baselines"):
        baseline.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(capture, baseline)
    elif not baseline.exists():
        pytest.fail(f"there is no baseline {baseline}; pytest --gpu-baselines saves it", pytrace=False)
    elif not (diff := Capture(baseline).diff(capture, slower_than=slower_than)):
        pytest.fail(f"{diff}\n\nSee: warpglass diff {baseline} {capture.path}", pytrace=False)

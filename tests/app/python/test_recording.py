import subprocess
from collections.abc import Callable
from pathlib import Path

import warpglass

Python = Callable[..., subprocess.CompletedProcess[str]]


def test_each_block_holds_its_own_passes_and_values(python: Python, tmp_path: Path) -> None:
    python("""
        warpglass.prepare("all")
        gpu = Gpu()
        gpu.run(DIVIDE, WITH_A_ZERO)
        with warpglass.record("times.wgcap") as times:
            gpu.run(DIVIDE, POWERS, times=3, waits=False)
        gpu.run(DIVIDE, POWERS, times=7)
        with warpglass.record("stats.wgcap", buffers="stats") as stats:
            gpu.run(DIVIDE, WITH_A_ZERO)
        for name in ("first", "second"):
            with warpglass.record(name + ".wgcap", buffers="all") as kept:
                gpu.run(DIVIDE, POWERS, times=2)
            assert kept.capture.check()
            np.testing.assert_array_equal(kept.capture.tensor(pass_id=2, slot=1), 1 / POWERS)

        assert list(times.capture.passes.id) == [1, 2, 3] and times.capture.passes.duration_ns.min() > 0
        assert times.capture.snapshots.empty and times.capture.losses.empty and times.capture.info["complete"] == "1"
        assert [(fault["pass"], fault["index"]) for fault in stats.capture.check().faults] == [(1, [5])]
    """)
    assert list((tmp_path / "tmp").iterdir()) == []


def test_a_device_may_be_opened_inside_the_block_and_an_exception_keeps_the_capture(python: Python) -> None:
    python("""
        with pytest.raises(KeyError), warpglass.record("a.wgcap", buffers="stats") as recording:
            Gpu().run(DIVIDE, WITH_A_ZERO)
            raise KeyError
        assert recording.capture.check().faults[0]["kind"] == "nan"
    """)


def test_a_killed_process_leaves_an_incomplete_capture(python: Python, tmp_path: Path) -> None:
    script = """
        import os
        with warpglass.record("a.wgcap"):
            Gpu().run(DIVIDE, POWERS, times=2)
            os.kill(os.getpid(), 9)
    """
    python(script, status=-9)
    capture = warpglass.Capture(tmp_path / "a.wgcap")
    assert len(capture.passes) == 2 and capture.info["complete"] == "0"
    assert list((tmp_path / "tmp").iterdir()) == []


def test_what_cannot_be_recorded_says_why(python: Python) -> None:
    python("""
        gpu = Gpu()
        with pytest.warns(match="warpglass.prepare"), warpglass.record("a.wgcap", buffers="stats") as late:
            gpu.run(DIVIDE, WITH_A_ZERO)
            with pytest.raises(warpglass.Error, match="overlap"), warpglass.record("b.wgcap"):
                pass
        with pytest.raises(warpglass.Error):
            late.capture.check()
        with pytest.raises(warpglass.Error, match="exists"), warpglass.record("a.wgcap"):
            pass
        with pytest.raises(warpglass.Error, match="prepare"), warpglass.record("b.wgcap", buffers="all"):
            pass
    """)


def test_of_two_threads_that_start_a_block_one_is_refused(python: Python) -> None:
    python("""
        from concurrent.futures import ThreadPoolExecutor
        from threading import Barrier

        both = Barrier(2, timeout=30)
        def attempt(path):
            both.wait()
            try:
                with warpglass.record(path):
                    both.wait()
                return "recorded"
            except warpglass.Error:
                both.wait()
                return "refused"
        assert sorted(ThreadPoolExecutor(2).map(attempt, ["a.wgcap", "b.wgcap"])) == ["recorded", "refused"]
    """)


def test_an_interruption_as_a_block_starts_lets_go_of_its_file(python: Python) -> None:
    python("""
        from unittest.mock import patch

        interrupted = warpglass.record("a.wgcap")
        with patch("warpglass._recording._Recorders.ask", side_effect=[KeyboardInterrupt, None]):
            with pytest.raises(KeyboardInterrupt), interrupted:
                pass
        with warpglass.record("a.wgcap", force=True) as recording:
            Gpu().run(DIVIDE, POWERS)
        assert len(recording.capture.passes) == 1
    """)


def test_the_fixture_passes_no_test_that_it_did_not_check(python: Python, tmp_path: Path) -> None:
    script = """
        def test_late(request): request.getfixturevalue("gpu_check")

        @pytest.mark.gpu_check(baseline="empty.wgcap")
        def test_idle(): pass

        @pytest.mark.parametrize("case", ["plain", pytest.param("marked", marks=pytest.mark.gpu_check)])
        def test_cases(case): pass
    """
    output = python(script, "-m", "pytest", "--gpu-baselines", status=1).stdout
    assert "3 failed, 1 passed" in output and "FAILED script.py::test_cases[marked]" in output
    assert not (tmp_path / "empty.wgcap").exists()
    for words in ("True", "kernel=True"):
        refused = python(f"@pytest.mark.gpu_check({words})\ndef test_a(): pass", "-m", "pytest", status=4)
        assert "only the keywords kernels" in refused.stderr


def test_the_fixture_fails_a_nan_and_a_race(python: Python) -> None:
    script = """
        @pytest.fixture(scope="module")
        def gpu(): return Gpu()

        def test_sound(gpu, gpu_check): gpu.run(DIVIDE, POWERS)
        def test_unchecked(gpu): gpu.run(DIVIDE, WITH_A_ZERO)
        def test_nan(gpu, gpu_check): gpu.run(DIVIDE, WITH_A_ZERO)

        @pytest.mark.gpu_check(kernels=True)
        def test_race(gpu): gpu.run(RACE, POWERS)
        @pytest.mark.gpu_check(kernels=True)
        def test_no_race(gpu): gpu.run(DIVIDE, POWERS)
    """
    output = python(script, "-m", "pytest", status=1).stdout
    assert "2 failed, 3 passed" in output and "FAILED script.py::test_nan" in output
    assert "FAILED script.py::test_race" in output and "(race)" in output


def test_the_fixture_fails_a_slowdown(python: Python) -> None:
    script = """
        import os

        @pytest.mark.gpu_check(baseline="baselines/divide.wgcap", slower_than=400)
        def test_speed(gpu): gpu.run(DIVIDE, np.tile(POWERS, int(os.environ["SIZE"])), times=40)

        @pytest.fixture
        def gpu():
            warm = Gpu()
            warm.run(DIVIDE, POWERS)
            return warm
    """
    assert "there is no baseline" in python(script, "-m", "pytest", status=1, SIZE="1").stdout
    python(script, "-m", "pytest", "--gpu-baselines", SIZE="1")
    # Thirty thousand times the work.
    assert "slower" in python(script, "-m", "pytest", status=1, SIZE="30000").stdout

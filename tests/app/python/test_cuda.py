"""Blocks of CUDA processes: on the stand-in driver, and under PyTorch where there is a GPU."""

import importlib.util
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

Python = Callable[..., subprocess.CompletedProcess[str]]

BUILD = Path(os.environ.get("WARPGLASS_TEST_BUILD", Path(__file__).parents[3] / "build"))
STAND_INS = BUILD / "tests/fake_cuda"


@pytest.mark.skipif(not STAND_INS.exists(), reason="the stand-in driver was not built")
@pytest.mark.parametrize("start", ["early", "late"])
def test_blocks_on_the_stand_in_driver(python: Python, start: str) -> None:
    script = """
        import os
        from ctypes import CDLL, addressof, byref, c_float, c_size_t, c_void_p

        if os.environ["START"] == "early":
            warpglass.prepare("all")
        cuda, context, module, kernel, data = CDLL("libcuda.so.1"), *(c_void_p() for _ in range(4))
        CDLL(os.environ["HOST_KERNELS"], os.RTLD_GLOBAL)
        cuda.cuInit(0)
        cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
        cuda.cuCtxSetCurrent(context)
        cuda.cuMemAlloc_v2(byref(data), c_size_t(256))
        cuda.cuMemcpyHtoD_v2(data, POWERS.astype(np.float32).tobytes(), c_size_t(256))
        cuda.cuModuleLoadData(byref(module), open(os.environ["KERNELS"], "rb").read())
        cuda.cuModuleGetFunction(byref(kernel), module, os.environb[b"SYMBOL"])

        def bump(by):
            addend = c_float(by)
            arguments = (c_void_p * 2)(addressof(data), addressof(addend))
            assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, None, arguments, None) == 0

        bump(1)
        for total in (3, 5):
            with warpglass.record(f"{total}.wgcap", buffers="all") as recording:
                bump(1)
                bump(1)
            check = recording.capture.check()
            # With no framework, only a kernel's code says that it writes nothing but its arguments.
            assert check if os.environ["START"] == "early" else "machine code was not found" in check.text
            np.testing.assert_array_equal(recording.capture.tensor(pass_id=1, slot=0, before=True), POWERS + total - 2)
            np.testing.assert_array_equal(recording.capture.tensor(pass_id=2, slot=0), POWERS + total)
        with warpglass.record("times.wgcap") as recording:
            bump(1)
        assert list(recording.capture.passes.id) == [1] and recording.capture.snapshots.empty
        bump(1)
        with warpglass.record("nan.wgcap", buffers="stats") as recording:
            bump(1)
            bump(np.nan)
        assert [fault["pass"] for fault in recording.capture.check().faults] == [2]
    """
    python(
        script,
        START=start,
        SYMBOL="_Z4bumpPff",
        KERNELS=str(BUILD / "tests/capture/recorders/cuda_programs/first.fatbin"),
        CUDA_HOME=str(STAND_INS),
        LD_LIBRARY_PATH=str(STAND_INS / "lib"),
        HOST_KERNELS=str(STAND_INS / "libhost_kernels.so"),
    )


@pytest.mark.skipif(
    not Path("/dev/nvidiactl").exists() or not importlib.util.find_spec("torch"), reason="needs PyTorch and a GPU"
)
@pytest.mark.parametrize("allocator", ["expandable_segments:False", "expandable_segments:True"])
@pytest.mark.parametrize("start", ["early", "late"])
def test_blocks_of_pytorch(python: Python, start: str, allocator: str) -> None:
    script = """
        import inspect, os, torch

        if os.environ["START"] == "early":
            warpglass.prepare("all")
        model = torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.ReLU()).cuda()
        batch = torch.randn(64, 4096, device="cuda")
        (model(batch) - 1).sqrt().sum().backward()

        with warpglass.record("kept.wgcap", buffers="all") as kept:
            result = model(batch)
        last = int(kept.capture.passes.id.max())
        written = kept.capture.rows("SELECT slot FROM snapshots WHERE pass_id = ? AND moment = 'after'", [last])
        # A kernel that was loaded before the recorder has no code, so any of its tensors may be written.
        assert len(written) == (1 if os.environ["START"] == "early" else 2)
        expected = result.detach().cpu().numpy()
        assert sum(np.array_equal(kept.capture.tensor(pass_id=last, slot=slot), expected) for slot, in written) == 1
        assert (check := kept.capture.check()), check

        with warpglass.record("times.wgcap") as times:
            model(batch).sum().backward()
        assert times.capture.passes.duration_ns.min() > 0 and "aten::addmm" in set(times.capture.scopes.name)

        with warpglass.record("nan.wgcap", buffers="stats") as faulty:
            _, line = (model(batch) - 1).sqrt().sum().item(), inspect.currentframe().f_lineno
        check = faulty.capture.check()
        assert "sqrt" in check.faults[0]["scope"] and check.faults[0]["source"].endswith(f"script.py:{line}"), check
    """
    python(script, START=start, PYTORCH_CUDA_ALLOC_CONF=allocator)

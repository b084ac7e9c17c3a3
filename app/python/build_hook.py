"""Puts the headless program, its libraries and the recorders into the wheel.

WARPGLASS_BUNDLE names a folder that `./dev bundle` has made. Without it, they are built from the sources.
"""

import os
import platform
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

WITHOUT_ROOT = """
Warpglass cannot be built here, for the reason above. A wheel needs no compiler, no libraries and no root.
Make one with `./dev wheel` on a Debian 12 machine or in a container, copy it here, and run:
  pip install warpglass-*.whl"""
WITHOUT_CUDA = "To record only Vulkan programs, with no CUDA toolkit, set WARPGLASS_REQUIRE_CUDA=0."


def build_bundle(root: Path) -> Path:
    build = root / "build-wheel"
    # pip hides what a build prints, so the lack of a CUDA recorder would otherwise show only at the first recording.
    requires_cuda = os.environ.get("WARPGLASS_REQUIRE_CUDA", str(int(Path("/dev/nvidiactl").exists())))
    options = ["-DWARPGLASS_GUI=OFF", "-DWARPGLASS_TESTS=OFF", f"-DWARPGLASS_REQUIRE_CUDA={requires_cuda}"]
    if subprocess.run(["cmake", "-S", root, "-B", build, "-G", "Ninja", *options]).returncode != 0:
        raise SystemExit(WITHOUT_ROOT if requires_cuda == "0" else f"{WITHOUT_ROOT}\n{WITHOUT_CUDA}")
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    subprocess.run(["cmake", "--build", build, "--parallel", jobs, "--target", "warpglass", "samples"], check=True)
    subprocess.run(["tools/bundle.sh", build, build / "bundle"], cwd=root, check=True)
    return build / "bundle/warpglass"


class BundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        bundle = os.environ.get("WARPGLASS_BUNDLE") or build_bundle(Path(self.root))
        # It runs wherever glibc is as new as here, under any Python.
        glibc = platform.libc_ver()[1].replace(".", "_")
        build_data["tag"] = f"py3-none-manylinux_{glibc}_{platform.machine()}"
        build_data["pure_python"] = False
        build_data["force_include"][str(bundle)] = "warpglass/native"

"""Puts the headless program, its libraries and the recorders into the wheel.

WARPGLASS_BUNDLE names a folder that `./dev bundle` has made. Without it, they are built from the sources.
"""

import os
import platform
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def build_bundle(root: Path) -> Path:
    build = root / "build-wheel"
    options = ["-G", "Ninja", "-DWARPGLASS_GUI=OFF", "-DWARPGLASS_TESTS=OFF"]
    if subprocess.run(["cmake", "-S", root, "-B", build, *options]).returncode != 0:
        raise SystemExit("Warpglass could not be configured. docs/python.md lists what a build from the sources needs.")
    subprocess.run(["cmake", "--build", build, "--target", "warpglass", "samples"], check=True)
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

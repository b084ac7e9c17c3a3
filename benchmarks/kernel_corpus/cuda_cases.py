"""Launches kernels of tests/fixtures/kernel_faults.cu or kernel_features.cu, built by `nvcc -lineinfo --ptx`."""

import argparse
import re
from pathlib import Path

import cupy
import numpy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptx", type=Path)
    parser.add_argument("kernels", nargs="*", help="by default, all")
    arguments = parser.parse_args()
    cupy.cuda.set_allocator(None)
    module = cupy.RawModule(path=str(arguments.ptx))
    kept = []  # An output that is freed could be the next input.
    for name in arguments.kernels or re.findall(r"\.entry (\w+)", arguments.ptx.read_text()):
        x = cupy.asarray(numpy.arange(256, dtype=numpy.float32))
        y = cupy.asarray(numpy.zeros(256, dtype=numpy.float32))
        module.get_function(name)((4,), (64,), (x, y))
        print(name, y.get()[:4], flush=True)
        kept.append((x, y))


if __name__ == "__main__":
    main()

"""Runs the given build of vkfft_program.cpp against NumPy's transform. Saves its tensors in an .npz."""

import subprocess
import sys
import tempfile

import numpy as np

SIDE = 64


def main(program: str, output: str) -> None:
    signal = np.random.default_rng(1).standard_normal((SIDE, 2 * SIDE), np.float32).view(np.complex64)
    with tempfile.TemporaryDirectory() as folder:
        signal.tofile(f"{folder}/signal")
        subprocess.run([program, str(SIDE), f"{folder}/signal", f"{folder}/spectrum"], check=True)
        spectrum = np.fromfile(f"{folder}/spectrum", np.complex64).reshape(SIDE, SIDE)
    np.testing.assert_allclose(spectrum, np.fft.fft2(signal), atol=1e-2)
    np.savez(output, before_signal=signal, after_spectrum=spectrum)


if __name__ == "__main__":
    main(*sys.argv[1:])

#!/usr/bin/env bash
# Usage: tools/real_programs.sh [NAME...]
# Installs FFmpeg, VkFFT, ncnn and wgpu-py, and checks their recordings. Further names go to real_programs.py.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source tools/common.sh

install_packages ffmpeg libvkfft-dev python3-venv
./dev build warpglass vkfft_program
venv=build/real_programs
[[ -x $venv/bin/python ]] || python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet numpy wgpu==0.33.0
# Its dependencies, OpenCV among them, serve only its model zoo.
"$venv/bin/python" -m pip install --quiet --no-deps ncnn==1.0.20261020
"$venv/bin/python" tools/real_programs.py --validate ffmpeg vkfft=build/tests/vkfft_program ncnn ncnn=packed wgpu "$@"

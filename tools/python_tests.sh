#!/usr/bin/env bash
# Installs the wheel into a fresh virtual environment outside the checkout, and runs its tests and the sample notebook.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source tools/common.sh

./dev wheel
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet --no-compile bundle/warpglass-*.whl pytest wgpu==0.33.0 nbclient ipykernel
"$scratch/venv/bin/pytest" --quiet -p no:cacheprovider tests/app/python
cp docs/first-nan.ipynb "$scratch"
PATH=$scratch/venv/bin:$PATH jupyter execute "$scratch/first-nan.ipynb"

#!/usr/bin/env bash
# Usage: tools/framework_tests.sh [PYTORCH_VERSION...]
# Installs those versions of PyTorch for the CPU from conda-forge, and runs the tests of scopes and stacks under each.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source tools/common.sh

command -v micromamba >/dev/null || fail "this needs micromamba"
(($# > 0)) || set -- 2.10 2.14
./dev build frameworks_tests
for version in "$@"; do
  prefix=$PWD/build/pytorch/$version
  [[ -x $prefix/bin/python ]] || micromamba create -y -q -p "$prefix" -c conda-forge "pytorch-cpu=$version" numpy
done
printf '%s\n' "$@" | WARPGLASS_TEST_BUILD=$PWD/build xargs -P "$(nproc)" -I{} \
  env build/pytorch/{}/bin/python tests/capture/recorders/frameworks/scopes_test.py Python PyTorch

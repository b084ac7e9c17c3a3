#!/usr/bin/env bash
# Usage: tools/conformance.sh PROGRAM CASES [FLAG...]
# Runs a folder or a .tar.gz of ONNX test cases under the validation layer: fused and unfused, on the CPU and on every
# device. --no-fuse and --device narrow that.
set -euo pipefail
source tools/common.sh
program=$1 cases=$2
flags=("${@:3}")

if [[ ! -d $cases ]]; then
  unpacked=$(mktemp -d)
  trap 'rm -rf "$unpacked"' EXIT
  tar -xf "$cases" -C "$unpacked" --no-same-owner || usage_error "$cases is neither a folder nor a .tar.gz"
  cases=$unpacked
  # An archive usually wraps its cases in one folder.
  top=("$unpacked"/*)
  if [[ ${#top[@]} == 1 && -d ${top[0]} && ! -f ${top[0]}/model.onnx ]]; then cases=${top[0]}; fi
fi

if [[ " ${flags[*]}" != *" --device"* ]]; then
  flags+=(--device cpu)
  listing=$("$program" devices)
  # Passing on the CPU alone would hide a broken driver.
  devices=$(grep -owE '(vulkan|cuda):[0-9]+' <<<"$listing" | sort -u) ||
    fail "no GPU device was found; pass --device cpu to test the reference alone"
  for device in $devices; do flags+=(--device "$device"); done
fi

export WARPGLASS_VALIDATE=1
status=0
if [[ " ${flags[*]} " != *" --no-fuse "* ]]; then
  say fused
  "$program" conformance "$cases" "${flags[@]}" || status=$?
  # Anything but a failed case (bad usage, Ctrl-C, a lost device) ends the run.
  ((status <= 1)) || exit "$status"
  flags+=(--no-fuse)
fi
say unfused
"$program" conformance "$cases" "${flags[@]}" || status=$?
exit "$status"

#!/usr/bin/env bash
# Usage: tools/fuzz.sh BUILD_DIR SECONDS [READER...]
# Fuzzes each reader from its seeds and from the corpus of earlier runs, in BUILD_DIR/fuzz. Fails if it finds anything.
set -euo pipefail
source tools/common.sh
build=$1 seconds=$2
shift 2
(($#)) || set -- onnx npy capture spirv ptx trace

failed=()
for reader in "$@"; do
  folder=$build/fuzz/$reader
  mkdir -p "$folder/corpus"
  limits=(-timeout=20 -rss_limit_mb=2048)
  # A sound model may ask for tables of 2^26 elements, which take over a minute under ASan.
  if [[ $reader == onnx ]]; then limits=(-timeout=240 -rss_limit_mb=6144); fi
  # The readers take files, which are quickest in memory.
  TMPDIR=/dev/shm WARPGLASS_FUZZ=$reader WARPGLASS_FUZZ_SEEDS=$folder/corpus UBSAN_OPTIONS=print_stacktrace=1 \
    "$build/bin/fuzzer" "$folder/corpus" -dict=tests/fuzz/words.dict -max_total_time="$seconds" -max_len=8192 \
    "${limits[@]}" -artifact_prefix="$folder/" 2>"$folder/log" || failed+=("$reader")
  say "$reader: $(grep -a '^#[0-9]' "$folder/log" | tail -n 1)"
done
((${#failed[@]} == 0)) || fail "see $build/fuzz/READER/log, and the case beside it, for: ${failed[*]}"

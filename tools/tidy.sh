#!/usr/bin/env bash
# Usage: tools/tidy.sh FILE.cpp
# Runs clang-tidy on one file, unless it has passed with the same settings, flags, text and project headers.
set -euo pipefail
source=$1

# The includes are read from the text, since the build's own record of them is stale until the next build.
inputs=("$source")
declare -A seen
for ((i = 0; i < ${#inputs[@]}; i++)); do
  while IFS= read -r name; do
    for header in "$(dirname "${inputs[i]}")/$name" "$name"; do
      [[ -f $header ]] || continue
      header=$(realpath --relative-to=. "$header")
      [[ ${seen[$header]:-} ]] || inputs+=("$header")
      seen[$header]=1
    done
  done < <(sed -n 's/^ *# *include "\([^"]*\)".*/\1/p' "${inputs[i]}")
done

key=$({
  clang-tidy --version
  grep -F "/$source" build/compile_commands.json || true
  sha256sum .clang-tidy "${inputs[@]}"
} | sha256sum)
stamp=build/lint/$source.passed
[[ -f $stamp && $(<"$stamp") == "$key" ]] && exit 0

# The output is held back so that parallel runs do not interleave.
if ! output=$(clang-tidy -p build --quiet "$source" 2>&1); then
  printf '%s\n' "$output" >&2
  exit 1
fi
mkdir -p "$(dirname "$stamp")"
echo "$key" >"$stamp"
echo "  $source"

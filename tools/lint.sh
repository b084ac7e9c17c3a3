#!/usr/bin/env bash
# Usage: tools/lint.sh [FILE|FOLDER...]
# Runs every linter on the given files, or on the whole tree, and fails at the end if any of them did.
set -euo pipefail
source tools/common.sh

cpp=() headers=() shell=() python=()
# find, not git: an unpacked archive has no git, and git refuses another user's checkout.
while IFS= read -rd '' file; do
  file=${file#./}
  case $file in
    *.cpp) cpp+=("$file") ;;
    *.h | *.cu) headers+=("$file") ;;
    *.sh | dev | .ci/run) shell+=("$file") ;;
    *.py) python+=("$file") ;;
  esac
done < <(find "${@:-.}" -type d \( -path './build*' -o -path ./bundle -o -path ./shared -o -name '.?*' ! -name .ci \) \
  -prune -o -type f -print0 | sort -z)

failed=()
run() {
  say "$1"
  "${@:2}" || failed+=("$1")
}

if ((${#cpp[@]} + ${#headers[@]})); then run clang-format clang-format --dry-run --Werror "${cpp[@]}" "${headers[@]}"; fi
if ((${#shell[@]})); then run shellcheck shellcheck --external-sources "${shell[@]}"; fi
if ((${#python[@]})); then
  venv=build/lint/venv
  if [[ ! -x $venv/bin/mypy ]]; then
    install_packages python3-venv
    python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet ruff==0.6.9 mypy==1.11.2
  fi
  run "ruff format" "$venv/bin/ruff" format --no-cache --check --line-length 120 "${python[@]}"
  run "ruff check" "$venv/bin/ruff" check --no-cache --line-length 120 --select B,E,F,I,UP "${python[@]}"
  run mypy "$venv/bin/mypy" --cache-dir build/lint/mypy --disallow-untyped-defs --ignore-missing-imports "${python[@]}"
fi
if ((${#cpp[@]})); then
  configure
  run clang-tidy python3 tools/tidy.py "${cpp[@]}"
fi

((${#failed[@]} == 0)) || fail "lint failed: ${failed[*]}"
say "lint passed"

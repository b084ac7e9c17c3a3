#!/usr/bin/env bash
# Usage: tools/check_install.sh PREFIX
# Checks the Warpglass that is installed there, from another folder: run, record, the window and the desktop's files.
set -euo pipefail
source tools/common.sh
prefix=$(realpath -e -- "$1")
install_packages xvfb xauth xdotool desktop-file-utils
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PATH=$prefix/bin:$PATH XDG_CONFIG_HOME=$work

sample=$prefix/share/warpglass/samples/cnn.onnx
warpglass run "$sample" --device vulkan --check -o run.wgcap --quiet
warpglass record -o record.wgcap --quiet -- warpglass run "$sample" --device vulkan --runs 1 -o inner.wgcap --quiet
warpglass export record.wgcap --to csv -o - | grep -c ,recorded, >/dev/null || fail "record saw no pass"

# shellcheck disable=SC2016
xvfb-run -a sh -c 'warpglass view run.wgcap & timeout 60 xdotool search --sync --name run.wgcap; s=$?; kill $!; exit $s' \
  >/dev/null || fail "the window did not open the capture"

desktop-file-validate "$prefix/share/applications/warpglass.desktop"
for file in mime/packages/warpglass.xml icons/hicolor/scalable/apps/warpglass.svg zsh/vendor-completions/_warpglass; do
  [[ -s $prefix/share/$file ]] || fail "share/$file is missing"
done
zgrep -q 'record' "$prefix/share/man/man1/warpglass.1.gz" || fail "the manual page lacks the commands"
completed=$(bash -c 'source "$0"; COMP_WORDS=(warpglass export --t); COMP_CWORD=2; _warpglass; echo "${COMPREPLY[@]}"' \
  "$prefix/share/bash-completion/completions/warpglass")
[[ $completed == --to ]] || fail "bash completes 'export --t' as '$completed'"
say "the installation in $prefix works"

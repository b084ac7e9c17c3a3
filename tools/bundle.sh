#!/usr/bin/env bash
# Usage: tools/bundle.sh BUILD_DIR OUTPUT_DIR [LIMIT_BYTES]
# Packs the headless program, its libraries and the samples into a folder that runs from anywhere, and a .tar.gz of it.
set -euo pipefail
source tools/common.sh
build=$1 output=$2 limit_bytes=${3:-}
root=$output/warpglass

# glibc must match the host's dynamic loader, and the host's GPU driver may need a newer C++ runtime than ours.
from_host='^(ld-linux.*|lib(c|m|mvec|dl|pthread|rt|resolv|util|anl|stdc\+\+|gcc_s))\.so'

# Usage: pack FILE PATH_IN_BUNDLE [RUN_PATH]
pack() {
  install -D --strip "$1" "$root/$2"
  if (($# > 2)); then patchelf --set-rpath "$3" "$root/$2"; fi
}

rm -rf "$root" "$root.tar.gz"
pack "$build/bin/warpglass" bin/warpglass "\$ORIGIN/../lib"

libraries=$(ldd "$build/bin/warpglass")
while read -r name arrow path; do
  [[ $arrow == "=>" && ! ${name##*/} =~ $from_host ]] || continue
  [[ $path != "not found" ]] || fail "the program needs $name, which is not installed"
  pack "${path% (*}" "lib/$name" "\$ORIGIN"
done <<<"$libraries"

# Off the run path, so that the host's own Vulkan loader wins. The program falls back on this one.
pack "$(pkg-config --variable=libdir vulkan)/libvulkan.so.1" lib/vulkan/libvulkan.so.1

# The recorders are loaded into other programs, so they need nothing from the bundle.
for recorder in "$build"/lib/warpglass/*.so; do pack "$recorder" "lib/warpglass/${recorder##*/}"; done
cp "$build"/lib/warpglass/*.json "$root/lib/warpglass/"

mkdir -p "$root/share/warpglass"
cp -r "$build/share/warpglass/samples" "$root/share/warpglass/"
cp LICENSE "$root/"

"$root/bin/warpglass" --help >/dev/null || fail "the bundled program does not start"
size_bytes=$(du -sb "$root" | cut -f1)
[[ -z $limit_bytes ]] || ((size_bytes <= limit_bytes)) ||
  fail "the bundle is $size_bytes bytes, over its limit of $limit_bytes"
tar -czf "$root.tar.gz" -C "$output" --owner=0 --group=0 warpglass
say "wrote $root ($(numfmt --to=si "$size_bytes")B) and $root.tar.gz ($(stat -c %s "$root.tar.gz" | numfmt --to=si)B)"

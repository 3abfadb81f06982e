#!/usr/bin/env bash
# Usage: pack.sh OUT COMMAND [FILE FOLDER]... -- STATIC_LIBRARY...
# The shared libraries that the command loads from the toolchain's prefix go into the archive too.
set -euo pipefail

out="$1" command="$2"
shift 2
stage="$(mktemp -d)"
trap 'rm -rf "$stage"' EXIT
root="$stage/revenant"
mkdir -p "$root/bin" "$root/lib/revenant"

while [[ "$1" != -- ]]; do
  install -D --mode=644 --target-directory="$root/$2" "$1"
  shift 2
done
shift

prefix="$(dirname "$(dirname "$(readlink -f "$(ldd "$command" | awk '/libhwy/ { print $3 }')")")")"
tool() { "$prefix/bin/$(uname -m)-conda-linux-gnu-$1" "${@:2}"; }

{
  echo "create $root/lib/librevenant.a"
  printf 'addlib %s\n' "$@"
  echo save
} | tool ar -MD

install "$command" "$root/bin/revenant"
tool strip "$root/bin/revenant"

ldd "$command" | awk -v prefix="$prefix/" 'index($3, prefix) == 1 { print $1, $3 }' | while read -r name path; do
  install "$path" "$root/lib/revenant/$name"
  tool strip --strip-debug "$root/lib/revenant/$name"
done
# An older compiler must link this C++ runtime, which the library was built for, instead of its own.
ln -s libstdc++.so.6 "$root/lib/revenant/libstdc++.so"

# A linker script, so that one -l names every dependency and a program keeps only those that it uses.
needed="$(tool readelf --dynamic "$command" | sed -n 's/.*Shared library: \[\(.*\)\]/\1/p')"
{
  echo "INPUT(AS_NEEDED("
  for name in $needed; do [[ ! -e "$root/lib/revenant/$name" ]] || echo "  $name"; done
  echo "))"
} >"$root/lib/revenant/librevenant_dependencies.so"

tar --create --directory="$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime=2026-01-01 revenant | gzip -n >"$out"

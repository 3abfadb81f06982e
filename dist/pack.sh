#!/usr/bin/env bash
# Usage: pack.sh OUT COMPILER OWN FOREIGN COMMAND [FILE FOLDER]...
# OWN, FOREIGN and COMMAND are lists of static libraries: Revenant's, other projects', and those that
# only the command needs.
set -euo pipefail

out="$1" compiler="$2"
read -ra own <<<"$3"
read -ra foreign <<<"$4"
read -ra command <<<"$5"
shift 5
stage="$(mktemp -d)"
trap 'rm -rf "$stage"' EXIT
root="$stage/revenant"
library="$root/lib/librevenant.a"
mkdir -p "$root/bin" "$root/lib"

tool() { "$(dirname "$compiler")/$("$compiler" -dumpmachine)-$1" "${@:2}"; }
symbols() { tool nm --format=just-symbols --quiet "$@"; }

# With GCC's own specs: conda's would record the folder of this machine's compiler in the result.
"$compiler" -dumpspecs >"$stage/specs"
link() { "$compiler" -specs="$stage/specs" "$@" -lstdc++ -lm -pthread -ldl; }

# ar's scripts cannot spell every path, so they get links with plain names.
merge_libraries() {
  local count=0 file
  {
    echo "create $library"
    for file in "$@"; do
      ln -s "$PWD/$file" "$stage/$((++count)).a"
      echo "addlib $stage/$count.a"
    done
    echo save
  } | tool ar -MD
}

# Gives other projects' code names of its own, so that a program can also link any version of zlib,
# Highway, Abseil or nlohmann/json. That covers what their headers put into our objects. The suffix
# leaves a C++ name readable in a debugger.
rename_foreign_symbols() {
  {
    symbols --extern-only --defined-only "${foreign[@]}"
    symbols "$library" | grep -E '^_Z.*(3hwy|4absl|8nlohmann)'
  } | sort -u | sed 's/.*/& &.revenant/' >"$stage/renames"
  tool objcopy --enable-deterministic-archives --redefine-syms="$stage/renames" "$library"
}

while [[ $# -gt 0 ]]; do
  install -D --mode=644 --target-directory="$root/$2" "$1"
  shift 2
done

merge_libraries "${own[@]}" "${foreign[@]}"
link -pie -s -Wl,--gc-sections,-z,relro,-z,now -o "$root/bin/revenant" \
  -Wl,--start-group "${command[@]}" "$library" -Wl,--end-group
rename_foreign_symbols
# Fails if any part of the library needs more than the C and C++ runtimes.
link -shared -Wl,--no-undefined -o "$stage/whole.so" -Wl,--whole-archive "$library" -Wl,--no-whole-archive

tar --create --directory="$stage" --sort=name --owner=0 --group=0 --numeric-owner --mtime=2026-01-01 revenant | gzip -n >"$out"

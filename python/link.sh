#!/usr/bin/env bash
# Usage: link.sh OUT COMPILER ENTRY LIBRARY...
set -euo pipefail

out="$1" compiler="$2" entry="$3"
shift 3
stage="$(mktemp -d)"
trap 'rm -rf "$stage"' EXIT

# With GCC's own specs: conda's would record the folder of this machine's compiler in the result.
"$compiler" -dumpspecs >"$stage/specs"
kind=(-pie)
if [[ "$entry" != main ]]; then
  # Nothing else is visible, so that no other package's C++ library, protobuf or Abseil can mix with ours.
  echo "{ global: $entry; local: *; };" >"$stage/exports"
  kind=(-shared "-Wl,--version-script=$stage/exports,--undefined=$entry")
fi
"$compiler" -specs="$stage/specs" "${kind[@]}" -s -Wl,--gc-sections,-z,relro,-z,now -o "$out" \
  -Wl,--start-group "$@" -Wl,--end-group -l:libstdc++.a -static-libgcc -lm -pthread -ldl

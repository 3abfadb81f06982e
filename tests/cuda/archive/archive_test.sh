#!/usr/bin/env bash
# The archive is small, brings its own libraries, and says so when there is no GPU.
set -euxo pipefail

(($(stat -L -c %s "$1") < 25000000))
tar -xzf "$1" -C "$TEST_TMPDIR"
cd "$TEST_TMPDIR"
[[ -z "$(find revenant-gpu -name 'libcu[db]*')" ]]
ls revenant-gpu/{*.whl,with_wheel.sh,export_from_gpu.py}

# Without the search path that the build recorded, only the archive and the C library are left.
for program in revenant-gpu/libexec/*; do
  loader="$(ldd "$program" | awk '$1 ~ /ld-linux/ { print $1 }')"
  "$loader" --inhibit-rpath '' --inhibit-cache --library-path revenant-gpu/lib --list "$program" >linked
  [[ -z "$(awk '$2 == "=>" && $3 !~ /revenant-gpu\/lib\// && $1 !~ /^lib(c|m|dl|rt|pthread|util)\.so/' linked)" ]]
done

status=0
CUDA_VISIBLE_DEVICES="" revenant-gpu/run || status=$?
((status == 3))
grep "no GPU can be used" revenant-gpu-report.txt
grep "RESULT: NO GPU" revenant-gpu-report.txt

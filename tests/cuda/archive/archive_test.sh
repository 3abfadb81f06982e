#!/usr/bin/env bash
# The archive is small, brings its own libraries, and says so when there is no GPU.
set -euxo pipefail

(($(stat -L -c %s "$1") < 25000000))
tar -xzf "$1" -C "$TEST_TMPDIR"
cd "$TEST_TMPDIR"
[[ -z "$(find revenant-gpu -name 'libcu[db]*')" ]]
ls revenant-gpu/{*.whl,with_wheel.sh,export_from_gpu.py,advise_defaults.py,with_all_paths}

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

cat >results.json <<'JSON'
{"context": {"paths_on_by_default": "pools"}, "benchmarks": [
  {"name": "a/none", "real_time": 8}, {"name": "a/fusion", "real_time": 2}, {"name": "a/graphs", "real_time": 1},
  {"name": "b/none", "real_time": 8}, {"name": "b/fusion", "real_time": 8}, {"name": "b/graphs", "real_time": 16}]}
JSON
python3 revenant-gpu/advise_defaults.py results.json fusion graphs >advice
grep "fusion: CHANGE to true, as it is 2.00 times" advice
grep "graphs: keep false, .* slower on b (0.50)" advice
grep "pools: CHANGE to false" advice

#!/usr/bin/env bash
# Runs a command with the package and the command in a wheel on its paths, and installs nothing.
# Usage: with_wheel.sh WHEEL PYTHON ARGUMENT...
set -euo pipefail

wheel="$1" python="$2"
shift 2
unpacked="$(mktemp -d)"
trap 'rm -rf "$unpacked"' EXIT
"$python" -m zipfile --extract "$wheel" "$unpacked"
scripts=("$unpacked"/*.data/scripts)
chmod +x "${scripts[0]}"/*
PATH="${scripts[0]}:$PATH" PYTHONPATH="$unpacked" PYTHONDONTWRITEBYTECODE=1 "$python" "$@"

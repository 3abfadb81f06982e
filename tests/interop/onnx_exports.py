"""Has ONNX's checker and ONNX Runtime take what //tests/export/onnx:write_exports wrote."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx_peer import TOLERANCE, CheckError, compare, run_on_peer
from safetensors.numpy import load_file

FLOAT64_TOLERANCE = 1e-10


def check_sample(model: Path, inputs: Path) -> None:
    """A sample with no expected results is one that the model must refuse."""
    feed = load_file(inputs)
    results = inputs.with_name(inputs.name.replace("inputs", "expected"))
    if results.exists():
        is_float64 = any(value.dtype == np.float64 for value in feed.values())
        tolerance = FLOAT64_TOLERANCE if is_float64 else TOLERANCE
        compare(run_on_peer(model, feed), load_file(results), tolerance)
        return
    try:
        run_on_peer(model, feed)
    except CheckError:
        return
    raise CheckError(f"{inputs.name} ran, but must be refused")


def check(case: Path) -> None:
    model = case / "model.onnx"
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise CheckError(f"the checker refused it: {error}") from error
    if not case.name.endswith("_checker_only"):
        for inputs in sorted(case.glob("*.inputs.safetensors")):
            check_sample(model, inputs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    cases = sorted(parser.parse_args().folder.iterdir())
    failed = 0
    for case in cases:
        try:
            check(case)
        except CheckError as error:
            print(f"FAIL {case.name}: {str(error)[:400]}")
            failed += 1
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())

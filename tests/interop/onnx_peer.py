"""Running a model on the `revenant` command and on ONNX Runtime, and comparing the results."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file, save_file

Arrays = dict[str, Any]

TOLERANCE = 2e-5
onnxruntime.set_default_logger_severity(4)


class CheckError(Exception):
    """Why one case failed."""


def call(cli: Path, *arguments: str | Path) -> None:
    done = subprocess.run([cli, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise CheckError(f"{arguments[0]} exited {done.returncode}: {done.stderr.strip()}")


def run_on_revenant(cli: Path, model: Path, inputs: Arrays) -> Arrays:
    given, results = model.with_suffix(".in.safetensors"), model.with_suffix(".out.safetensors")
    save_file({name: np.array(value, order="C") for name, value in inputs.items()}, given)
    call(cli, "run", model, "--inputs", given, "--outputs", results)
    return dict(load_file(results))


def run_on_peer(model: Path, inputs: Arrays) -> Arrays:
    """Has ONNX's checker accept the model, then runs it on ONNX Runtime."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        onnx.checker.check_model(model)
        session = onnxruntime.InferenceSession(model, options)
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, inputs), strict=True))
    except Exception as error:  # The peers' exceptions share no other base.
        raise CheckError(f"the peer refused it: {error}") from error


def compare(got: Arrays, expected: Arrays, tolerance: float = TOLERANCE) -> None:
    """Floats agree within tolerance * max(1, largest expected magnitude); all else exactly."""
    if got.keys() != expected.keys():
        raise CheckError(f"the outputs are {sorted(got)}, expected {sorted(expected)}")
    for name, want in expected.items():
        have = got[name]
        if (have.dtype, have.shape) != (want.dtype, want.shape):
            raise CheckError(f"{name} is {have.dtype}{have.shape}, expected {want.dtype}{want.shape}")
        if want.dtype.kind == "f":
            bound = tolerance * np.abs(want[np.isfinite(want)]).max(initial=1)
            agree = np.isclose(have, want, rtol=0, atol=bound, equal_nan=True)
        else:
            agree = have == want
        if not agree.all():
            raise CheckError(f"{name} has {have[~agree][:4]}, expected {want[~agree][:4]}")


def check_both_ways(
    cli: Path,
    model: onnx.ModelProto,
    inputs: Arrays,
    expected: Arrays,
    tolerance: float,
    exports: bool = True,
    on_peer: bool = True,
) -> None:
    """The model gives `expected` on Revenant, and its export does on Revenant and on the peer."""
    with tempfile.TemporaryDirectory() as scratch:
        original, exported = Path(scratch) / "original.onnx", Path(scratch) / "exported.onnx"
        onnx.save(model, original)
        stage = "import"
        try:
            compare(run_on_revenant(cli, original, inputs), expected, tolerance)
            if not exports:
                return
            stage = "import of our export"
            call(cli, "convert", original, exported)
            compare(run_on_revenant(cli, exported, inputs), expected, tolerance)
            stage = "our export on the peer"
            if on_peer:
                compare(run_on_peer(exported, inputs), expected, tolerance)
            else:
                onnx.checker.check_model(exported)
        except CheckError as error:
            raise CheckError(f"{stage}: {error}") from error

"""Runs three large published models on Revenant and on ONNX Runtime, and compares the results.

They are downloaded from Hugging Face into FOLDER, once. Piper draws random numbers, so it is
compared with its noise turned off.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx_peer import Arrays, CheckError, compare, run_on_peer, run_on_revenant

TOLERANCE = 2e-4
RNG = np.random.default_rng(0)


def agree(cli: Path, model: Path, inputs: Arrays) -> Arrays:
    expected = run_on_peer(model, inputs)
    compare(run_on_revenant(cli, model, inputs), expected, TOLERANCE)
    return expected


def agree_in_stages(cli: Path, source: Path, inputs: Arrays, cuts: dict[str, int]) -> None:
    """Compares each cut value, which has that rank, and goes on from the peer's."""
    model = onnx.load(source)
    graph = model.graph
    outputs = list(graph.output)
    stages = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * rank)] for name, rank in cuts.items()]
    with tempfile.TemporaryDirectory() as folder:
        for stage in [*stages, outputs]:
            graph.ClearField("output")
            graph.output.extend(stage)
            onnx.save(model, Path(folder) / "stage.onnx")
            inputs = inputs | agree(cli, Path(folder) / "stage.onnx", inputs)
            graph.input.extend(stage)
            graph.node.remove(next(node for node in graph.node if stage[0].name in node.output))


def piper(cli: Path, model: Path) -> None:
    inputs = {"input": RNG.integers(1, 100, (1, 40)), "input_lengths": np.array([40])}
    noisy = inputs | {"scales": np.array([0.667, 1, 0.8], np.float32)}
    compare(run_on_revenant(cli, model, noisy), run_on_revenant(cli, model, noisy), 0)
    # The first and last scales are those of its noise.
    agree(cli, model, inputs | {"scales": np.array([0, 1, 0], np.float32)})


def kokoro(cli: Path, model: Path) -> None:
    inputs = {
        "input_ids": np.pad(RNG.integers(1, 100, (1, 12)), ((0, 0), (1, 1))),
        "style": RNG.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    if not all(np.isfinite(wave).all() for wave in run_on_revenant(cli, model, inputs).values()):
        raise CheckError("its speech is not finite")
    # Two places magnify rounding without bound. It takes the sine of a phase that grows to thousands of
    # radians; and, where speech is unvoiced, the phase of bins that hold nothing but rounding errors.
    generator = "/decoder/decoder/generator/"
    cuts = {generator + "m_source/l_sin_gen/Transpose_3_output_0": 3, generator + "STFT_output_0": 4}
    agree_in_stages(cli, model, inputs, cuts)


def minilm(cli: Path, model: Path) -> None:
    tokens = RNG.integers(1000, 20000, (2, 16))
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    agree(cli, model, inputs)


MODELS: dict[str, Callable[[Path, Path], None]] = {
    "rhasspy/piper-voices/resolve/main/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx": piper,
    "onnx-community/Kokoro-82M-v1.0-ONNX/resolve/main/onnx/model.onnx": kokoro,
    "Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model_quantized.onnx": minilm,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cli", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    for address, check in MODELS.items():
        model = options.folder / f"{check.__name__}.onnx"
        if not model.exists():
            partial, _ = urllib.request.urlretrieve(f"https://huggingface.co/{address}", model.with_suffix(".part"))
            Path(partial).rename(model)
        try:
            check(options.cli, model)
            print(f"{check.__name__}: agrees")
        except CheckError as error:
            print(f"FAIL {check.__name__}: {error}")
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

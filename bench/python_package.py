"""What the Python package costs: an export at two lengths, and a call beside ONNX Runtime's.

Usage: python bench/python_package.py, with revenant, torch and onnxruntime installed.
"""

import tempfile
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import revenant


def best_seconds(calls: Sequence[Callable[[], object]], count: int) -> list[float]:
    """For each call, the best of rounds in which they take turns."""
    rounds = [[timeit.timeit(call, number=count) / count for call in calls] for _ in range(15)]
    return [min(times) for times in zip(*rounds, strict=True)]


def time_export() -> None:
    module, lengths = torch.nn.LSTM(40, 128, num_layers=2).eval(), (20, 20_000)
    export = partial(revenant.export, module, dynamic_shapes=({0: "time", 1: "batch"},), check=False)
    times = best_seconds([partial(export, (torch.randn(length, 1, 40),)) for length in lengths], 20)
    print("| Export of a two-layer LSTM | ms |\n|---|--:|")
    for length, seconds in zip(lengths, times, strict=True):
        print(f"| At length {length:,} | {seconds * 1e3:.2f} |")


def time_call(name: str, module: torch.nn.Module, example: torch.Tensor) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        revenant.export(module.eval(), (example,)).save(path)
        ours, peer = revenant.Session(revenant.load(path)), onnxruntime.InferenceSession(path, options)
    x = example.numpy()
    calls = [partial(ours.run, x), partial(peer.run, None, {peer.get_inputs()[0].name: x})]
    np.testing.assert_allclose(calls[0]()[0], calls[1]()[0], atol=1e-5)
    own, other = best_seconds(calls, 5000)
    print(f"| {name} | {own * 1e6:.1f} | {other * 1e6:.1f} | {other / own:.2f} |")


if __name__ == "__main__":
    time_export()
    print(f"\n| Model | Call, µs | ONNX Runtime {onnxruntime.__version__} | Ratio |\n|---|--:|--:|--:|")
    time_call("`Linear(4, 4)`", torch.nn.Linear(4, 4), torch.randn(1, 4))
    time_call("One frame of `GRU(16, 32)`", torch.nn.GRU(16, 32), torch.randn(1, 1, 16))
    time_call("One frame of `LSTM(40, 64, 2)`", torch.nn.LSTM(40, 64, 2), torch.randn(1, 1, 40))

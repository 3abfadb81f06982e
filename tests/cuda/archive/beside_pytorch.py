"""Times PyTorch on the shapes in the results of `rnn --device cuda`, and prints the ratios."""

import json
import sys
import time
from pathlib import Path

import torch

SECONDS = 0.5


def microseconds(label: str, device: torch.device) -> float:
    """The mean time of one call, with float32 products and each call waited for."""
    gates, features, hidden, layers, directions, batch, length = map(int, label.split(","))
    kind = {1: torch.nn.RNN, 3: torch.nn.GRU, 4: torch.nn.LSTM}[gates]
    module = kind(features, hidden, layers, bidirectional=directions == 2).to(device).eval()
    x = torch.randn(length, batch, features, device=device)
    h = torch.randn(layers * directions, batch, hidden, device=device)
    state = (h, h.clone()) if kind is torch.nn.LSTM else h

    def call() -> None:
        module(x, state)
        torch.get_device_module(device).synchronize()

    with torch.inference_mode():
        call()
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < SECONDS:
            call()
            calls += 1
    return elapsed / calls * 1e6


def compare(results: Path, device: torch.device) -> None:
    torch.backends.cudnn.allow_tf32 = False
    runs = json.loads(results.read_text())["benchmarks"]
    theirs = {label: microseconds(label, device) for label in {run["label"] for run in runs}}
    print(f"{'':32}{'Revenant us':>14}{'PyTorch us':>14}{'speed-up':>10}")
    for run in runs:
        ours, peer = run["real_time"], theirs[run["label"]]
        print(f"{run['name'].removesuffix('/real_time'):32}{ours:14.1f}{peer:14.1f}{peer / ours:10.2f}")


if __name__ == "__main__":
    print(f"PyTorch {torch.__version__}")
    if torch.cuda.is_available():
        compare(Path(sys.argv[1]), torch.device("cuda"))
    else:
        print("This PyTorch cannot use the GPU, so there is no comparison.")

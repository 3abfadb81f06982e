"""Times PyTorch on the networks in the results of `rnn --device cuda`, and prints the ratios."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

SECONDS = 0.5


class Detector(nn.Module):
    """The network of bench/detector.cc."""

    def __init__(self) -> None:
        super().__init__()
        self.spectrum = nn.Conv1d(1, 258, 256, stride=128, bias=False)
        sizes = [(129, 128, 1), (128, 64, 2), (64, 64, 2), (64, 128, 1)]
        self.layers = nn.ModuleList(nn.Conv1d(a, b, 3, stride=stride, padding=1) for a, b, stride in sizes)
        self.cell = nn.LSTMCell(128, 128)
        self.head = nn.Linear(128, 1)

    def forward(self, samples: torch.Tensor, h: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
        """Updates the state in place."""
        real, imaginary = self.spectrum(nn.functional.pad(samples[:, None], (0, 64), "reflect")).chunk(2, 1)
        x = torch.sqrt(real * real + imaginary * imaginary)
        for layer in self.layers:
            x = layer(x).relu()
        next_h, next_c = self.cell(x[:, :, 0], (h, c))
        h.copy_(next_h)
        c.copy_(next_c)
        return torch.sigmoid(self.head(next_h.relu()))


def layer_call(label: str, device: torch.device) -> Callable[[], object]:
    gates, features, hidden, layers, directions, batch, length = map(int, label.split(","))
    kind = {1: nn.RNN, 3: nn.GRU, 4: nn.LSTM}[gates]
    module = kind(features, hidden, layers, bidirectional=directions == 2).to(device).eval()
    x = torch.randn(length, batch, features, device=device)
    h = torch.randn(layers * directions, batch, hidden, device=device)
    state = (h, h.clone()) if kind is nn.LSTM else h
    return lambda: module(x, state)


def detector_call(device: torch.device) -> Callable[[], object]:
    """One step from the host to the host. On a GPU it is the replay of a graph that has both copies."""
    network = Detector().to(device).eval()
    on_gpu = device.type == "cuda"
    samples, speech = torch.randn(1, 576, pin_memory=on_gpu), torch.zeros(1, 1, pin_memory=on_gpu)
    h, c = torch.zeros(1, 128, device=device), torch.zeros(1, 128, device=device)

    def step() -> None:
        speech.copy_(network(samples.to(device, non_blocking=True), h, c), non_blocking=True)

    if not on_gpu:
        return step
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    # The graph uses the memory of all that `step` holds.
    return lambda: (graph.replay(), step)


@torch.no_grad()
def microseconds(label: str, device: torch.device) -> float:
    """The mean time of one call, with float32 products and each call waited for."""
    call = detector_call(device) if label == "detector" else layer_call(label, device)
    wait = torch.get_device_module(device).synchronize
    call()
    wait()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        call()
        wait()
        calls += 1
    return elapsed / calls * 1e6


def compare(results: Path, device: torch.device) -> None:
    torch.backends.cudnn.allow_tf32 = False
    runs = [run for run in json.loads(results.read_text())["benchmarks"] if run["label"] != "pool"]
    theirs = {label: microseconds(label, device) for label in {run["label"] for run in runs}}
    of_shapes: dict[str, list[float]] = {}
    print(f"{'':36}{'Revenant us':>14}{'PyTorch us':>14}{'speed-up':>10}")
    for run in runs:
        ours, peer = run["real_time"], theirs[run["label"]]
        print(f"{run['name'].removesuffix('/real_time'):36}{ours:14.1f}{peer:14.1f}{peer / ours:10.2f}")
        if run["label"] != "detector":
            of_shapes.setdefault(run["name"].split("/")[1], []).append(peer / ours)
    for mode, ratios in of_shapes.items():
        print(f"Shapes, {mode}: geometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")


if __name__ == "__main__":
    print(f"PyTorch {torch.__version__}")
    if torch.cuda.is_available():
        compare(Path(sys.argv[1]), torch.device("cuda"))
    else:
        print("This PyTorch cannot use the GPU, so there is no comparison.")

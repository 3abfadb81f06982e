"""Exports recurrent modules that live on a GPU, and runs their files on the CPU and on the GPU."""

import sys
import tempfile
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

import revenant


class Flattened(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn = kind(6, 5, num_layers=2, batch_first=True)

    def forward(self, x):
        self.rnn.flatten_parameters()
        return self.rnn(x)


def main(gpu):
    for kind in torch.nn.RNN, torch.nn.GRU, torch.nn.LSTM:
        module, example = Flattened(kind).eval().to(gpu), torch.randn(1, 4, 6, device=gpu)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.rvn"
            revenant.export(module, (example,), dynamic_shapes={"x": {0: "batch", 1: "time"}}).save(path)
            program = revenant.load(path)
        x = torch.randn(3, 11, 6)
        expected = tree_leaves(module.cpu()(x))
        for device, place in ("cpu", "cpu"), (gpu, "cpu"), (gpu, gpu):
            outputs = revenant.Session(program, device=device).run(x.to(place))
            torch.testing.assert_close([torch.from_dlpack(y).cpu() for y in outputs], expected, atol=1e-5, rtol=0)
            print(f"{kind.__name__} from {gpu}, run on {device} with inputs on {place}: matches")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "cuda")

"""Exports and runs a model with an installed package, after the libraries whose symbols could clash with its own."""

import subprocess
import sys
from importlib import import_module

np, torch, onnxruntime, revenant = map(import_module, ["numpy", "torch", "onnxruntime", "revenant"])
assert revenant.__file__.startswith(sys.prefix), revenant.__file__

module, x = torch.nn.LSTM(3, 4, 2).eval(), torch.randn(9, 2, 3)
program = revenant.export(module, (torch.randn(5, 1, 3),), dynamic_shapes=({0: "time", 1: "batch"},))
expected = module(x)[0].detach().numpy()
for path in "model.rvn", "model.onnx":
    program.save(path)
    np.testing.assert_allclose(revenant.Session(revenant.load(path)).run(x)[0], expected, atol=1e-5)
peer = onnxruntime.InferenceSession("model.onnx").run(None, {"input": x.numpy()})
np.testing.assert_allclose(peer[0], expected, atol=1e-5)
assert "time" in subprocess.check_output(["revenant", "inspect", "model.rvn"], text=True)

try:
    revenant.load("absent.rvn")
except revenant.Error:
    print(f"Python {sys.version.split()[0]}, PyTorch {torch.__version__}: exported and ran")
else:
    sys.exit("a missing file was loaded")

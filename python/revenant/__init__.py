"""Exports recurrent and streaming PyTorch models, and runs them in real time.

program = revenant.export(module, (frames,), dynamic_shapes={"frames": {0: "batch", 1: "time"}})
program.save("model.rvn")
scores, hidden = revenant.Session(revenant.load("model.rvn")).run(frames.numpy())
"""

from revenant._entry import export
from revenant._error import Error, ExportWarning
from revenant._pool import StreamPool
from revenant._program import Program, StreamingInfo, TensorInfo, load
from revenant._session import CallInfo, Model, Outputs, PlanInfo, Session

__all__ = [
    "CallInfo",
    "Error",
    "ExportWarning",
    "Model",
    "Outputs",
    "PlanInfo",
    "Program",
    "Session",
    "StreamPool",
    "StreamingInfo",
    "TensorInfo",
    "export",
    "load",
]

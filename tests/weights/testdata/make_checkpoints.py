"""Writes the checkpoints in this folder, which pytorch_test.cc reads. Needs PyTorch."""

import argparse
import collections
from pathlib import Path
from typing import Any

import numpy as np
import torch

Pair = collections.namedtuple("Pair", "first second")


def training_checkpoint() -> dict[Any, Any]:
    flat = torch.arange(12.0)
    module = torch.nn.ModuleDict({"head": torch.nn.Linear(2, 1, bias=False)})
    torch.nn.init.constant_(module["head"].weight, 3)
    module.register_buffer("kept", torch.ones(1))
    module.register_buffer("transient", torch.ones(1), persistent=False)
    tagged = torch.tensor([5], dtype=torch.int16)
    tagged.__dict__["note"] = "tensors with attributes pickle differently"
    checkpoint: dict[Any, Any] = {
        "views": collections.OrderedDict(
            matrix=flat[2:8].view(2, 3), turned=flat[2:8].view(2, 3).t(), stepped=flat[1::5], tie=flat[1::5]
        ),
        "module": module,
        "optimizer": {"state": {0: {"step": torch.tensor(9)}}, "groups": [{"lr": 1e-3}]},
        "pair": Pair(torch.tensor([True]), [None, torch.tensor([1.5], dtype=torch.bfloat16)]),
        "tagged": tagged,
        (1, "b"): torch.zeros(0, 2, dtype=torch.float64),
        "args": argparse.Namespace(hidden=torch.ones(1)),
        "others": [np.float64(0.5), np.arange(3), {1, 2}, 2**100, b"bytes", Path("a"), torch.float32],
    }
    checkpoint["cycle"] = checkpoint
    return checkpoint


def main() -> None:
    folder = Path(__file__).parent
    torch.save(training_checkpoint(), folder / "zip_protocol_5.pt", pickle_protocol=5)
    torch.save(training_checkpoint(), folder / "zip_protocol_2.pt")
    legacy = training_checkpoint()
    del legacy["module"]  # The old format would store the source code of its classes.
    torch.save(legacy, folder / "legacy_protocol_4.pt", pickle_protocol=4, _use_new_zipfile_serialization=False)
    unusable = {
        "fine": torch.ones(1),
        "sparse": torch.eye(2).to_sparse(),
        "quantised": torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8),
        "complex": torch.ones(1, dtype=torch.complex64),
        "wide": torch.ones(1, dtype=torch.uint16),
        "meta": torch.ones(1, device="meta"),
        "negated": torch.ones(1)._neg_view(),
    }
    torch.save(unusable, folder / "unusable.pt")


if __name__ == "__main__":
    main()

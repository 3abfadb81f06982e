"""Exports a module, and compares the saved program with it at sizes that the export never saw."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import revenant

BATCH_TIME = {0: "batch", 1: "time"}
SIZES = [(2, 12), (1, 9), (3, 47), (4, 10)]


class Function(torch.nn.Module):
    """A module whose forward is `function`. With parts, that takes the module first."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.takes_self = function, bool(parts)
        for name, part in parts.items():
            setattr(self, name, part)
        self.eval()

    def forward(self, *inputs):
        return self.function(self, *inputs) if self.takes_self else self.function(*inputs)


def frames(batch, time):
    return (torch.randn(batch, time, 6),)


def export(module, inputs=frames, dynamic=(BATCH_TIME,), example=SIZES[0], **options):
    module = module if isinstance(module, torch.nn.Module) else Function(module)
    return revenant.export(module, inputs(*example), dynamic_shapes=dynamic, **options)


def reloaded(program, suffix=".rvn"):
    with tempfile.TemporaryDirectory() as folder:
        program.save(Path(folder) / f"model{suffix}")
        return revenant.load(Path(folder) / f"model{suffix}")


def assert_close(got, result):
    expected = [torch.as_tensor(leaf) for leaf in tree_leaves(result) if leaf is not None]
    assert len(got) == len(expected)
    for have, want in zip(got, expected, strict=True):
        want = (torch.view_as_real(want.resolve_conj()) if want.is_complex() else want).detach().cpu().numpy()
        assert (have.dtype, have.shape) == (want.dtype, want.shape)
        largest = np.abs(want[np.isfinite(want)].astype(float)).max(initial=1)
        np.testing.assert_allclose(have.astype(float), want, rtol=0, atol=2e-5 * largest)


def assert_same(module, inputs=frames, dynamic=(BATCH_TIME,), sizes=SIZES, suffix=".rvn"):
    """One session and one module take each size in turn. The first size is the example's. Gives the program."""
    module = module if isinstance(module, torch.nn.Module) else Function(module)
    program = export(module, inputs, dynamic, sizes[0], check=False)
    session = revenant.Session(reloaded(program, suffix))
    for size in sizes:
        given = inputs(*size)
        got = session.run(*given)
        with torch.no_grad():
            assert_close(got, module(*given))
    return program


def count(program, op):
    return program.to_text().count(f"= {op}(")

"""The export's check of itself, training mode, and what it leaves behind."""

import contextlib
import itertools
import math

import pytest
import torch
from harness import Function, export
from torch import nn

import revenant


def gain_from_outside(gains):
    """A module that a trace gets wrong, because its numbers come from where no trace looks."""
    return Function(lambda x: x * next(gains))


def test_names_the_first_module_that_differs():
    module = nn.Sequential(nn.Linear(6, 6), nn.Sequential(nn.Tanh(), gain_from_outside(itertools.count(1))), nn.ReLU())
    with pytest.raises(revenant.Error, match=r"call 1.*'output' is off by.*first module that differs is '1\.1'"):
        export(module.eval())


def test_makes_more_than_one_call():
    with pytest.raises(revenant.Error, match="call 2"):
        export(gain_from_outside(itertools.chain([1, 1], itertools.repeat(2))), dynamic=None)


def test_tries_other_sizes():
    def forward(x):
        return x * 2 if type(x.shape[1]) is int and x.shape[1] != 12 else x

    with pytest.raises(revenant.Error, match="call 2, batch=5, time=21"):
        export(forward)
    export(forward, check=False)


def test_skips_the_sizes_that_the_module_rejects():
    def forward(x):
        if type(x.shape[1]) is int and x.shape[1] > 12:
            raise ValueError("too long")
        return x

    with pytest.warns(revenant.ExportWarning, match="skipped call 2.*too long"):
        export(forward)


def test_a_random_output_does_not_excuse_the_others():
    gains = itertools.count(1)
    with pytest.raises(revenant.Error, match="'output1' is off"):
        export(lambda x: (torch.rand_like(x), x * next(gains)))


def test_chaos_is_noted_and_not_taken_for_a_fault():
    def forward(x):
        for _ in range(40):
            x = torch.sin(x * 3.1) * 1.7
        return x

    with pytest.warns(revenant.ExportWarning, match="rounding the inputs"):
        export(forward)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_dtypes(dtype):
    module = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.LayerNorm(8)).to(dtype).eval()
    program = export(module, lambda batch, time: (torch.randn(batch, time, 6, dtype=dtype),))
    assert f"torch.{program.outputs[0].dtype}" == str(dtype)


@pytest.mark.parametrize(
    "layer", [nn.Dropout(0.1), nn.BatchNorm1d(12), nn.GRU(6, 6, 2, dropout=0.1), nn.TransformerEncoderLayer(6, 2, 8)]
)
def test_refuses_what_training_mode_changes(layer):
    with pytest.raises(revenant.Error, match=r"call \.eval\(\)"):
        export(nn.Sequential(layer), dynamic=None, check=False)
    assert layer.training


def test_warns_of_training_mode_otherwise():
    with pytest.warns(revenant.ExportWarning, match="training mode"):
        export(nn.Linear(6, 2))


@pytest.mark.parametrize("fails", [False, True])
def test_leaves_everything_as_it_was(fails):
    def forward(self, x):
        self.seen += 1
        self.last = x
        y = torch.stack([self.cell(x[:, t]) for t in range(x.shape[1])]) / math.sqrt(x.shape[1]) + torch.rand(1)
        return torch.lgamma(y) if fails else y

    def everything():
        patched = torch.SymInt, torch.SymFloat, torch.compiler, torch._C.ScriptFunction, nn.modules.transformer
        hooks = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks
        modes = torch._C._len_torch_function_stack(), torch._C._len_torch_dispatch_stack()
        flags = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.backends.mha.get_fastpath_enabled()
        scopes = [
            {name: id(value) for name, value in scope.items()}
            for scope in (globals(), vars(module), *map(vars, patched))
        ]
        return list(map(len, hooks)), modes, flags, scopes, module.seen.item(), torch.get_rng_state().tolist()

    module, x = Function(forward, cell=nn.GRUCell(6, 2), seen=nn.Buffer(torch.zeros(()))), torch.randn(2, 5, 6)

    def attempt():
        with pytest.raises(revenant.Error, match="lgamma") if fails else contextlib.nullcontext():
            export(module, lambda batch, time: (x,))

    attempt()  # PyTorch imports some of its parts on first use.
    before = everything()
    attempt()
    assert not hasattr(torch.SymInt, "sqrt") and not torch.compiler.is_compiling() and module.seen == 0
    assert everything() == before


def test_the_program_does_not_follow_later_training():
    module, x = nn.Linear(6, 2).eval(), torch.ones(1, 1, 6)
    program, expected = export(module), module(x).detach().numpy()
    with torch.no_grad():
        module.weight.zero_()
    assert revenant.Session(program).run(x)[0] == pytest.approx(expected, abs=1e-6)

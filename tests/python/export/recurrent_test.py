"""Recurrent layers: one node each, wherever their weights are."""

import contextlib

import pytest
import torch
from harness import BATCH_TIME, SIZES, Function, assert_close, assert_same, count, export, frames, reloaded
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.utils import parametrizations, prune
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

import revenant

KINDS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}


class Flattened(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.rnn = KINDS[kind](6, 5, batch_first=True, **options)
        self.eval()

    def forward(self, x):
        self.rnn.flatten_parameters()
        return self.rnn(x)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *[(kind, {"num_layers": 2, "bidirectional": True, "dropout": 0.5}) for kind in KINDS],
        *[(kind, {"bias": False}) for kind in KINDS],
        ("rnn", {"nonlinearity": "relu", "bidirectional": True}),
        ("lstm", {"proj_size": 3, "num_layers": 2}),
        ("lstm", {"proj_size": 3, "bias": False}),
    ],
)
def test_is_one_node_with_symbols_from_an_example_of_one(kind, options):
    module = Flattened(kind, **options)
    program = assert_same(module, sizes=[(1, 1), *SIZES])
    assert count(program, kind) == 1
    assert "# rnn" in program.to_text()
    assert program.outputs[0].shape[:2] == ("batch", "time")
    assert set(program.state_dict()) == set(module.state_dict())


def test_takes_its_state_as_arguments_and_no_batch():
    def inputs(batch, time):
        return torch.randn(time, 6), torch.randn(1, 5), torch.randn(1, 5)

    assert_same(
        Function(lambda self, x, h, c: self.rnn(x, (h, c)), rnn=nn.LSTM(6, 5)), inputs, ({0: "time"}, None, None)
    )


def packed_inputs(batch, time):
    return torch.randn(batch, time, 6), torch.randint(1, time - 1, (batch,)).sort(descending=True).values


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_packed_sequences(kind, is_sorted):
    def forward(self, x, lengths):
        lengths = lengths if is_sorted else lengths.flip(0)
        packed, state = self.rnn(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=is_sorted))
        return pad_packed_sequence(packed, True), pad_packed_sequence(packed, False, -1.0, x.shape[1]), state

    module = Function(forward, rnn=KINDS[kind](6, 5, 2, bidirectional=True))
    assert count(assert_same(module, packed_inputs, (BATCH_TIME, {0: "batch"})), kind) == 1


def test_the_data_of_a_packed_sequence():
    def forward(self, x, lengths):
        packed = pack_padded_sequence(x, lengths.tolist(), batch_first=True)
        packed, _ = self.rnn(PackedSequence(packed.data.tanh(), packed.batch_sizes), x[None, :, 0, :5])
        return packed.data, packed.batch_sizes, pad_packed_sequence(packed._replace(data=packed.data + 1))

    assert_same(Function(forward, rnn=nn.GRU(6, 5)), packed_inputs, (BATCH_TIME, {0: "batch"}))


@pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
@pytest.mark.parametrize(
    "change",
    [
        lambda rnn: parametrizations.weight_norm(rnn, "weight_hh_l0"),
        lambda rnn: parametrizations.spectral_norm(rnn, "weight_hh_l0"),
        lambda rnn: nn.utils.weight_norm(rnn, "weight_hh_l0"),
        lambda rnn: prune.l1_unstructured(rnn, "weight_ih_l0", 0.5),
        lambda rnn: setattr(rnn, "bias_hh_l0", rnn.bias_ih_l0),
    ],
)
def test_weights_that_are_computed_or_tied_keep_their_names(change):
    first, second = Flattened("gru"), Flattened("gru")
    for module in first, second:
        change(module.rnn)
        module.eval()
    program = assert_same(first)
    assert set(program.state_dict()) == set(first.state_dict())
    assert program.states == []
    (x,) = frames(3, 7)
    assert_close(revenant.Session(program.with_weights(second.state_dict())).run(x), second(x))


@contextlib.contextmanager
def fake(device):
    if device == "cuda" and not torch.backends.cuda.is_built():
        pytest.skip("fake cuda tensors need a CUDA build of PyTorch")
    with FakeTensorMode(), torch.device(device):
        yield


PLACES = {"meta": lambda: torch.device("meta"), "fake_cpu": lambda: fake("cpu"), "fake_cuda": lambda: fake("cuda")}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("exports_inside", [False, True])
def test_exports_without_values_and_takes_them_later(kind, place, exports_inside):
    with contextlib.ExitStack() as stack:
        stack.enter_context(PLACES[place]())
        module, example = Flattened(kind, num_layers=2), frames(1, 4)
        if not exports_inside:
            stack.close()
        with pytest.warns(revenant.ExportWarning, match="not checked"):
            program = revenant.export(module, example, dynamic_shapes={"x": BATCH_TIME})
        assert (
            not exports_inside
            or type(torch.zeros(1)) is type(example[0])
            and torch.zeros(1).device == example[0].device
        )
    trained, (x,) = Flattened(kind, num_layers=2), frames(3, 11)
    assert program.missing_weights == list(trained.state_dict())
    with pytest.raises(revenant.Error, match="rnn.weight_ih_l0"):
        revenant.Session(program)
    assert_close(revenant.Session(reloaded(program).with_weights(trained.state_dict())).run(x), trained(x))


def test_a_buffer_outside_the_state_dict_comes_from_the_module():
    def build():
        return Function(lambda self, x: x * self.window, window=nn.Buffer(torch.hann_window(6), persistent=False))

    with torch.device("meta"):
        program = export(build(), check=False)
    assert program.missing_weights == ["window"]
    (x,) = frames(2, 3)
    assert_close(revenant.Session(program.with_weights(build())).run(x), build()(x))


def test_code_that_names_a_gpu_needs_none():
    program = export(lambda x: x.cuda() + torch.ones(6, device="cuda") + torch.tensor(1.0).to("cuda:0"), check=False)
    assert revenant.Session(program).run(torch.zeros(1, 1, 6))[0].tolist() == [[[2.0] * 6]]

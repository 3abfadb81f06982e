"""Modules of whole signals, streamed in uneven blocks and compared with PyTorch."""

import itertools
import runpy
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import Function, reloaded
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

import revenant

ROOT = Path(__file__).resolve().parents[3]
BLOCKS = (1, 0, 7, 2, 64, 3, 700)


def tcn():
    def forward(self, x):
        for conv in self.convs:
            x = x + torch.tanh(conv(functional.pad(x, (2 * conv.dilation[0], 0))))
        return x

    return Function(forward, convs=nn.ModuleList(nn.Conv1d(3, 3, 3, dilation=d) for d in (1, 2, 4)))


def centred():
    return Function(lambda self, x: self.conv(x), conv=nn.Conv1d(3, 3, 5, padding=2))


def lstm():
    return Function(lambda self, x: self.lstm(x), lstm=nn.LSTM(3, 5, num_layers=2, batch_first=True))


def masker():
    def forward(self, audio):
        window = torch.hann_window(32)
        spectrum = torch.stft(audio, 32, 8, window=window, return_complex=True)
        mask = torch.sigmoid(self.gru(spectrum.abs().transpose(1, 2))[0]).transpose(1, 2)
        return torch.istft(spectrum * mask, 32, 8, window=window, length=audio.shape[1])

    return Function(forward, gru=nn.GRU(17, 17, batch_first=True))


def running_softmax():
    return Function(lambda x: x - torch.logcumsumexp(x, 1))


def neighbours():
    """Each bin beside the bins around it, as GTCRN has them."""
    return Function(lambda x: functional.unfold(x, (1, 3), padding=(0, 1)).reshape(2, 9, x.shape[2], 5))


def overlap_add():
    def forward(x):
        return functional.fold(x, (1, 2 * x.shape[2] + 1), (1, 3), stride=(1, 2)).flatten(1, 2)

    return Function(forward)


def signal(shape, frames):
    return torch.randn([frames if size is None else size for size in shape])


def stream(module, shape, **options):
    """The streaming program of a module whose input has this shape, with None for time."""
    axis = shape.index(None)
    program = revenant.export(module, (signal(shape, 100),), dynamic_shapes=({axis: "time"},))
    return program.streaming(program.inputs[0].name, axis, **options)


def blocks(x, axis):
    start = 0
    for length in itertools.cycle(BLOCKS):
        if start >= x.shape[axis]:
            return
        yield x.narrow(axis, start, min(length, x.shape[axis] - start)).numpy()
        start += length


def streamed(session, info, x):
    pieces = [session.push(block) for block in blocks(x, info.input_axes[0])] + [session.finish()]
    return [
        pieces[-1][i] if axis is None else np.concatenate([piece[i] for piece in pieces], axis)
        for i, axis in enumerate(info.output_axes)
    ]


def assert_close(got, expected):
    for have, want in zip(got, tree_leaves(expected), strict=True):
        np.testing.assert_allclose(have, want.detach().numpy(), atol=2e-5, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (tcn, (2, 3, None)),
        (centred, (2, 3, None)),
        (lstm, (2, None, 3)),
        (masker, (2, None)),
        (neighbours, (2, 3, None, 5)),
        (running_softmax, (2, None, 3)),
        (overlap_add, (2, 6, None)),
    ],
)
def test_blocks_join_to_the_offline_result(make, shape):
    module = make()
    program = reloaded(stream(module, shape))
    session = revenant.Session(program)
    for frames in 40, 1003, 81:  # finish() leaves the session ready for the next.
        x = signal(shape, frames)
        assert_close(streamed(session, program.streaming_info, x), module(x))


def test_the_hop_and_the_look_ahead():
    program = stream(centred(), (1, 3, None))
    assert program.streaming_info == revenant.StreamingInfo(1, 2, 0, (2,), (2,), (1,))
    assert "a hop of 1 and a look-ahead of 2" in repr(program)
    session = revenant.Session(program)
    frame = np.ones((1, 3, 1), np.float32)
    assert [session.push(frame)[0].shape[2] for _ in range(4)] == [0, 0, 1, 1]
    assert session.finish()["output"].shape == (1, 3, 2)
    assert stream(masker(), (1, None)).streaming_info.hop == 8


def test_a_final_state_comes_from_finish():
    program = stream(lstm(), (1, None, 3))
    assert program.streaming_info.output_axes == (1, None, None)
    session = revenant.Session(program)
    output, hidden, _ = session.push(np.ones((1, 4, 3), np.float32))
    assert (output.shape, hidden.size) == ((1, 4, 5), 0)
    assert session.finish()[1].shape == (2, 1, 5)


def test_a_warm_up_is_silence_before_the_signal():
    module, x = tcn(), torch.randn(1, 3, 30)
    program = stream(module, (1, 3, None), warm_up=20)
    got = streamed(revenant.Session(program), program.streaming_info, x)
    assert_close(got, module(functional.pad(x, (20, 0)))[..., 20:])


@pytest.mark.parametrize(("make", "shape"), [(centred, (2, 3, None)), (masker, (2, None))])
def test_process_gives_as_many_frames_late(make, shape):
    module, x = make(), signal(shape, 1000)
    session = revenant.Session(stream(module, shape))
    given = list(blocks(x, len(shape) - 1))
    got = [session.process(block)[0] for block in given]
    assert [block.shape for block in got] == [block.shape for block in given]
    assert_close([np.concatenate(got, -1)], functional.pad(module(x), (session.latency, 0))[..., :1000])
    with pytest.raises(revenant.Error, match="only the length may change"):
        session.process(given[0][:1])


@pytest.mark.parametrize("layer", [nn.Conv1d, nn.ConvTranspose1d])
def test_process_serves_outputs_at_another_rate(layer):
    module, x = Function(lambda self, x: self.conv(x), conv=layer(3, 3, 4, stride=4)), torch.randn(2, 3, 1000)
    session = revenant.Session(stream(module, (2, 3, None)))
    got = np.concatenate([session.process(block)[0] for block in blocks(x, 2)], 2)
    expected = module(x)
    assert got.shape == expected.shape
    late = np.flatnonzero(got[0, 0])[0]
    assert_close([got[..., late:]], expected[..., : got.shape[2] - late])


def test_process_gives_no_final_state_and_does_not_follow_push():
    session = revenant.Session(stream(lstm(), (1, None, 3)))
    output, hidden, _ = session.process(np.ones((1, 4, 3), np.float32))
    assert (output.shape, hidden.size) == ((1, 4, 5), 0)

    session, block = revenant.Session(stream(masker(), (1, None))), np.ones((1, 203), np.float32)
    session.push(block)
    with pytest.raises(revenant.Error, match="begun with push"):
        session.process(block)
    session.reset()
    assert session.process(block)[0].shape == (1, 203)


def test_nan_in_the_state_is_noticed():
    session = revenant.Session(stream(lstm(), (1, None, 3)))
    assert session.is_finite()
    session.push(np.full((1, 2, 3), np.nan, np.float32))
    assert not session.is_finite()
    session.reset()
    assert session.is_finite()


def test_a_pool_steps_like_process():
    module, x = centred(), torch.randn(2, 3, 12)
    program = revenant.export(module, (x,), dynamic_shapes=({0: "batch", 2: "time"},))
    name = program.inputs[0].name
    pool = revenant.StreamPool(program.streaming(name, 2), {name: ("batch", 3, 4)})
    streams = [pool.open(), pool.open()]
    got = np.concatenate([pool.step(streams, block.numpy())[0] for block in x.split(4, 2)], 2)
    assert_close([got], functional.pad(module(x), (2, 0))[..., :12])


def test_what_cannot_stream_is_refused():
    both_ways = Function(lambda self, x: self.gru(x)[0], gru=nn.GRU(3, 4, bidirectional=True))
    with pytest.raises(revenant.Error, match="gru"):
        stream(both_ways, (None, 1, 3))
    with pytest.raises(revenant.Error, match="warm_up"):
        stream(tcn(), (1, 3, None), warm_up=-1)

    offline = revenant.export(tcn(), (torch.randn(1, 3, 9),), dynamic_shapes=({2: "time"},))
    assert offline.streaming_info is None
    with pytest.raises(revenant.Error, match="'audio'"):
        offline.streaming("audio", 2)
    session = revenant.Session(offline)
    for use in session.push, session.process, session.finish, lambda: session.latency:
        with pytest.raises(revenant.Error, match="not a streaming program"):
            use()


def test_the_denoise_examples_script(tmp_path, monkeypatch):
    class StandIn(nn.Module):
        """Like GTCRN, it masks a spectrum of [batch, bins, frames, 2]."""

        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(257, 1, batch_first=True)

        def forward(self, spectrum):
            return spectrum * torch.sigmoid(self.gru(spectrum[..., 0].transpose(1, 2))[0])[:, None]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "gtcrn", types.SimpleNamespace(GTCRN=StandIn))
    monkeypatch.setattr(sys, "argv", ["export_gtcrn.py", "checkpoint.tar", "gtcrn.rvn"])
    torch.save({"model": StandIn().state_dict()}, "checkpoint.tar")
    denoiser = runpy.run_path(str(ROOT / "examples/denoise/export_gtcrn.py"))["denoiser"]

    program, audio = revenant.load("gtcrn.rvn"), torch.randn(3000) * 0.1
    assert program.metadata["sample_rate"] == "16000"
    assert_close(streamed(revenant.Session(program), program.streaming_info, audio), denoiser(audio))

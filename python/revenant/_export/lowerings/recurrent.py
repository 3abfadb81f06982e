"""Recurrent layers and cells, each as one node, and packed sequences."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from revenant._export.lowerings.indexing import places_of
from revenant._export.lowerings.random import check_deliberate
from revenant._export.lowerings.registry import Unsupported, lowers
from revenant._export.replay import as_dim
from revenant._export.tape import Dim, Tape, Value, apply, fn


@dataclass(frozen=True)
class Packing:
    """What the two tensors of a packed sequence stand for. Layers use this, so the packing itself is seldom run."""

    lengths: Value
    steps: Dim
    padded: Value | None = None  # [time, batch, ...], for the data.

    def mask(self) -> Value:
        return fn.unsqueeze(fn.arange(0, self.steps, 1), 1) < self.lengths


def _packed(padded: Value, lengths: Value) -> Value:
    packing = Packing(lengths, padded.shape[0], padded)
    rows = padded.reshape((padded.shape[0] * padded.shape[1], *padded.shape[2:]))
    data = fn.index_select(rows, 0, places_of(packing.mask()))
    data.packing = packing
    return data


def _packing_of(batch_sizes: Value) -> Packing:
    if batch_sizes.packing:
        return batch_sizes.packing
    streams = fn.arange(0, as_dim(fn.select(batch_sizes, 0, 0)), 1)
    return Packing(fn.sum(fn.unsqueeze(streams, 1) < batch_sizes, [1], False), batch_sizes.shape[0])


def _padded(data: Value, packing: Packing) -> Value:
    """What lies past a sequence's length is arbitrary."""
    if data.packing and data.packing.lengths is packing.lengths:
        return data.packing.padded
    mask = packing.mask()
    places = fn.relu(fn.cumsum(mask.reshape([mask.numel]).to("int64"), 0) - 1)
    return fn.index_select(data, 0, places).reshape((*mask.shape, *data.shape[1:]))


@lowers("_pack_padded_sequence")
def pack(x: Value, lengths: Value, batch_first: bool) -> tuple[Value, Value]:
    padded = x.move(0, 1) if batch_first else x
    packing = Packing(lengths.reshape(padded.shape[1:2]), padded.shape[0])
    batch_sizes = fn.slice(fn.sum(packing.mask(), [1], False), 0, 0, as_dim(fn.amax(lengths, [], False)), 1)
    batch_sizes.packing = packing
    return _packed(padded, packing.lengths), batch_sizes


@lowers("_pad_packed_sequence", is_direct=True, is_dense=False)
def unpack(data: Value, batch_sizes: Value, batch_first: bool, value: Any, total_length: Dim) -> tuple[Value, Value]:
    packing = _packing_of(batch_sizes)
    padded = _padded(data, packing)
    op = padded.made_by("op")
    is_zero_already = op and op[0] == "recurrent" and op[2][3] is packing.lengths and value == 0
    if not is_zero_already:
        mask = packing.mask()
        padded = fn.where(mask.reshape((*mask.shape, *[1] * (data.rank - 1))), padded, fn.scalar(value, data.dtype))
    if total_length != packing.steps:
        padded = fn.pad(padded, [0, 0] * data.rank + [0, total_length - packing.steps], "constant", float(value))
    return padded.move(0, 1) if batch_first else padded, packing.lengths


def _unless_zeros(state: Value) -> Value | None:
    if Tape.current.probe:  # A loop's first step must look like the others.
        return state
    source = state.made_by("index_select") or [state]  # Sorting zeros leaves them so.
    full = source[0].made_by("full")
    return None if full and isinstance(full[1], int | float) and full[1] == 0 else state


def _layers(
    kind: str,
    x: Value,
    lengths: Any,
    hx: Any,
    weights: list[Any],
    has_biases: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool = False,
) -> list[Value]:
    if train and dropout and layers > 1:
        check_deliberate()
        raise Unsupported("with active dropout")
    cell, _, activation = kind.partition("_")
    passes = layers * (1 + bidirectional)
    count = len(weights) // passes
    slots: list[Any] = []
    for start in range(0, len(weights), count):
        ih, hh, *rest = weights[start : start + count]
        biases, projection = (rest[:2], rest[2:]) if has_biases else ([None, None], rest)
        slots += [ih, hh, *biases, *(projection or [None]), None]
    h0, c0 = map(_unless_zeros, hx) if cell == "lstm" else (_unless_zeros(hx), None)
    return apply(
        "recurrent",
        *(x, h0, c0, lengths, *slots),
        cell=cell,
        layers=layers,
        direction="bidirectional" if bidirectional else "forward",
        batch_first=batch_first,
        activations=["relu"] * (1 + bidirectional) if activation == "relu" else [],
    )


def _on_packed(kind: str, data: Value, batch_sizes: Value, *rest: Any) -> tuple[Value, ...]:
    packing = _packing_of(batch_sizes)
    output, *states = _layers(kind, _padded(data, packing), packing.lengths, *rest)
    return _packed(output, packing.lengths), *states


def _cell(kind: str, x: Value, hx: Any, ih: Value, hh: Value, bias_ih: Any = None, bias_hh: Any = None) -> Any:
    states = [fn.unsqueeze(state, 0) for state in hx] if kind == "lstm" else fn.unsqueeze(hx, 0)
    _, *last = _layers(kind, fn.unsqueeze(x, 0), None, states, [ih, hh, bias_ih, bias_hh], True, 1, 0, False, False)
    return tuple(fn.squeeze(state, 0) for state in last) if kind == "lstm" else fn.squeeze(last[0], 0)


def _on_padded(kind: str, x: Value, *rest: Any) -> tuple[Value, ...]:
    return tuple(_layers(kind, x, None, *rest))


for _kind in "lstm", "gru", "rnn_tanh", "rnn_relu":
    lowers(f"{_kind}.input", is_dense=False)(partial(_on_padded, _kind))
    lowers(f"{_kind}.data", is_dense=True)(partial(_on_packed, _kind))
    lowers(f"{_kind}_cell", is_dense=True)(partial(_cell, _kind))

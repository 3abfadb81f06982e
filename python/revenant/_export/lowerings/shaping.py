"""Ops that copy elements into a new arrangement."""

import math
from functools import partial
from typing import Any

from revenant import _native
from revenant._export.joining import join
from revenant._export.lowerings.registry import Unsupported, axis_of, lowers
from revenant._export.memory import View
from revenant._export.tape import Dim, Value, apply, fn

copies = partial(lowers, is_per_part=True)

copies("clone lift_fresh_copy")(lambda x: x)
copies("flip")(lambda x, dims: fn.flip(x, dims) if dims and x.rank else x)
copies("repeat tile", is_dense=True)(fn.tile)
copies("stack")(lambda parts, dim=0: join(parts, dim, is_stack=True))
lowers("copy", takes_tensors=True)(lambda x, source, non_blocking=False: source.to(x.dtype).expand(x.shape).clone())
lowers("view.dtype")(lambda x, dtype: apply("bit_cast", x, dtype=dtype)[0])


@copies("cat concat concatenate")
def cat(parts: list[Value], dim: int = 0) -> Value:
    # An empty vector may be joined with anything.
    return join([part for part in parts if part.shape != (0,)] or parts, dim, is_stack=False)


def _joined_by_rank(ways: dict[int, tuple[int, bool]], parts: list[Value]) -> Value:
    """`ways` has the axis, and whether it is new, for each rank. Its last entry also serves higher ranks."""
    ranks = {min(part.rank, max(ways)) for part in parts}
    if len(ranks) > 1 or not ranks <= ways.keys():
        raise Unsupported("")  # PyTorch's decomposition adds the missing axes.
    return join(parts, *ways[ranks.pop()])


copies("vstack row_stack")(partial(_joined_by_rank, {1: (0, True), 2: (0, False)}))
copies("hstack")(partial(_joined_by_rank, {0: (0, True), 1: (0, False), 2: (1, False)}))
copies("column_stack")(partial(_joined_by_rank, {1: (1, True), 2: (1, False)}))
copies("dstack")(partial(_joined_by_rank, {2: (2, True), 3: (2, False)}))


@copies("pad")
def pad(x: Value, pads: list[Dim], mode: str = "constant", value: Any = None) -> Value:
    return x if all(size == 0 for size in pads) else fn.pad(x, pads, mode, float(value or 0))


copies("constant_pad_nd")(lambda x, pads, value=0: pad(x, pads, "constant", value))
copies("reflection_pad1d reflection_pad2d reflection_pad3d")(partial(pad, mode="reflect"))
copies("replication_pad1d replication_pad2d replication_pad3d")(partial(pad, mode="replicate"))


@copies("roll", is_direct=True)
def roll(x: Value, shifts: Any, dims: Any = ()) -> Value:
    shifts, dims = (given if isinstance(given, list | tuple) else [given] for given in (shifts, dims))
    if not dims:
        return roll(x.reshape([x.numel]), shifts, [0]).reshape(x.shape)
    for shift, axis in zip(shifts, dims, strict=True):
        size, shape = x.shape[axis], x.shape
        cut = -shift % size
        x = fn.cat([fn.slice(x, axis, cut, size, 1), fn.slice(x, axis, 0, cut, 1)], axis).reshape(shape)
    return x


def _triangle(keeps: Any, x: Value, diagonal: Dim = 0) -> Value:
    rows, columns = (fn.arange(0, size, 1) for size in x.shape[-2:])
    return fn.where(keeps(columns - fn.unsqueeze(rows, 1), diagonal), x, fn.scalar(0, x.dtype))


copies("tril", is_direct=True)(partial(_triangle, fn.le))
copies("triu", is_direct=True)(partial(_triangle, fn.ge))


@copies("diag_embed")
def diag_embed(x: Value, offset: int = 0, first: int = -2, second: int = -1) -> Value:
    if (offset, first, second) != (0, -2, -1):
        raise Unsupported("with an offset or other axes")
    places = fn.arange(0, x.shape[-1], 1)
    return fn.where(fn.eq(places, fn.unsqueeze(places, 1)), fn.unsqueeze(x, -1), fn.scalar(0, x.dtype))


@copies("diff")
def diff(x: Value, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Value:
    x = cat([part for part in (prepend, x, append) if part is not None], dim) if n else x
    for _ in range(n):
        later, earlier = fn.slice(x, dim, 1, x.shape[dim], 1), fn.slice(x, dim, 0, x.shape[dim] - 1, 1)
        x = fn.ne(later, earlier) if x.dtype == "bool" else later - earlier
    return x


@lowers("glu")
def glu(x: Value, dim: int = -1) -> Value:
    half = x.shape[dim] // 2
    return fn.slice(x, dim, 0, half, 1) * fn.sigmoid(fn.slice(x, dim, half, x.shape[dim], 1))


def _regrouped(x: Value, split: list[Dim], order: list[int], merged: list[Dim]) -> Value:
    """Splits the last three axes, reorders the pieces and merges them again."""
    lead = x.rank - 3
    pieces = fn.permute(x.reshape([*x.shape[:lead], *split]), [*range(lead), *(lead + axis for axis in order)])
    return pieces.reshape([*x.shape[:lead], *merged])


@lowers("pixel_shuffle")
def pixel_shuffle(x: Value, r: int) -> Value:
    c, h, w = x.shape[-3:]
    return _regrouped(x, [c // r**2, r, r, h, w], [0, 3, 1, 4, 2], [c // r**2, h * r, w * r])


@lowers("pixel_unshuffle")
def pixel_unshuffle(x: Value, r: int) -> Value:
    c, h, w = x.shape[-3:]
    return _regrouped(x, [c, h // r, r, w // r, r], [0, 2, 4, 1, 3], [c * r**2, h // r, w // r])


@lowers("channel_shuffle native_channel_shuffle")
def channel_shuffle(x: Value, groups: int) -> Value:
    return x.reshape([x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]]).move(1, 2).reshape(x.shape)


@lowers("as_strided", is_view=True)
def as_strided(x: View, size: list[Dim], stride: list[Dim], offset: Any = None) -> View:
    if not x.is_dense or offset is not None and x.layout().shape != x.memory.value.shape:
        raise Unsupported("on a tensor that is not contiguous")
    places = fn.scalar(offset or 0, "int64")
    for length, step in zip(size, stride, strict=True):
        places = fn.unsqueeze(places, -1) + fn.arange(0, length, 1) * step
    return x.maybe_copied(apply("gather", x.read().reshape([math.prod(x.shape)]), places, axis=0)[0])


@copies("slice_scatter")
def slice_scatter(x: Value, source: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Value:
    return apply("slice_scatter", x, source, (start or 0,), (x.shape[dim] if end is None else end,), (dim,), (step,))[0]


@copies("select_scatter")
def select_scatter(x: Value, source: Value, dim: int, index: Dim) -> Value:
    first = index % x.shape[dim]
    return slice_scatter(x, fn.unsqueeze(source, axis_of(dim, x.rank)), dim, first, first + 1)


@lowers("pad_sequence")
def pad_sequence(parts: list[Value], batch_first: bool = False, value: float = 0, side: str = "right") -> Value:
    longest = parts[0].shape[0]
    for part in parts:
        longest = _native.larger(longest, part.shape[0])
    ends = [[0, longest - part.shape[0]][:: 1 if side == "right" else -1] for part in parts]
    padded = [pad(x, [0, 0] * (x.rank - 1) + end, value=value) for x, end in zip(parts, ends, strict=True)]
    return fn.stack(padded, 0 if batch_first else 1)

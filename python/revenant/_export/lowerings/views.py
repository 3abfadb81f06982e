"""Ops whose results share their operand's memory."""

import math
from functools import partial
from typing import Any

import torch

from revenant import _native
from revenant._export.conditions import OnSizes, is_equal, is_never_negative, negated, require
from revenant._export.engine import moved
from revenant._export.lowerings.registry import Unsupported, axis_of, lowers
from revenant._export.memory import View
from revenant._export.replay import as_dim, is_constant
from revenant._export.scalars import affine_of, difference
from revenant._export.tape import Affine, Dim, Tape, Value, at_sizes, fn
from revenant._export.traced import Traced

view = partial(lowers, is_view=True)
END = 2**63 - 1

view("alias detach lift_fresh resolve_conj resolve_neg positive")(lambda x: x)


@view("permute")
def permute(x: View, dims: Any) -> View:
    order = tuple(axis_of(axis, x.rank) for axis in dims)
    return x if order == tuple(range(x.rank)) else x.then("permute", order)


@view("transpose swapaxes swapdims")
def transpose(x: View, first: int, second: int) -> View:
    first, second = axis_of(first, x.rank), axis_of(second, x.rank)
    return permute(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.rank)])


view("t")(lambda x: transpose(x, 0, -1))
view("mT")(lambda x: transpose(x, -2, -1))
view("numpy_T")(lambda x: permute(x, range(x.rank)[::-1]))
view("movedim.int")(lambda x, source, target: permute(x, moved(x.rank, source, target)))
view("unsqueeze")(lambda x, dim: x.then("unsqueeze", axis_of(dim, x.rank + 1)))
view("unfold", is_direct=True)(lambda x, dimension, size, step: x.then("unfold", dimension, size, step))


@view("squeeze")
def squeeze(x: View, dim: Any = None) -> View:
    axes = range(x.rank) if dim is None else dim if isinstance(dim, list) else [dim]
    for axis in sorted((axis_of(axis, x.rank) for axis in axes), reverse=True) if x.rank else ():
        x = x.then("squeeze", axis) if is_equal(x.shape[axis], 1) else x
    return x


@view("expand broadcast_to")
def expand(x: View, size: Any, implicit: bool = False) -> View:
    return x if tuple(size) == x.shape else x.then("expand", tuple(size))


view("expand_as")(lambda x, other: expand(x, other.shape))


@lowers("broadcast_tensors", takes_tensors=True)
def broadcast_tensors(tensors: list[Traced]) -> list[Traced]:
    common = _native.fake("bool", ())
    for x in tensors:
        common = _native.call("logical_or", (common, _native.fake("bool", x.parts[0].shape)))
    return [Traced(*(expand(part, common.shape) for part in x.parts)) for x in tensors]


@view("view.default _unsafe_view")
def view_(x: View, size: Any) -> View:
    return x if tuple(size) == x.shape else x.then("reshape", tuple(size))


@view("reshape")
def reshape(x: View, shape: Any) -> View:
    viewed = view_(x, shape)

    def is_viewed(layout: _native.Tensor, sizes: Any = None) -> bool:
        return _native.call("reshape", (layout, at_sizes(viewed.shape, sizes))).is_alias_of(layout)

    if not x.memory.is_dense:
        return x if viewed.shape == x.shape else x.maybe_copied(viewed.read())
    return viewed if is_viewed(x.layout()) else x.copied_unless(viewed.read(), is_viewed)


view("view_as")(lambda x, other: view_(x, other.shape))
view("reshape_as")(lambda x, other: reshape(x, other.shape))


@view("contiguous")
def contiguous(x: View) -> View:
    if not x.memory.is_dense:
        return x.maybe_copied(x.read(), is_dense=True)
    return x if x.is_dense else x.copied_unless(x.read(), lambda layout, sizes: layout.is_contiguous())


@view("flatten ravel")
def flatten(x: View, start: int = 0, end: int = -1) -> View:
    start, end = axis_of(start, x.rank), axis_of(end, x.rank) + 1
    return reshape(x, (*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:]))


@view("unflatten")
def unflatten(x: View, dim: int, sizes: list[Dim]) -> View:
    axis = axis_of(dim, x.rank)
    return view_(x, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


@view("select", takes_values=True)
def select(x: View, dim: int, index: Any) -> View:
    packing = x.read().packing
    if packing and packing.padded is None and index == 0:  # The first batch size of a packed sequence is the batch.
        return View.of(fn.scalar(packing.lengths.shape[0], "int64"))
    if isinstance(index, Value):
        return x.then("take", axis_of(dim, x.rank), index, None)
    return x.then("select", axis_of(dim, x.rank), index)


def _window(x: View, axis: int, start: Value, length: Dim) -> View:
    """A slice that moves with a loop. The steps at which Python would cut it short are taken out of the loop."""
    if index := affine_of(start):
        room = negated(index)
        for margin in index, Affine(index.probe, room.slope, room.offset + x.shape[axis] - length):
            if not is_never_negative(margin):
                index.probe.loop.peel(at_start=margin.slope > 0)
    return x.then("take", axis, start, length)


def _bound(bound: Any, size: Dim) -> Dim:
    """Only running may tell whether it counts from the end."""
    if not isinstance(bound, Value) or is_constant(bound):
        return as_dim(bound)
    return as_dim(fn.where(bound < 0, fn.relu(bound + size), bound))


@view("slice", takes_values=True)
def slice_(x: View, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> View:
    axis, start, end = axis_of(dim, x.rank), start or 0, END if end is None else end
    if affine_of(start) and (length := difference(end, start)) is not None and step == 1:
        return _window(x, axis, start, length)
    if (start, end, step) == (0, END, 1):
        return x
    return x.then("slice", axis, _bound(start, x.shape[axis]), _bound(end, x.shape[axis]), step)


@view("narrow", takes_values=True)
def narrow(x: View, dim: int, start: Any, length: Any) -> View:
    axis, length = axis_of(dim, x.rank), as_dim(length)
    if isinstance(start, Value) and Tape.current.probe:
        return x.then("take", axis, start, length)
    start = as_dim(start)
    start = start if OnSizes(start, ">=", 0).decide() else start + x.shape[axis]
    require(x.shape[axis], ">=", start + length, "narrow() must stay within the tensor")
    return x.then("slice", axis, start, start + length, 1)


@view("split_with_sizes unsafe_split_with_sizes split.sizes")
def split_with_sizes(x: View, sizes: list[Dim], dim: int = 0) -> list[View]:
    require(sum(sizes), "==", x.shape[dim], "the parts of split() must add up to the axis")
    return [narrow(x, dim, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


@view("split unsafe_split")
def split(x: View, length: Dim, dim: int = 0) -> list[View]:
    size = x.shape[dim]
    count = max(_native.example_of((size + length - 1) // length) or 0, 1) if length != 0 else 1
    for margin in size - length * (count - 1) - (count > 1), length * count - size:
        require(margin, ">=", 0, "the number of parts must not change")
    return split_with_sizes(x, [length] * (count - 1) + [size - length * (count - 1)], dim)


view("chunk unsafe_chunk")(lambda x, chunks, dim=0: split(x, (x.shape[dim] + chunks - 1) // chunks, dim))


@view("tensor_split.sections tensor_split.indices")
def tensor_split(x: View, places: Any, dim: int = 0) -> list[View]:
    if not isinstance(places, list):
        size = x.shape[dim]
        places = [size // places * i + _native.smaller(size % places, i) for i in range(1, places)]
    return [slice_(x, dim, start, end) for start, end in zip([0, *places], [*places, END], strict=True)]


@view("unbind")
def unbind(x: View, dim: int = 0) -> list[View]:
    if not isinstance(x.shape[dim], int):
        raise Unsupported("along a dynamic axis, except as Tensor.unbind()")
    return [select(x, dim, i) for i in range(x.shape[dim])]


@view("diagonal")
def diagonal(x: View, offset: int = 0, first: int = 0, second: int = 1) -> View:
    axes = [axis_of(first, x.rank), axis_of(second, x.rank)]
    x = permute(x, [axis for axis in range(x.rank) if axis not in axes] + axes)
    rows, columns = x.shape[-2:]
    count = _native.larger(_native.smaller(rows + min(offset, 0), columns - max(offset, 0)), 0)
    if not isinstance(columns, int):
        raise Unsupported("of a matrix of dynamic size")
    start = offset if offset >= 0 else -offset * columns
    return slice_(view_(x, (*x.shape[:-2], rows * columns)), -1, start, start + count * (columns + 1), columns + 1)


@lowers("to type_as", takes_tensors=True)
def to(x: Traced, *args: Any, dtype: Any = None, copy: bool = False) -> Any:
    """Its overloads differ in where the dtype comes, and end in (non_blocking, copy)."""
    dtype = next((a.dtype if isinstance(a, Traced) else a for a in args if isinstance(a, Traced | torch.dtype)), dtype)
    flags = [argument for argument in args if isinstance(argument, bool)]
    if dtype in (None, x.dtype) and not copy and flags[1:] != [True]:
        return Traced(*x.parts)
    dtype = dtype or x.dtype
    name = str(dtype.to_real() if dtype.is_complex else dtype).removeprefix("torch.")
    values = [part.read().to(name) for part in x.parts]
    if dtype.is_complex and len(values) == 1:
        values.append(fn.full(values[0].shape, 0, name))
    return Traced(*(View.of(value, x.parts[0].is_dense) for value in values[: 1 + dtype.is_complex]))


lowers("_to_copy", takes_tensors=True)(partial(to, copy=True))
lowers("real", takes_tensors=True)(lambda x: Traced(x.parts[0]))
lowers("imag", takes_tensors=True)(lambda x: Traced(x.parts[1]))
lowers("view_as_complex", takes_tensors=True)(lambda x: Traced(*(select(x.parts[0], -1, i) for i in (0, 1))))


@lowers("view_as_real", takes_tensors=True)
def view_as_real(x: Traced) -> Traced:
    real, imaginary = x.parts
    if real.parent and real.parent is imaginary.parent and real.parent.peek() is x.read():
        return Traced(real.parent)
    pairs = real.maybe_copied(x.read())
    pairs.link(imaginary)
    return Traced(pairs)


@lowers("conj _conj", takes_tensors=True)
def conj(x: Traced) -> Traced:
    if len(x.parts) == 1:
        return Traced(*x.parts)
    return Traced(*(part.maybe_copied(-part.read() if i else part.read()) for i, part in enumerate(x.parts)))

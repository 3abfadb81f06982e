"""Ops that pick or replace elements by index or by mask."""

import math
from functools import partial, reduce
from typing import Any

from revenant._export.lowerings.reductions import sort
from revenant._export.lowerings.registry import Unsupported, axis_of, lowers
from revenant._export.replay import as_dim
from revenant._export.tape import Dim, Value, apply, fn

picks = partial(lowers, is_per_part=True)
REDUCTIONS = {
    None: "replace",
    "add": "add",
    "sum": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}

picks("index_select")(lambda x, dim, index: fn.index_select(x, dim, index.reshape([index.numel])))
picks("gather")(lambda x, dim, index, sparse_grad=False: fn.gather(x, dim, index))
picks("take")(lambda x, index: apply("gather", x.reshape([x.numel]), index, axis=0)[0])
lowers("embedding", is_dense=True)(lambda weight, indices, *training_only: fn.embedding(indices, weight))


def common_shape(values: list[Value]) -> tuple[Dim, ...]:
    return reduce(fn.mul, values).shape


@picks("take_along_dim")
def take_along_dim(x: Value, index: Value, dim: int | None = None) -> Value:
    if dim is None:
        return fn.gather(x.reshape([x.numel]), 0, index.reshape([index.numel]))
    axis = axis_of(dim, x.rank)
    shape = common_shape([fn.amax(part, [axis], True) for part in (x, index)])
    x, index = (part.expand((*shape[:axis], part.shape[axis], *shape[axis + 1 :])) for part in (x, index))
    return fn.gather(x, axis, index)


def places_of(mask: Value) -> Value:
    """Where the true elements lie, counted over all axes."""
    flat = mask.reshape([mask.numel]).to("bool")
    count = as_dim(fn.sum(flat, [0], False))
    # The false ones all go to a spare place at the end.
    targets = fn.where(flat, fn.cumsum(flat.to("int64"), 0) - 1, count)
    places = apply("scatter_elements", fn.full([count + 1], 0, "int64"), targets, fn.arange(0, mask.numel, 1))[0]
    return fn.slice(places, 0, 0, count, 1)


@lowers("nonzero_numpy where.default")
def coordinates_of(mask: Value) -> list[Value]:
    places, coordinates = places_of(mask), []
    for size in reversed(mask.shape[1:]):
        coordinates.append(fn.remainder(places, size))
        places = apply("binary", places, fn.scalar(size, "int64"), kind="div")[0]
    return [places, *reversed(coordinates)]


lowers("nonzero argwhere")(lambda mask: fn.slice(fn.stack(coordinates_of(mask), 1), 1, 0, mask.rank, 1))


@picks("masked_select")
def masked_select(x: Value, mask: Value) -> Value:
    x = x.expand(common_shape([x, mask]))
    return fn.index_select(x.reshape([x.numel]), 0, places_of(mask.expand(x.shape)))


@picks("masked_scatter")
def masked_scatter(x: Value, mask: Value, source: Value) -> Value:
    flat = mask.expand(x.shape).reshape([x.numel])
    places = fn.relu(fn.cumsum(flat.to("int64"), 0) - 1)
    padded = fn.pad(source.reshape([source.numel]), [0, 1], "constant", 0.0)  # It may be empty.
    return fn.where(mask, fn.index_select(padded, 0, places).reshape(x.shape), x)


def _by_axis(x: Value, indices: list[Value | None]) -> dict[int, Value]:
    """The integer index of each axis that has one."""
    found: dict[int, Value] = {}
    axis = 0
    for index in indices:
        if index is not None and index.dtype in ("bool", "uint8"):
            columns = coordinates_of(index.reshape(x.shape[axis : axis + index.rank]))
        else:
            columns = [] if index is None else [index.to("int64")]
        found.update(enumerate(columns, axis))
        axis += len(columns) or 1
    return found


def _coordinates(x: Value, found: dict[int, Value]) -> tuple[list[int], Value, list[int]]:
    """x's axes with the indexed ones first; the rows of indices; and the order of axes that PyTorch then shows."""
    shape = common_shape(list(found.values()))
    rest = [axis for axis in range(x.rank) if axis not in found]
    # Indices of neighbouring axes keep their place. Others go to the front.
    first = min(found) if max(found) - min(found) + 1 == len(found) else 0
    shown = [
        *range(len(shape), len(shape) + first),
        *range(len(shape)),
        *range(len(shape) + first, len(shape) + len(rest)),
    ]
    return [*found, *rest], fn.stack([index.expand(shape) for index in found.values()], -1), shown


def _permuted(x: Value, order: list[int]) -> Value:
    return x if order == sorted(order) else fn.permute(x, order)


def _restored(x: Value, order: list[int]) -> Value:
    return _permuted(x, [order.index(axis) for axis in range(len(order))])


@picks("index _unsafe_index")
def index(x: Value, indices: list[Value | None]) -> Value:
    found = _by_axis(x, indices)
    if len(found) == 1:
        return apply("gather", x, *found.values(), axis=min(found))[0]
    order, rows, shown = _coordinates(x, found)
    return _permuted(apply("gather_nd", _permuted(x, order), rows)[0], shown)


@picks("index_put _unsafe_index_put")
def index_put(x: Value, indices: list[Value | None], values: Value, accumulate: bool = False) -> Value:
    mask, values = indices[-1], values.to(x.dtype)
    if mask and mask.dtype == "bool" and not any(indices[:-1]) and values.numel == 1 and not accumulate:
        mask = mask.reshape([*x.shape[len(indices) - 1 :][: mask.rank], *[1] * (x.rank - mask.rank - len(indices) + 1)])
        return fn.where(mask, values.reshape(()), x)
    order, rows, shown = _coordinates(x, _by_axis(x, indices))
    whole = _permuted(x, order)
    shape = (*rows.shape[:-1], *whole.shape[rows.shape[-1] :])
    while values.rank > len(shape):
        values = fn.squeeze(values, 0)
    updates = _restored(values.expand([shape[axis] for axis in shown]), shown)
    return _restored(apply("scatter_nd", whole, rows, updates, reduction="add" if accumulate else "replace")[0], order)


@lowers("scatter", takes_values=True)
def scatter(x: Value, dim: int, index: Value, source: Any, reduce: str | None = None) -> Value:
    if not isinstance(source, Value) or source.rank < index.rank:
        source = fn.full(index.shape, source, x.dtype)
    for axis, size in enumerate(index.shape):
        source = source if source.shape[axis] == size else fn.slice(source, axis, 0, size, 1)
    return apply("scatter_elements", x, index, source, axis=dim, reduction=REDUCTIONS[reduce])[0]


picks("scatter_add")(partial(scatter, reduce="add"))


@lowers("scatter_reduce")
def scatter_reduce(x: Value, dim: int, index: Value, source: Value, reduce: str, include_self: bool = True) -> Value:
    if not include_self:
        neutral = {"prod": 1, "amax": -math.inf, "amin": math.inf}.get(reduce, 0)
        x = scatter(x, dim, index, neutral > 0 if x.dtype == "bool" else neutral)
    if reduce != "mean":
        return scatter(x, dim, index, source, reduce)
    if not x.is_floating:
        raise Unsupported("as a mean of integers")
    counts = scatter(fn.full(x.shape, int(include_self), x.dtype), dim, index, 1, "add")
    return scatter(x, dim, index, source, "add") / fn.maximum(counts, 1)


def _on_axis(x: Value, dim: int, index: Value) -> list[Value | None]:
    return [*[None] * axis_of(dim, x.rank), index.reshape([index.numel])]


picks("index_add")(lambda x, dim, index, source, alpha=1: index_put(x, _on_axis(x, dim, index), source * alpha, True))
picks("index_copy")(lambda x, dim, index, source: index_put(x, _on_axis(x, dim, index), source))
lowers("index_fill")(lambda x, dim, index, value: index_put(x, _on_axis(x, dim, index), fn.scalar(value, x.dtype)))


@lowers("one_hot", is_direct=True)
def one_hot(x: Value, num_classes: Dim = -1) -> Value:
    count = as_dim(fn.amax(x, [], False) + 1) if num_classes == -1 else num_classes
    classes = fn.arange(0, count, 1)
    checked = apply("gather", classes, x, refuse_negative=True)[0]  # A class out of range is an error.
    return fn.eq(fn.unsqueeze(checked, -1), classes).to("int64")


lowers("isin.Tensor_Tensor")(
    lambda x, tests, assume_unique=False, invert=False: fn.ne(
        fn.any(fn.eq(fn.unsqueeze(x, -1), tests.reshape([tests.numel])), [-1], False), invert
    )
)


@picks("repeat_interleave.self_int repeat_interleave.self_Tensor")
def repeat_interleave(x: Value, repeats: Any, dim: int | None = None, output_size: Dim = None) -> Value:
    x, axis = (x.reshape([x.numel]), 0) if dim is None else (x, axis_of(dim, x.rank))
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if not isinstance(repeats, Value):
        return (
            fn.unsqueeze(x, axis + 1)
            .expand((*before, size, repeats, *after))
            .reshape((*before, size * repeats, *after))
        )
    ends = fn.cumsum(repeats.to("int64").expand([size]), 0)
    total = as_dim(fn.select(ends, 0, size - 1)) if output_size is None else output_size
    # Each place takes the element whose number is that of the ends which it has passed.
    passed = scatter(fn.full([total + 1], 0, "int64"), 0, ends, 1, "add")
    return fn.index_select(x, axis, fn.slice(fn.cumsum(passed, 0), 0, 0, total, 1))


@lowers("unique_consecutive")
def unique_consecutive(x: Value, return_inverse: bool = False, return_counts: bool = False, dim: Any = None) -> Any:
    if dim is not None and x.rank > 1:
        raise Unsupported("along an axis")
    flat = x.reshape([x.numel])
    changes = fn.ne(fn.slice(flat, 0, 1, x.numel, 1), fn.slice(flat, 0, 0, x.numel - 1, 1))
    is_first = fn.pad(changes, [1, 0], "constant", 1.0)
    starts = places_of(is_first)
    ends = fn.cat([fn.slice(starts, 0, 1, x.numel, 1), fn.full([1], x.numel, "int64")], 0)
    inverse = (fn.cumsum(is_first.to("int64"), 0) - 1).reshape(x.shape)
    return fn.index_select(flat, 0, starts), inverse, ends.reshape(starts.shape) - starts


@lowers("_unique2")
def unique(x: Value, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False) -> Any:
    ordered, places = sort(x.reshape([x.numel]))
    values, inverse, counts = unique_consecutive(ordered)
    return values, scatter(inverse, 0, places, inverse).reshape(x.shape), counts


@lowers("bincount", is_direct=True)
def bincount(x: Value, weights: Value | None = None, minlength: Dim = 0) -> Value:
    count = as_dim(fn.maximum(fn.amax(x.to("int64"), [], False) + 1, minlength))
    dtype = "int64" if weights is None else weights.dtype if weights.dtype == "float32" else "float64"
    return scatter(fn.full([count], 0, dtype), 0, x.to("int64"), weights.to(dtype) if weights else 1, "add")


@lowers("embedding_bag")
def embedding_bag(
    weight: Value,
    indices: Value,
    offsets: Value,
    scales_gradient: bool = False,
    mode: int = 0,
    sparse: bool = False,
    factors: Value | None = None,
    has_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Value, ...]:
    rows = fn.embedding(indices, weight)
    rows = rows if factors is None else rows * fn.unsqueeze(factors, 1)
    count = offsets.shape[0] - has_last_offset
    starts = scatter(fn.full([indices.numel + 1], 0, "int64"), 0, offsets.to("int64"), 1, "add")
    bags = fn.slice(fn.cumsum(starts, 0), 0, 0, indices.numel, 1) - 1
    if padding_idx is not None:  # Padding goes to a spare bag.
        bags = fn.where(fn.eq(indices, padding_idx % weight.shape[0]), count, bags)
    zeros = fn.full([count + 1, weight.shape[1]], 0, weight.dtype)
    pooled = scatter_reduce(
        zeros, 0, fn.unsqueeze(bags, 1).expand(rows.shape), rows, ["sum", "mean", "amax"][mode], False
    )
    return fn.slice(pooled, 0, 0, count, 1), bags, bags, bags  # The other three serve gradients.

"""Ops that combine or order the elements along axes."""

import math
from functools import partial
from typing import Any

from revenant._export.conditions import OnData, is_equal
from revenant._export.lowerings.elementwise import floating, is_infinite, is_nan, isclose, widened
from revenant._export.lowerings.registry import Unsupported, axis_of, lowers
from revenant._export.scalars import item, symbolic
from revenant._export.tape import Dim, Value, apply, emit, fn


def axes_of(x: Value, dim: Any) -> list[int]:
    """No axes stand for all of them."""
    if dim is None or dim == [] or x.rank == 0:
        return list(range(x.rank))
    return [axis_of(axis, x.rank) for axis in (dim if isinstance(dim, list) else [dim])]


def count_of(x: Value, dim: Any) -> Dim:
    return math.prod(x.shape[axis] for axis in axes_of(x, dim))


def same_shape(a: Value, b: Value) -> bool:
    return a.rank == b.rank and all(map(is_equal, a.shape, b.shape))


def reduce(name: str, x: Value, dim: Any = None, keepdim: bool = False, dtype: str | None = None) -> Value:
    return emit(name, x.to(dtype), axes_of(x, dim), keepdim).to(dtype)


lowers("sum", is_per_part=True)(partial(reduce, "sum"))
lowers("mean", is_per_part=True)(partial(reduce, "mean"))
lowers("prod")(partial(reduce, "prod"))
lowers("amax max.default")(partial(reduce, "amax"))
lowers("amin min.default")(partial(reduce, "amin"))
lowers("any _is_any_true")(partial(reduce, "any"))
lowers("all _is_all_true")(partial(reduce, "all"))
lowers("aminmax")(lambda x, dim=None, keepdim=False: tuple(reduce(name, x, dim, keepdim) for name in ("amin", "amax")))
lowers("count_nonzero")(lambda x, dim=None: reduce("sum", x.to("bool"), dim))
lowers("nansum")(lambda x, *args, **kwargs: reduce("sum", fn.where(is_nan(x), 0, x), *args, **kwargs))
lowers("item _local_scalar_dense")(item)
lowers("is_nonzero")(lambda x: OnData(x.reshape(()).to("bool")).decide())
lowers("equal")(lambda a, b: same_shape(a, b) and OnData(reduce("all", fn.eq(a, b))).decide())
lowers("allclose")(lambda *args, **kwargs: bool(symbolic(OnData(reduce("all", isclose(*args, **kwargs))))))


def _place_of(name: str, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    x = x.to("uint8") if x.dtype == "bool" else x
    if dim is None or x.rank == 0:
        return emit(name, x.reshape([x.numel]), 0, False).reshape([1] * x.rank * keepdim)
    return emit(name, x, dim, keepdim)


def _extreme(name: str, x: Value, dim: int, keepdim: bool = False) -> tuple[Value, Value]:
    return reduce(f"a{name}", x, dim, keepdim), _place_of(f"arg{name}", x, dim, keepdim)


for _name in "max", "min":
    lowers(f"arg{_name}")(partial(_place_of, f"arg{_name}"))
    lowers(f"{_name}.dim")(partial(_extreme, _name))


def variance(x: Value, dim: Any = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None) -> Value:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    centred = widened(x) - reduce("mean", widened(x), dim, True)
    freedom = fn.relu(
        fn.scalar(count_of(x, dim), centred.dtype) - (int(unbiased) if correction is None else correction)
    )
    return (reduce("sum", centred * centred, dim, keepdim) / freedom).to(x.dtype)


def _with_mean(
    finish: Any, x: Value, dim: Any = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None
) -> Any:
    spread = finish(variance(x, dim, unbiased, keepdim, correction))
    return spread, reduce("mean", x, None if isinstance(dim, bool) else dim, keepdim)


lowers("var")(variance)
lowers("std")(lambda *args, **kwargs: fn.sqrt(variance(*args, **kwargs)))
lowers("var_mean")(partial(_with_mean, lambda spread: spread))
lowers("std_mean")(partial(_with_mean, fn.sqrt))


@lowers("linalg_vector_norm norm")
def norm(x: Value, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: str | None = None) -> Value:
    x = x.to(dtype)
    if ord in (2, None):
        return reduce("norm", x, dim, keepdim)
    if math.isinf(ord):
        return reduce("amax" if ord > 0 else "amin", fn.abs(x), dim, keepdim)
    if ord in (0, 1):
        return reduce("sum", fn.abs(x) if ord else fn.ne(x, 0).to(x.dtype), dim, keepdim)
    return fn.pow(reduce("sum", fn.pow(fn.abs(x), ord), dim, keepdim), 1 / ord)


@lowers("linalg_norm")
def linalg_norm(x: Value, ord: Any = None, dim: Any = None, keepdim: bool = False, dtype: str | None = None) -> Value:
    if ord not in (None, "fro") and len(axes_of(x, dim)) != 1:
        raise Unsupported("as a matrix norm other than Frobenius's")
    return norm(x, 2 if ord == "fro" else ord, dim, keepdim, dtype)


lowers("frobenius_norm")(lambda x, dim, keepdim=False: norm(x, 2, dim, keepdim))


@lowers("logsumexp")
def logsumexp(x: Value, dim: Any, keepdim: bool = False) -> Value:
    top = reduce("amax", x := floating(x), dim, True)
    top = fn.where(is_infinite(top), 0.0, top)
    total = fn.log(reduce("sum", fn.exp(x - top), dim, keepdim))
    return total + top.reshape(total.shape)


def along(function: Any, x: Value, dim: int) -> Value:
    """PyTorch lets a tensor with no axes pass for a vector."""
    return function(x, axis_of(dim, x.rank)) if x.rank else function(x.reshape([1]), 0).reshape(())


def _accumulated(x: Value, dtype: str | None) -> Value:
    return x.to(dtype or (None if x.is_floating else "int64"))


lowers("softmax special_softmax", is_dense=True)(lambda x, dim, dtype=None: along(fn.softmax, x.to(dtype), dim))
lowers("log_softmax special_log_softmax", is_dense=True)(
    lambda x, dim, dtype=None: along(fn.log_softmax, x.to(dtype), dim)
)
lowers("_softmax", is_dense=True)(lambda x, dim, half_to_float: along(fn.softmax, x, dim))
lowers("_log_softmax", is_dense=True)(lambda x, dim, half_to_float: along(fn.log_softmax, x, dim))
lowers("cumsum", is_per_part=True)(lambda x, dim, dtype=None: along(fn.cumsum, _accumulated(x, dtype), dim).to(dtype))


def _running(combine: str, start: Any, x: Value, dim: int) -> Value:
    return along(lambda x, axis: fn.running(x, axis, combine, start), x, dim)


def _running_total(combine: str, start: Any, x: Value, dim: int) -> Value:
    """PyTorch keeps the total in float64. In float32 it would stall over a long signal."""
    is_float = x.dtype in ("float32", "float16", "bfloat16")
    return _running(combine, start, x.to("float64") if is_float else x, dim).to(x.dtype)


lowers("cumprod")(lambda x, dim, dtype=None: _running_total("mul", 1, _accumulated(x, dtype), dim))
lowers("logcumsumexp")(partial(_running_total, "logaddexp", -math.inf))


def _running_extreme(combine: str, start: float, x: Value, dim: int) -> tuple[Value, Value]:
    values = _running(combine, start > 0 if x.dtype == "bool" else start, x, dim)
    places = along(lambda x, axis: fn.arange(0, x.shape[axis], 1).reshape([-1] + [1] * (x.rank - axis - 1)), x, dim)
    return values, _running("maximum", 0, fn.where(fn.eq(x, values) | is_nan(x), places, 0), dim)


lowers("cummax")(partial(_running_extreme, "maximum", -math.inf))
lowers("cummin")(partial(_running_extreme, "minimum", math.inf))


@lowers("topk")
def topk(x: Value, k: Dim, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Value, Value]:
    values, places = apply("topk", x.to("uint8") if x.dtype == "bool" else x, (k,), axis=dim, largest=largest)
    return values.to(x.dtype), places


@lowers("sort")
def sort(x: Value, dim: int = -1, descending: bool = False, stable: Any = None) -> tuple[Value, Value]:
    return topk(x, x.shape[dim], dim, descending)


lowers("argsort")(lambda *args, **kwargs: sort(*args, **kwargs)[1])


@lowers("kthvalue")
def kthvalue(x: Value, k: Dim, dim: int = -1, keepdim: bool = False) -> tuple[Value, ...]:
    picked = [fn.select(part, dim, k - 1) for part in topk(x, k, dim, largest=False)]
    return tuple(fn.unsqueeze(part, axis_of(dim, x.rank)) if keepdim else part for part in picked)


@lowers("median")
def median(x: Value, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return median(x.reshape([x.numel]), 0)[0]
    middle = kthvalue(x, (x.shape[dim] + 1) // 2, dim, keepdim)
    top = _extreme("max", x, dim, keepdim)  # NaN, if there is one, which then is the median too.
    return tuple(fn.where(is_nan(top[0]), a, b) for a, b in zip(top, middle, strict=True))


def _quantile(
    skips_nan: bool, x: Value, q: Any, dim: int | None = None, keepdim: bool = False, interpolation: str = "linear"
) -> Value:
    q = q if isinstance(q, Value) else fn.scalar(q, x.dtype)
    ordered = sort(x.reshape([x.numel]) if dim is None or not x.rank else x.move(dim, -1))[0]  # NaN comes last.
    last = fn.relu(reduce("sum", ~is_nan(ordered), -1, True) - 1)
    places = q.reshape([q.numel]) * last
    if not skips_nan:
        places = fn.where(reduce("any", is_nan(ordered), -1, True), ordered.shape[-1] - 1, places)
    nearest = {"lower": fn.floor, "higher": fn.ceil, "nearest": fn.round}.get(interpolation)
    below, above = (fn.gather(ordered, -1, (nearest or way)(places).to("int64")) for way in (fn.floor, fn.ceil))
    y = (
        below
        if nearest
        else below + (above - below) * (0.5 if interpolation == "midpoint" else places - fn.floor(places))
    )
    return y.move(-1, 0).reshape((*q.shape, *reduce("amax", x, dim, keepdim).shape))


lowers("quantile")(partial(_quantile, False))
lowers("nanquantile")(partial(_quantile, True))


@lowers("nanmedian")
def nanmedian(x: Value, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return nanmedian(x.reshape([x.numel]), 0)[0]
    middle = (fn.relu(reduce("sum", ~is_nan(x), dim, True) - 1) / 2).to("int64")
    picked = [fn.gather(part, dim, middle) for part in sort(x, dim)]
    return tuple(part if keepdim else fn.squeeze(part, dim) for part in picked)


@lowers("searchsorted")
def searchsorted(
    edges: Value, x: Any, out_int32: bool = False, right: bool = False, side: Any = None, sorter: Any = None
) -> Value:
    if sorter is not None:
        raise Unsupported("with a sorter")
    edges = fn.unsqueeze(edges, -2) if edges.rank > 1 else edges
    x = fn.unsqueeze(x, -1) if isinstance(x, Value) else x
    is_below = ~(edges > x) if right or side == "right" else ~fn.ge(edges, x)
    return reduce("sum", is_below, -1).to("int32" if out_int32 else "int64")


lowers("bucketize")(lambda x, edges, **options: searchsorted(edges, x, **options))

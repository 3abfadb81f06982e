"""Ops that make a tensor from sizes and numbers."""

import math
from functools import partial
from typing import Any

import torch

from revenant import _native
from revenant._export.lowerings.registry import Unsupported, lowers
from revenant._export.replay import as_dim
from revenant._export.scalars import is_dim
from revenant._export.tape import Dim, Value, fn

makes = partial(lowers, is_dense=True)


def default_dtype() -> str:
    return str(torch.get_default_dtype()).removeprefix("torch.")


def _dtype_for(number: Any) -> str:
    if isinstance(number, Value):
        return default_dtype() if number.is_floating else number.dtype
    return "bool" if isinstance(number, bool) else "int64" if is_dim(number) else default_dtype()


@makes("full", takes_values=True)
def full(size: Any, value: Any, dtype: str | None = None) -> Value:
    return fn.full([as_dim(length) for length in size], value, dtype or _dtype_for(value))


@lowers("full_like fill", takes_values=True)
def full_like(x: Value, value: Any, dtype: str | None = None) -> Value:
    return full(x.shape, value, dtype or x.dtype)


makes("new_full", takes_values=True)(lambda x, size, value, dtype=None: full(size, value, dtype or x.dtype))
makes("scalar_tensor", takes_values=True)(lambda value, dtype=None: fn.scalar(value, dtype or default_dtype()))


def _filled_with(value: int, names: str, is_per_part: bool) -> None:
    for name in names.split():
        makes(name, is_per_part=is_per_part)(
            lambda size, dtype=None, names=None: full(size, value, dtype or default_dtype())
        )
        makes(f"new_{name}", is_per_part=is_per_part)(lambda x, size, dtype=None: full(size, value, dtype or x.dtype))
        lowers(f"{name}_like", is_per_part=is_per_part)(partial(full_like, value=value))


_filled_with(0, "zeros empty", is_per_part=True)  # A graph must define every value.
_filled_with(1, "ones", is_per_part=False)
lowers("zero", is_per_part=True)(partial(full_like, value=0))
lowers("empty_strided")(lambda size, stride, dtype=None: full(size, 0, dtype or default_dtype()))


def _only_if_symbolic(*numbers: Any) -> None:
    """With plain numbers PyTorch computes the result, which is then its own to the last bit."""
    if not any(isinstance(number, Value | _native.Size) for number in numbers):
        raise Unsupported("")


def _float64(number: Any) -> Value:
    return number.to("float64") if isinstance(number, Value) else fn.scalar(number, "float64")


@makes("arange", takes_values=True, is_direct=True)
def arange(*bounds: Any, step: Any = 1, dtype: str | None = None) -> Value:
    start, end, step = (0, bounds[0], step) if len(bounds) == 1 else (*bounds, step)[:3]
    _only_if_symbolic(start, end, step)
    if not any("float" in _dtype_for(number) for number in (start, end, step)):
        start, end, step = map(as_dim, (start, end, step))
        if isinstance(step, int):
            return fn.arange(start, end, step).to(dtype)
        return (fn.arange(0, (end - start + step - 1) // step, 1) * step + start).to(dtype)
    whole = [int(n) if isinstance(n, float) and n.is_integer() else n for n in (start, end, step)]
    if all(map(is_dim, whole)):
        return arange(*whole, dtype=dtype or default_dtype())
    count = as_dim(fn.ceil((_float64(end) - start) / step).to("int64"))
    return (fn.arange(0, count, 1).to("float64") * step + start).to(dtype or default_dtype())


@makes("linspace", takes_values=True, is_direct=True)
def linspace(start: Any, end: Any, steps: Any, dtype: str | None = None) -> Value:
    _only_if_symbolic(start, end, steps)
    count = as_dim(steps)
    step = (_float64(end) - start) / _native.larger(count - 1, 1)
    return (fn.arange(0, count, 1).to("float64") * step + start).to(dtype or default_dtype())


@makes("eye", is_direct=True)
def eye(n: Dim, m: Dim = None, dtype: str | None = None) -> Value:
    rows, columns = fn.arange(0, n, 1), fn.arange(0, n if m is None else m, 1)
    return fn.eq(fn.unsqueeze(rows, 1), columns).to(dtype or default_dtype())


def _cosine_window(
    terms: list[float], length: Dim, periodic: bool = True, *others: Any, dtype: str | None = None
) -> Value:
    _only_if_symbolic(length)
    if others:
        raise Unsupported("with its own coefficients and a dynamic length")
    angles = fn.arange(0, length, 1).to("float64") * (2 * math.pi) / (length if periodic else length - 1)
    window = sum(fn.cos(angles * i) * term for i, term in enumerate(terms))
    return fn.where(fn.eq(fn.scalar(length, "int64"), 1), 1.0, window).to(dtype or default_dtype())


for _name, _terms in ("hann", [0.5, -0.5]), ("hamming", [0.54, -0.46]), ("blackman", [0.42, -0.5, 0.08]):
    makes(f"{_name}_window", is_direct=True)(partial(_cosine_window, _terms))

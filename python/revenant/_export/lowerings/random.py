"""Random numbers, which follow from a seed that the program keeps as state. They are not PyTorch's."""

import math
from functools import partial
from typing import Any

from revenant._export.lowerings.creation import default_dtype
from revenant._export.lowerings.layers import TRAINING
from revenant._export.lowerings.reductions import topk
from revenant._export.lowerings.registry import Unsupported, lowers
from revenant._export.memory import View
from revenant._export.refusal import refusal
from revenant._export.tape import Dim, Tape, Value, apply, fn

SEED_STRIDE = 0x1E3779B97F4A7  # Large, so that nearby seeds do not meet.


def draw(normal: bool, size: Any, dtype: str | None = None) -> Value:
    tape = Tape.current
    numbers = apply("random", tape.seed, tuple(size), normal=normal)[0]
    tape.seed += SEED_STRIDE
    return numbers.to(dtype or default_dtype())


def draw_like(normal: bool, x: Value, dtype: str | None = None) -> Value:
    return draw(normal, x.shape, dtype or x.dtype)


def _exponential(size: Any) -> Value:
    """Never 0, so that its logarithm and its reciprocal are finite."""
    return fn.maximum(-fn.log(1 - draw(False, size, "float32")), 2.0**-25)


for _name, _normal in ("rand", False), ("randn", True):
    lowers(_name)(partial(draw, _normal))
    lowers(f"{_name}_like")(partial(draw_like, _normal))
lowers("uniform")(lambda x, low=0.0, high=1.0: draw_like(False, x) * (high - low) + low)
lowers("normal_ normal_functional")(lambda x, mean=0.0, std=1.0: draw_like(True, x) * std + mean)
lowers("exponential")(lambda x, rate=1.0: (_exponential(x.shape) / rate).to(x.dtype))
lowers("randperm")(lambda n, dtype=None: topk(draw(False, [n]), n)[1].to(dtype))


@lowers("normal")
def normal(mean: Any, std: Any = 1.0, size: Any = None, dtype: str | None = None) -> Value:
    return (draw_like(True, fn.mul(mean, std)) if size is None else draw(True, size, dtype)) * std + mean


@lowers("bernoulli")
def bernoulli(x: Value, p: Any = None) -> Value:
    return (draw(False, x.shape) < (x if p is None else p)).to(x.dtype)


lowers("bernoulli_")(lambda x, p=0.5: bernoulli(x, p))


def _integers(size: Any, bounds: tuple[Dim, ...], dtype: str | None) -> Value:
    low, high = bounds if len(bounds) == 2 else (0, bounds[0])
    fraction = draw(False, size, "float64") + draw(False, size, "float64") * 2.0**-24  # One draw has 24 bits.
    return ((fraction * (high - low)).to("int64") + low).to(dtype)


lowers("randint")(lambda *given, dtype=None: _integers(given[-1], given[:-1], dtype))
lowers("randint_like")(lambda x, *bounds, dtype=None: _integers(x.shape, bounds, dtype or x.dtype))


@lowers("multinomial")
def multinomial(weights: Value, count: Dim, replacement: bool = False) -> Value:
    # The largest weight over an exponential number wins with a chance in proportion to it.
    if replacement:
        noise = _exponential((*weights.shape[:-1], count, weights.shape[-1]))
        return fn.argmax(fn.unsqueeze(weights, -2) / noise, -1, False)
    return topk(weights / _exponential(weights.shape), count)[1]


@lowers("_standard_gamma")
def gamma(shape: Value) -> Value:
    """By Marsaglia and Tsang's method. A try succeeds 95 times in 100, so eight all but never fail."""
    size = (*shape.shape, 8)
    d = fn.unsqueeze(fn.where(shape < 1, shape + 1, shape) - 1 / 3, -1)
    z = draw(True, size, shape.dtype)
    v = fn.pow(z / fn.sqrt(d * 9) + 1, 3)
    succeeds = (v > 0) & (-_exponential(size) < z * z / 2 + d - d * v + d * fn.log(v))
    sample = fn.squeeze(fn.gather(d * v, -1, fn.argmax(succeeds.to("uint8"), -1, True)), -1)
    return fn.where(shape < 1, sample * fn.exp(-_exponential(shape.shape) / shape), sample).to(shape.dtype)


def check_deliberate() -> None:
    """Dropout that a module keeps on after .eval() is part of the model."""
    if Tape.current.is_training:
        raise refusal(f"this dropout is active. {TRAINING}")


def dropout(x: Value, p: float, shape: Any = None) -> Value:
    check_deliberate()
    return x * (draw(False, shape or x.shape) < 1 - p).to(x.dtype) * (1 / (1 - p) if p < 1 else 0)


def _dropout(rank: float, x: View, p: float, train: bool) -> View:
    """It drops along the first `rank` axes."""
    if not train or p == 0:
        return x
    if not rank:
        check_deliberate()
        raise Unsupported("while it is active")
    return View.of(dropout(x.read(), p, [size if axis < rank else 1 for axis, size in enumerate(x.shape)]), False)


lowers("dropout", is_view=True)(partial(_dropout, math.inf))
lowers("feature_dropout", is_view=True)(partial(_dropout, 2))
lowers("alpha_dropout feature_alpha_dropout", is_view=True)(partial(_dropout, 0))

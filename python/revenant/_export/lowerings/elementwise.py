"""Arithmetic, comparisons and activations."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from revenant._export.lowerings.registry import Unsupported, lowers
from revenant._export.tape import Value, apply, emit, fn

elementwise = partial(lowers, takes_values=True)

for _name in "abs neg sign floor ceil relu mul remainder pow maximum minimum eq ne lt le gt ge prelu".split():
    elementwise(_name)(partial(emit, _name))


def floating(x: Any) -> Value:
    default = str(torch.get_default_dtype()).removeprefix("torch.")
    return fn.scalar(x, default) if not isinstance(x, Value) else x if x.is_floating else x.to(default)


def widened(x: Value) -> Value:
    return x.to("float32") if x.dtype in ("float16", "bfloat16") else x


def of_floats(names: str) -> Callable[[Any], Any]:
    """For a formula of several ops, which in half precision must round only once."""

    def register(formula: Any) -> Any:
        def lower(x: Value, *args: Any, **kwargs: Any) -> Value:
            return formula(widened(x := floating(x)), *args, **kwargs).to(x.dtype)

        elementwise(names)(lower)
        return formula

    return register


for _name in "exp log sqrt rsqrt reciprocal sin cos tan asin acos atan sinh cosh asinh acosh atanh erf".split():
    of_floats(_name)(partial(emit, _name))
for _name in "sigmoid tanh silu mish hardsigmoid hardswish".split():
    of_floats(_name)(partial(emit, _name))


def promoted(a: Any, b: Any) -> tuple[Value, Value]:
    dtype = fn.mul(a, b).dtype
    first, second = (x.to(dtype) if isinstance(x, Value) else fn.scalar(x, dtype) for x in (a, b))
    return first, second


def _scaled(x: Any, factor: Any) -> Any:
    return x if factor == 1 else x * factor


elementwise("add")(lambda a, b, alpha=1: fn.add(a, _scaled(b, alpha)))
elementwise("sub")(lambda a, b, alpha=1: fn.sub(a, _scaled(b, alpha)))
elementwise("rsub")(lambda a, b, alpha=1: fn.sub(b, _scaled(a, alpha)))
elementwise("max.other")(fn.maximum)
elementwise("min.other")(fn.minimum)
elementwise("sgn")(fn.sign)
elementwise("square")(lambda x: x.to("int64") if x.dtype == "bool" else x * x)
elementwise("atan2")(lambda y, x: fn.atan2(floating(y), floating(x)))
elementwise("addcmul")(lambda x, a, b, value=1: x + _scaled(a, value) * b)
elementwise("addcdiv")(lambda x, a, b, value=1: x + _scaled(a, value) / b)
elementwise("hypot")(lambda a, b: fn.sqrt(fn.pow(a.to("float64"), 2) + fn.pow(b.to("float64"), 2)).to((a * b).dtype))
elementwise("heaviside")(lambda x, at_zero: fn.where(fn.eq(x, 0), at_zero, (x > 0).to(x.dtype)))


@elementwise("signbit")
def has_minus(x: Any) -> Value:
    return (floating(x) < 0) | (fn.reciprocal(floating(x)) < 0)


elementwise("copysign")(lambda a, b: fn.where(has_minus(b), -fn.abs(floating(a)), fn.abs(floating(a))))


@elementwise("lerp")
def lerp(start: Value, end: Value, weight: Any) -> Value:
    return start + (end - start) * weight


@elementwise("fmod")
def fmod(a: Any, b: Any) -> Value:
    return apply("binary", *promoted(a, b), kind="fmod")[0]


@elementwise("trunc")
def trunc(x: Value) -> Value:
    return fn.where(x < 0, fn.ceil(x), fn.floor(x)) if x.is_floating else x


@elementwise("div")
def div(a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return fn.div(a, b)
    a, b = promoted(a, b)
    if not a.is_floating:
        return apply("binary", a - fn.remainder(a, b) if rounding_mode == "floor" else a, b, kind="div")[0]
    if rounding_mode == "trunc":
        return trunc(a / b)
    return fn.where(fn.eq(b, 0), a / b, fn.round((a - fn.remainder(a, b)) / b))


elementwise("floor_divide")(partial(div, rounding_mode="floor"))
elementwise("frac")(lambda x: x - trunc(x))


@elementwise("round")
def round_(x: Value, decimals: int = 0) -> Value:
    if decimals == 0:
        return fn.round(x)
    return (
        fn.round(x * 10.0**decimals) / 10.0**decimals
        if decimals > 0
        else fn.round(x / 10.0**-decimals) * 10.0**-decimals
    )


@elementwise("clamp")
def clamp(x: Value, min: Any = None, max: Any = None) -> Value:
    x = x if min is None else fn.maximum(x, min)
    return x if max is None else fn.minimum(x, max)


elementwise("hardtanh")(lambda x, low=-1, high=1: clamp(x, low, high).to(x.dtype))
elementwise("clamp_min")(fn.maximum)
elementwise("clamp_max")(fn.minimum)
elementwise("relu6")(lambda x: clamp(x, 0, 6))
elementwise("where.self where.Scalar where.ScalarSelf where.ScalarOther")(lambda c, a, b: fn.where(c.to("bool"), a, b))


@elementwise("masked_fill")
def masked_fill(x: Value, mask: Value, value: Any) -> Value:
    return fn.where(mask, value.to(x.dtype) if isinstance(value, Value) else fn.scalar(value, x.dtype), x)


def is_nan(x: Value) -> Value:
    return fn.ne(x, x)


def is_infinite(x: Value) -> Value:
    return fn.eq(fn.abs(floating(x)), math.inf)


elementwise("isnan")(is_nan)
elementwise("isinf")(is_infinite)
elementwise("isfinite")(lambda x: fn.abs(floating(x)) < math.inf)
elementwise("isposinf")(lambda x: fn.eq(x, math.inf))
elementwise("isneginf")(lambda x: fn.eq(x, -math.inf))
elementwise("fmax")(lambda a, b: fn.where(is_nan(b) | (a > b), a, b))
elementwise("fmin")(lambda a, b: fn.where(is_nan(b) | (a < b), a, b))


@elementwise("nan_to_num")
def nan_to_num(x: Value, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Value:
    if not x.is_floating:
        return x
    largest = torch.finfo(getattr(torch, x.dtype)).max
    y = fn.where(fn.eq(x, math.inf), largest if posinf is None else posinf, x)
    y = fn.where(fn.eq(x, -math.inf), -largest if neginf is None else neginf, y)
    return fn.where(is_nan(x), nan or 0.0, y)


@elementwise("isclose")
def isclose(a: Value, b: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Value:
    close = fn.eq(a, b) | fn.le(fn.abs(a - b), fn.abs(b) * rtol + atol) & ~is_infinite(a - b)
    return close | is_nan(a) & is_nan(b) if equal_nan else close


elementwise("logical_not")(lambda x: ~x.to("bool"))
elementwise("logical_and")(lambda a, b: a.to("bool") & b.to("bool"))
elementwise("logical_or")(lambda a, b: a.to("bool") | b.to("bool"))
elementwise("logical_xor")(lambda a, b: fn.ne(a.to("bool"), b.to("bool")))
elementwise("bitwise_not")(lambda x: ~x if x.dtype == "bool" else (255 if x.dtype == "uint8" else -1) - x)


def _bitwise(name: str, on_bools: str, a: Any, b: Any) -> Value:
    a, b = promoted(a, b)
    return emit(on_bools if a.dtype == "bool" else name, a, b)


for _name, _on_bools in ("and", "logical_and"), ("or", "logical_or"), ("xor", "ne"):
    elementwise(f"bitwise_{_name} __{_name}__")(partial(_bitwise, f"bitwise_{_name}", _on_bools))
elementwise("bitwise_left_shift __lshift__")(lambda a, b: fn.mul(a, fn.pow(2, b)))
elementwise("bitwise_right_shift __rshift__")(lambda a, b: div(a, fn.pow(2, b), "floor"))


def _near_zero(x: Value, coefficients: list[float], elsewhere: Value) -> Value:
    """A series of five terms where `elsewhere` would lose its digits. The sixth is below the rounding."""
    series: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        series = x * series + coefficient
    return fn.where(fn.abs(x) < (1e-3 if x.dtype == "float64" else 0.05), x * series, elsewhere)


@of_floats("log1p")
def log1p(x: Value) -> Value:
    return _near_zero(x, [1, -1 / 2, 1 / 3, -1 / 4, 1 / 5], fn.log(x + 1))


@of_floats("expm1")
def expm1(x: Value) -> Value:
    return _near_zero(x, [1, 1 / 2, 1 / 6, 1 / 24, 1 / 120], fn.exp(x) - 1)


@of_floats("softplus")
def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    if beta == 1 and threshold >= 20 and x.dtype == "float32":  # There the two sides round alike.
        return fn.softplus(x)
    return fn.where(x * beta > threshold, x, fn.softplus(x * beta) / beta)


@of_floats("elu")
def elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    y = fn.elu(x, float(alpha)) if input_scale == 1 else fn.where(x > 0, x, expm1(x * input_scale) * alpha)
    return _scaled(y, scale)


@of_floats("logit special_logit")
def logit(x: Value, eps: float | None = None) -> Value:
    x = x if eps is None else fn.where(x < eps, eps, fn.minimum(x, 1 - eps))
    return fn.log(x / (1 - x))


@of_floats("rrelu")
def rrelu(x: Value, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Value:
    if training:
        raise Unsupported("in training mode")
    return fn.leaky_relu(x, (lower + upper) / 2)


of_floats("log2")(lambda x: fn.log(x) / math.log(2))
of_floats("log10")(lambda x: fn.log(x) / math.log(10))
of_floats("exp2")(lambda x: fn.pow(2.0, x))
of_floats("erfc")(lambda x: 1 - fn.erf(x))
of_floats("sinc")(lambda x: fn.where(fn.eq(x, 0), 1.0, fn.sin(x * math.pi) / (x * math.pi)))
of_floats("deg2rad")(lambda x: x * (math.pi / 180))
of_floats("rad2deg")(lambda x: x * (180 / math.pi))
of_floats("angle")(lambda x: fn.where(x < 0, math.pi, x * 0))
of_floats("gelu")(lambda x, approximate="none": fn.gelu(x, approximate))
of_floats("leaky_relu")(lambda x, slope=0.01: fn.leaky_relu(x, float(slope)))
of_floats("selu")(lambda x: elu(x, 1.6732632423543772, 1.0507009873554805))
of_floats("celu")(lambda x, alpha=1: elu(x, alpha, 1, 1 / alpha))
of_floats("log_sigmoid")(lambda x: -fn.softplus(-x))
of_floats("hardshrink")(lambda x, edge=0.5: fn.where(fn.le(fn.abs(x), edge), 0.0, x))
of_floats("softshrink")(lambda x, edge=0.5: x - clamp(x, -edge, edge))
elementwise("threshold")(lambda x, threshold, value: masked_fill(x, fn.le(x, threshold), value))
elementwise("logaddexp")(lambda a, b: fn.logaddexp(*promoted(a, b)))
elementwise("xlogy")(lambda x, y: fn.where(fn.eq(x, 0) & ~is_nan(floating(y)), 0.0, fn.mul(x, fn.log(floating(y)))))

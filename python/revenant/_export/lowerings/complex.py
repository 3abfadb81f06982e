"""Complex numbers, as their real and imaginary parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from revenant._export.lowerings.registry import LOWERINGS, Lowering, Unsupported, lowers
from revenant._export.tape import Dim, Value, fn

PART_DTYPES = {"complex64": "float32", "complex128": "float64"}


@dataclass(frozen=True)
class Complex:
    real: Value
    imag: Value

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self.real.shape

    @staticmethod
    def of(real: Any, imag: Any) -> Complex:
        """Either part may be a number, or smaller than the other."""
        like = fn.mul(real, imag)
        parts = (x.to(like.dtype) if isinstance(x, Value) else fn.scalar(x, like.dtype) for x in (real, imag))
        return Complex(*(part.expand(like.shape) for part in parts))

    @staticmethod
    def unpaired(pairs: Value) -> Complex:
        return Complex(*(fn.select(pairs, pairs.rank - 1, i) for i in (0, 1)))


# The ops that do more with a complex operand than treat its parts alike.
_COMPLEX: dict[str, Callable[..., Any]] = {}


def on_complex(names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        _COMPLEX.update(dict.fromkeys(names.split(), function))
        return function

    return register


def parts_of(z: Any) -> tuple[Any, Any]:
    """The imaginary part of a real number is 0."""
    return (z.real, z.imag) if isinstance(z, Complex | complex) else (z, 0)


def _part(argument: Any, i: int) -> Any:
    if isinstance(argument, list):
        return [_part(item, i) for item in argument]
    if isinstance(argument, Value) and argument.is_floating and i:
        return fn.full(argument.shape, 0, argument.dtype)
    if isinstance(argument, Complex | complex):
        return parts_of(argument)[i]
    return PART_DTYPES.get(argument, argument) if isinstance(argument, str) else argument


def lower_complex(name: str, lowering: Lowering, args: list[Any], kwargs: dict[str, Any]) -> Any:
    name = name if name in _COMPLEX else name.removesuffix("_")
    if name in _COMPLEX:
        return _COMPLEX[name](*args, **kwargs)
    if not lowering.is_per_part:
        raise Unsupported("on complex numbers")
    return Complex(*(lowering.function(*_part(args, i), **{k: _part(v, i) for k, v in kwargs.items()}) for i in (0, 1)))


def _is_zero(part: Any) -> bool:
    return not isinstance(part, Value) and part == 0


def _plus(a: Any, b: Any) -> Any:
    return b if _is_zero(a) else a if _is_zero(b) else fn.add(a, b)


def bilinear(product: Callable[[Any, Any], Any], a: Any, b: Any) -> Complex:
    def term(x: Any, y: Any) -> Any:
        return 0 if _is_zero(x) or _is_zero(y) else product(x, y)

    (p, q), (r, s) = parts_of(a), parts_of(b)
    real, imag = _plus(term(p, r), -term(q, s)), _plus(term(p, s), term(q, r))
    return Complex.of(product(p, r) if _is_zero(real) and _is_zero(imag) else real, imag)


mul = on_complex("mul")(partial(bilinear, fn.mul))
on_complex("matmul mm bmm mv dot")(partial(bilinear, fn.matmul))
on_complex("outer")(partial(bilinear, lambda a, b: fn.unsqueeze(a, 1) * b))
on_complex("square")(lambda z: mul(z, z))
on_complex("neg")(lambda z: Complex(-z.real, -z.imag))
on_complex("conj_physical")(lambda z: Complex(z.real, -z.imag))
lowers("conj_physical")(lambda x: x)
lowers("complex")(Complex.of)


@on_complex("add")
def add(a: Any, b: Any, alpha: Any = 1) -> Complex:
    b = b if alpha == 1 else mul(b, alpha) if isinstance(b, Complex | Value) else b * alpha
    return Complex.of(
        *(
            fn.add(x, y) if isinstance(x, Value) and isinstance(y, Value) else x + y
            for x, y in zip(parts_of(a), parts_of(b), strict=True)
        )
    )


on_complex("sub")(lambda a, b, alpha=1: add(a, b, -alpha))
on_complex("rsub")(lambda a, b, alpha=1: add(b, a, -alpha))


@on_complex("abs")
def magnitude(z: Complex) -> Value:
    return fn.sqrt(z.real * z.real + z.imag * z.imag)


@on_complex("angle")
def angle(z: Complex) -> Value:
    return fn.atan2(z.imag, z.real)


@lowers("polar")
def polar(size: Value, turn: Value) -> Complex:
    return Complex.of(size * fn.cos(turn), size * fn.sin(turn))


@on_complex("div")
def div(a: Any, b: Any, rounding_mode: None = None) -> Complex:
    if isinstance(b, complex):
        return mul(a, 1 / b)
    if isinstance(b, Complex):
        # Scaled first, so that the squares neither overflow nor vanish.
        scale = fn.maximum(fn.abs(b.real), fn.abs(b.imag))
        real, imag = b.real / scale, b.imag / scale
        a, b = mul(a, Complex(real, -imag)), (real * real + imag * imag) * scale
    return Complex.of(*(fn.div(part, b) for part in parts_of(a)))


@on_complex("exp")
def exp(z: Complex) -> Complex:
    return polar(fn.exp(z.real), z.imag)


@on_complex("log")
def log(z: Complex) -> Complex:
    return Complex(fn.log(magnitude(z)), angle(z))


@on_complex("pow")
def power(z: Any, exponent: Any) -> Complex:
    if not isinstance(z, Complex):
        if isinstance(z, Value):
            return exp(mul(log(Complex.of(z, 0.0)), exponent))
        return exp(mul(exponent, complex(math.log(abs(z)), math.atan2(z.imag, z.real))))
    if isinstance(exponent, Complex | complex):
        return exp(mul(log(z), exponent))
    return mul(z, z) if exponent == 2 else polar(fn.pow(magnitude(z), exponent), angle(z) * exponent)


on_complex("sqrt")(lambda z: power(z, 0.5))
on_complex("reciprocal")(lambda z: div(1, z))
on_complex("expm1")(lambda z: add(exp(z), -1))
on_complex("sgn")(lambda z: div(z, fn.where(fn.eq(magnitude(z), 0), 1.0, magnitude(z))))
on_complex("eq")(lambda a, b: fn.eq(magnitude(add(a, b, -1)), 0))
on_complex("ne")(lambda a, b: fn.ne(magnitude(add(a, b, -1)), 0))
on_complex("isnan")(lambda z: fn.ne(z.real, z.real) | fn.ne(z.imag, z.imag))
on_complex("isfinite")(lambda z: (fn.abs(z.real) < math.inf) & (fn.abs(z.imag) < math.inf))
on_complex("linalg_vector_norm norm")(lambda z, *a, **k: LOWERINGS["norm"].function(magnitude(z), *a, **k))


@on_complex("where")
def where(condition: Value, a: Any, b: Any) -> Complex:
    return Complex.of(*(fn.where(condition, x, y) for x, y in zip(parts_of(a), parts_of(b), strict=True)))


on_complex("masked_fill")(lambda z, mask, value: where(mask, value, z))


@on_complex("full")
def full(size: Any, value: Any, dtype: str | None = None) -> Complex:
    return Complex(*(fn.full(size, part, PART_DTYPES.get(dtype or "complex64", dtype)) for part in parts_of(value)))


def _full_like(x: Any, size: Any, value: Any, dtype: str | None) -> Any:
    if dtype and dtype not in PART_DTYPES:
        return fn.full(size, value, dtype)
    return full(size, value, dtype or parts_of(x)[0].dtype)


on_complex("scalar_tensor")(partial(full, ()))
on_complex("ones")(lambda size, dtype=None: full(size, 1, dtype))
on_complex("full_like fill")(lambda x, value, dtype=None: _full_like(x, x.shape, value, dtype))
on_complex("ones_like")(lambda x, dtype=None: _full_like(x, x.shape, 1, dtype))
on_complex("zeros_like empty_like")(lambda x, dtype=None: _full_like(x, x.shape, 0, dtype))
on_complex("new_ones")(lambda x, size, dtype=None: _full_like(x, size, 1, dtype))
on_complex("new_zeros new_empty")(lambda x, size, dtype=None: _full_like(x, size, 0, dtype))


@on_complex("pad")
def pad(z: Complex, pads: list[Dim], mode: str = "constant", value: Any = None) -> Complex:
    return Complex(*(fn.pad(x, pads, mode, float(v)) for x, v in zip(parts_of(z), parts_of(value or 0), strict=True)))


on_complex("constant_pad_nd")(lambda z, pads, value=0: pad(z, pads, "constant", value))


@on_complex("einsum")
def einsum(equation: str, operands: list[Any], path: Any = None) -> Complex:
    first = next(i for i, operand in enumerate(operands) if isinstance(operand, Complex))
    terms = []
    for part in parts_of(operands[first]):
        rest = [*operands[:first], part, *operands[first + 1 :]]
        is_real = not any(isinstance(operand, Complex) for operand in rest)
        terms.append(fn.einsum(equation.replace(" ", ""), rest) if is_real else einsum(equation, rest))
    return add(terms[0], mul(terms[1], 1j))


def _layer(name: str, x: Any, weight: Any, bias: Any = None, *options: Any) -> Complex:
    y = bilinear(lambda a, b: LOWERINGS[name].function(a, b, None, *options), x, weight)
    if bias is None:
        return y
    trailing = [1] * (len(weight.shape) - 2)
    return add(y, Complex(*(part.reshape([-1, *trailing]) for part in parts_of(bias))))


for _name in "linear conv1d conv2d conv_transpose1d conv_transpose2d".split():
    on_complex(_name)(partial(_layer, _name))

"""What stands behind the torch.SymInt, SymFloat and SymBool that `forward` computes with."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partialmethod
from typing import Any

import torch
import torch.fx.experimental.sym_node  # Gives SymInt its operators.

from revenant import _native
from revenant._export import shadows
from revenant._export.conditions import Both, Condition, Not, OnData, OnSizes, OnStep, negated
from revenant._export.refusal import Restart, refusal
from revenant._export.replay import evaluate, is_constant
from revenant._export.tape import Affine, Dim, Tape, Value, emit, fn

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


@dataclass
class Ratio:
    """A float that is a size over a positive integer, so that rounding it gives a size again."""

    size: Dim
    divisor: int
    value: Value


def is_dim(held: Any) -> bool:
    return isinstance(held, int | _native.Size) and not isinstance(held, bool)


def held_by(number: Any) -> Any:
    """A Python number, a Dim, or a value with no axes."""
    held = number.node.held if isinstance(number, SYMBOLIC) else number
    if isinstance(held, Condition):
        return held.value() if (proved := held.prove()) is None else proved
    return held.value if isinstance(held, Ratio) else held


def symbolic(held: Any) -> Any:
    """The inverse of held_by."""
    if isinstance(held, int | float):
        return held
    node = Node(held)
    return torch.SymInt(node) if node.is_int() else torch.SymFloat(node) if node.is_float() else torch.SymBool(node)


def item(x: Value) -> Any:
    """The Python number for a tensor of one element."""
    if (scalar := x.made_by("scalar")) and x.dtype == "int64" and is_dim(scalar[0]):
        return symbolic(scalar[0])
    if x.rank or x.dtype not in ("int64", "float64", "bool"):
        x = x.reshape(()).to("float64" if x.is_floating else "bool" if x.dtype == "bool" else "int64")
    # Weights stay replaceable for as long as nothing asks for the number itself.
    return symbolic(OnData(x) if x.dtype == "bool" else x)


def affine_of(held: Any) -> Affine | None:
    affine = held.affine if isinstance(held, Value) else None
    return affine if affine and affine.probe.loop.is_open else None


def _combined(name: str, a: Any, b: Any) -> Affine | Dim | None:
    """The sum, difference or product of two integers, if it still follows the step of a loop."""
    first, second = affine_of(a), affine_of(b)
    if name == "sub":
        name, second, b = "add", second and negated(second), -b if is_dim(b) else b
    if first is None:
        first, second, b = second, None, a
    if first is None or name not in ("add", "mul"):
        return None
    if second and name == "add" and second.probe is first.probe:
        slope, offset = first.slope + second.slope, first.offset + second.offset
    elif name == "add" and is_dim(b):
        slope, offset = first.slope, first.offset + b
    elif name == "mul" and isinstance(b, int):
        slope, offset = first.slope * b, first.offset * b
    else:
        return None
    return Affine(first.probe, slope, offset) if slope else offset


def difference(a: Any, b: Any) -> Dim | None:
    """a - b, if that is a size though either may not be."""
    if isinstance(a, Value) and (terms := a.made_by("add")) and isinstance(terms[0], Value) and is_dim(terms[1]):
        if isinstance(b, Value) and terms[0].id == b.id:
            return terms[1]
    gap = _combined("sub", a, b)
    return gap if is_dim(gap) else None


def _ratio_of(held: Any) -> tuple[Dim, int] | None:
    if isinstance(held, Ratio):
        return held.size, held.divisor
    if isinstance(held, float) and math.isfinite(held) and (exact := Fraction(held)).denominator <= 1024:
        return exact.numerator, exact.denominator
    return (held, 1) if is_dim(held) else None


def _exact(name: str, a: Any, b: Any) -> tuple[Dim, int] | None:
    """The ratio that float arithmetic gives, where its rounding cannot carry the result past an integer."""
    first, second = _ratio_of(a), _ratio_of(b)
    if first is None or second is None:
        return None
    (p, q), (r, s) = first, second
    rounded = [divisor for divisor in (q, s) if divisor & (divisor - 1)]
    if name in ("add", "sub") and (not rounded or 1 in (q, s)):
        return getattr(operator, name)(p * s, r * q), q * s
    if name == "mul" and not rounded:
        return p * r, q * s
    return (p * s, q * r) if name == "div" and not rounded and isinstance(r, int) and r > 0 else None


def _tensor(held: Any, dtype: str) -> Value:
    held = held.value() if isinstance(held, Condition) else held.value if isinstance(held, Ratio) else held
    return held.to(dtype) if isinstance(held, Value) else fn.scalar(held, dtype)


_ON_DIMS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "remainder": operator.mod,
    "minimum": _native.smaller,
    "maximum": _native.larger,
}


def arithmetic(name: str, a: Any, b: Any) -> Any:
    if name == "div" or Node(a).is_float() or Node(b).is_float():
        x, y = _tensor(a, "float64"), _tensor(b, "float64")
        value = fn.round((x - fn.remainder(x, y)) / y) if name == "floordiv" else emit(name, x, y)
        exact = _exact(name, a, b)
        if name == "floordiv" and (quotient := _exact("div", a, b)):
            exact = quotient[0] // quotient[1], 1
        return Ratio(*exact, value) if exact else value
    if is_dim(a) and is_dim(b) and name in _ON_DIMS:
        return _ON_DIMS[name](a, b)
    if name == "pow" and is_dim(a) and isinstance(b, int) and 0 <= b <= 8:
        return math.prod([a] * b)
    if name in ("minimum", "maximum") and isinstance(order := compare(">=", a, b), OnStep | OnSizes):
        return a if order.decide() == (name == "maximum") else b
    affine = _combined(name, a, b)
    if is_dim(affine):
        return affine
    x, other = _tensor(a, "int64"), b if is_dim(b) else _tensor(b, "int64")
    if name == "floordiv":
        return fn.op("binary", (("kind", "div"),), (x - fn.remainder(x, other), _tensor(b, "int64")))
    value = emit(name, x, other)
    value.affine = affine
    return value


def compare(relation: str, a: Any, b: Any) -> Condition:
    first, second = _ratio_of(a), _ratio_of(b)
    if first and second:
        return OnSizes(first[0] * second[1], relation, second[0] * first[1])
    gap = _combined("sub", a, b)
    if is_dim(gap):
        return OnSizes(gap, relation, 0)
    dtype = "float64" if Node(a).is_float() or Node(b).is_float() else "int64"
    truth = (fn.eq if relation == "==" else fn.ge)(_tensor(a, dtype), _tensor(b, dtype))
    return OnStep(gap, relation, truth) if gap else OnData(truth)


def _condition(held: Any) -> Condition:
    return held if isinstance(held, Condition) else OnSizes(int(held), "==", 1)


class Node:
    """PyTorch calls these methods by name, from Python and from C++."""

    def __init__(self, held: Any) -> None:
        self.held = held

    def is_bool(self) -> bool:
        return isinstance(self.held, bool | Condition)

    def is_float(self) -> bool:
        return isinstance(self.held, float | Ratio) or isinstance(self.held, Value) and self.held.is_floating

    def is_int(self) -> bool:
        return not self.is_bool() and not self.is_float()

    def is_constant(self) -> bool:
        return isinstance(self.held, int | float)

    def is_symbolic(self) -> bool:
        return not self.is_constant()

    def is_nested_int(self) -> bool:
        return False

    def has_hint(self) -> bool:
        return self.is_constant() or is_dim(self.held) and _native.example_of(self.held) is not None

    def maybe_as_int(self) -> int | None:
        return self.held if isinstance(self.held, int) else None

    def wrap_int(self, number: Any) -> Node:
        return Node(number)

    def clone(self) -> Node:
        return self

    def __repr__(self) -> str:
        return repr(self.held) if is_dim(self.held) or self.is_constant() else "<known when the program runs>"

    def _arithmetic(self, name: str, other: Node) -> Node:
        return Node(arithmetic(name, self.held, other.held))

    def _rounded(self, name: str, digits: None = None) -> Node:
        held = self.held
        if self.is_int():
            return self
        if isinstance(held, Ratio) and name != "round":
            rounds_up = name == "ceil" or name == "trunc" and not OnSizes(held.size, ">=", 0).decide()
            return Node((held.size + (held.divisor - 1 if rounds_up else 0)) // held.divisor)
        value = _tensor(held, "float64")
        if digits is not None:
            return Node(fn.round(value * 10.0**digits) / 10.0**digits)
        return Node((value if name == "trunc" else emit(name, value)).to("int64"))

    def function(self, name: str, factor: float = 1.0) -> Node:
        return Node(emit(name, _tensor(self.held, "float64")) * factor)

    def sym_float(self) -> Node:
        return Node(arithmetic("mul", self.held, 1.0))

    def neg(self) -> Node:
        return Node(arithmetic("mul", self.held, -1))

    def abs(self) -> Node:
        return self.sym_max(self.neg())

    def is_integer(self) -> Node:
        return self.eq(self._rounded("floor"))

    def sym_sum(self, terms: list[Node]) -> Node:
        total = Node(0)
        for term in terms:
            total = total.add(term)
        return total

    def eq(self, other: Node) -> Node:
        return Node(compare("==", self.held, other.held))

    def ge(self, other: Node) -> Node:
        return Node(compare(">=", self.held, other.held))

    def ne(self, other: Node) -> Node:
        return self.eq(other).sym_not()

    def le(self, other: Node) -> Node:
        return other.ge(self)

    def lt(self, other: Node) -> Node:
        # Not the opposite of >= where NaN may come in.
        if any(isinstance(node.held, Value) and node.is_float() for node in (self, other)):
            return Node(OnData(_tensor(self.held, "float64") < _tensor(other.held, "float64")))
        return self.ge(other).sym_not()

    def gt(self, other: Node) -> Node:
        return other.lt(self)

    def sym_not(self) -> Node:
        return Node(Not(_condition(self.held)))

    def sym_and(self, other: Node) -> Node:
        return Node(Both(_condition(self.held), _condition(other.held)))

    def sym_or(self, other: Node) -> Node:
        return self.sym_not().sym_and(other.sym_not()).sym_not()

    def sym_ite(self, then: Node, otherwise: Node) -> Node:
        dtype = "float64" if then.is_float() else "int64"
        return Node(fn.where(_tensor(self.held, "bool"), _tensor(then.held, dtype), _tensor(otherwise.held, dtype)))

    def guard_bool(self, *where: Any) -> bool:
        return _condition(self.held).decide()

    # PyTorch asks these three where either answer gives the right result, so they record no guard.
    def guard_or_false(self, *where: Any) -> bool:
        return _condition(self.held).prove() is True

    def guard_or_true(self, *where: Any) -> bool:
        return _condition(self.held).prove() is not False

    def expect_true(self, *where: Any) -> bool:
        condition = _condition(self.held)
        return (condition.prove() if condition.prove() is not None else condition.assume()) is not False

    def guard_int(self, *where: Any) -> int:
        held = self.held
        if isinstance(held, int):
            return held
        shadows.provide(["range", "len"])
        shadows.provide()
        shadows.provide(["int", "float"])
        if is_dim(held) and set(_native.symbols_of(held)) <= Tape.current.fixable:
            example = _native.example_of(held) or 0
            OnSizes(held, "==", example).decide()
            return example
        if is_dim(held) and (only := _native.example_of(held)) is not None and _native.prove(held, "==", only):
            return only
        return int(self._known())

    def guard_float(self, *where: Any) -> float:
        if isinstance(self.held, int | float):
            return float(self.held)
        shadows.provide()
        shadows.provide(["float", "int"])
        return float(self._known())

    def _known(self) -> Any:
        held = self.held
        if isinstance(held, Value) and is_constant(held):
            return evaluate(held).item()
        if affine := affine_of(held):
            if not affine.probe.loop.plan.indexes_lists:
                affine.probe.loop.plan.indexes_lists = True
                raise Restart
            raise refusal(
                "this needs the step of a loop as a Python number, so the loop cannot be rolled up. Index a tensor "
                "with it, not a list: torch.stack the list first."
            )
        if isinstance(held, Value):
            raise refusal("this needs a tensor's value as a Python number. Keep it a tensor, and compute with that.")
        raise refusal(
            f"this needs the dynamic size {held.size if isinstance(held, Ratio) else held} as a Python number, which "
            "would fix it. Compute with torch's functions, or leave that axis out of dynamic_shapes."
        )

    wrap_float = wrap_bool = wrap_int
    str = _graph_repr = __repr__
    pos = clone
    and_, or_ = sym_and, sym_or
    bool_ = guard_size_oblivious = guard_bool
    statically_known_true = guard_or_false
    int_ = guard_int
    add = partialmethod(_arithmetic, "add")
    sub = partialmethod(_arithmetic, "sub")
    mul = partialmethod(_arithmetic, "mul")
    mod = partialmethod(_arithmetic, "remainder")
    sym_min = partialmethod(_arithmetic, "minimum")
    sym_max = partialmethod(_arithmetic, "maximum")
    floordiv = int_floordiv = partialmethod(_arithmetic, "floordiv")
    truediv = int_truediv = float_truediv = partialmethod(_arithmetic, "div")
    pow = float_pow = pow_by_natural = partialmethod(_arithmetic, "pow")
    floor = partialmethod(_rounded, "floor")
    ceil = partialmethod(_rounded, "ceil")
    round = partialmethod(_rounded, "round")
    trunc = sym_int = partialmethod(_rounded, "trunc")
    sym_sqrt = partialmethod(function, "sqrt")

"""Runs a call of the tape on the engine's tensors, which may be fake, traced or real."""

from collections.abc import Callable
from typing import Any

from revenant import _native
from revenant._native import Tensor


def _call(name: str, *arguments: Any) -> Tensor:
    return _native.call(name, arguments)


def moved(rank: int, source: int, target: int) -> tuple[int, ...]:
    """The permutation that moves one axis."""
    order = [axis for axis in range(rank) if axis != source % rank]
    order.insert(target % rank, source % rank)
    return tuple(order)


def _places(start: Tensor, length: Any) -> Tensor:
    return start if length is None else _call("add", _call("arange", 0, length, 1), start)


def _take(x: Tensor, axis: int, start: Tensor, length: Any) -> Tensor:
    """`length` slices from a start that only running tells. With no length, one slice and no axis."""
    return _native.apply("gather", {"axis": axis}, (x, _places(start, length)))[0]


def _put(x: Tensor, axis: int, start: Tensor, length: Any, source: Tensor) -> Tensor:
    """A copy of x in which `_take` finds `source`."""
    if length is None:
        source = _call("unsqueeze", source, axis)
    places = _call("reshape", _places(start, length), (-1,) + (1,) * (len(x.shape) - axis - 1))
    return _native.apply("scatter_elements", {"axis": axis}, (x, _call("expand", places, source.shape), source))[0]


def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    # Equal infinities have no difference.
    gap = _call("where", _call("eq", a, b), 0.0, _call("abs", _call("sub", a, b)))
    return _call("add", _call("maximum", a, b), _call("softplus", _call("neg", gap)))


def _running(x: Tensor, axis: int, combine: str, start: Any) -> Tensor:
    """Like cumsum, for another function of two tensors."""

    def step(carried: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        total = execute(combine, (carried[0], items[0]))
        return total, total

    steps = _call("permute", x, moved(len(x.shape), axis, 0))
    _, (totals,) = _native.scan(step, [_call("full", steps.shape[1:], start, x.dtype)], [steps])
    return _call("permute", totals, moved(len(x.shape), 0, axis))


COMPOSITES: dict[str, Callable[..., Tensor]] = {
    "take": _take,
    "put": _put,
    "logaddexp": _logaddexp,
    "running": _running,
    "same": lambda x: x,
    # Outside the body of a scan, the step of a loop is a number.
    "step": lambda number, depth: _call("scalar", number, "int64"),
}


def execute(function: str, arguments: tuple[Any, ...]) -> list[Tensor]:
    if function == "op":
        name, attributes, operands = arguments
        return _native.apply(name, dict(attributes), operands)
    if function in COMPOSITES:
        return [COMPOSITES[function](*arguments)]
    return [_native.call(function, arguments)]

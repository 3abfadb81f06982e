"""What Python's builtins and `math` do with symbolic sizes and sequences. shadows.py puts them in place."""

import functools
import math
import operator
import types
from collections.abc import Callable
from itertools import starmap
from typing import Any

import torch

from revenant._export.refusal import refusal
from revenant._export.scalars import SYMBOLIC, Node, arithmetic, symbolic
from revenant._export.sequences import Collected, Lazy, Steps, counted
from revenant._export.shadows import class_stand_in, replace, stands_in_for
from revenant._export.traced import Traced


def _number(given: Any) -> Any:
    return given.item() if isinstance(given, torch.Tensor) and given.numel() == 1 else given


def _steps(sequence: Any) -> Steps | None:
    if isinstance(sequence, Traced) and sequence.dim():
        sequence = sequence.unbind(0) if isinstance(sequence.shape[0], torch.SymInt) else None
    return sequence.steps() if isinstance(sequence, Lazy) else None


@stands_in_for(range)
def _range(*bounds: Any) -> Any:
    bounds = tuple(map(_number, bounds))
    if not any(isinstance(bound, torch.SymInt) for bound in bounds):
        return range(*bounds)
    start, stop, stride = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    steps = counted(start, stop, int(stride))
    is_plain = isinstance(steps.length, int) and isinstance(start, int)
    return range(start, start + steps.length * int(stride), int(stride)) if is_plain else steps


@stands_in_for(len)
def _len(sequence: Any) -> Any:
    if isinstance(sequence, torch.Tensor) and sequence.dim():
        return sequence.shape[0]
    if isinstance(sequence, Lazy):
        return symbolic(sequence.steps().length)
    return len(sequence)


@stands_in_for(isinstance)
def _isinstance(instance: Any, kinds: Any) -> bool:
    plain = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
    return isinstance(instance, kinds) or type(instance) in plain and isinstance(plain[type(instance)], kinds)


@stands_in_for(enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    steps = _steps(iterable)
    if steps is None:
        return enumerate(iterable, start)
    return Steps(steps.length, lambda i: (i + start if start else i, steps.item(i)))


@stands_in_for(zip)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    columns = [steps for steps in map(_steps, iterables) if steps is not None]
    if not columns:
        return zip(*iterables, strict=strict)
    if len(columns) < len(iterables):
        raise refusal("this zips a sequence of dynamic length with one of fixed length. Make both tensors.")
    length = functools.reduce(torch.sym_min, (symbolic(steps.length) for steps in columns))
    return Steps(counted(0, length, 1).length, lambda i: tuple(steps.item(i) for steps in columns))


@stands_in_for(map)
def _map(function: Any, *iterables: Any) -> Any:
    rows = _zip(*iterables)
    return Steps(rows.length, lambda i: function(*rows.item(i))) if isinstance(rows, Steps) else starmap(function, rows)


@stands_in_for(reversed)
def _reversed(sequence: Any) -> Any:
    if isinstance(sequence, Collected):
        return Collected(sequence.items()[::-1])
    steps = _steps(sequence)
    return reversed(sequence) if steps is None else steps[::-1]


@stands_in_for(sum)
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(iterable, Collected):
        return start + torch.stack(iterable).sum(0)
    return sum(iterable, start)


def _copied(kind: type) -> Callable[..., Any]:
    def copy(*given: Any) -> Any:
        if given and isinstance(given[0], Lazy):
            return Collected(given[0].items()) if isinstance(given[0], Collected) else given[0]
        items: list[Any] = list(*given)
        return items if isinstance(items, Collected) else kind(items)

    return copy


def _extreme(builtin: Any, of_two: Any) -> Callable[..., Any]:
    def extreme(*given: Any, **options: Any) -> Any:
        numbers = given[0] if len(given) == 1 and type(given[0]) in (list, tuple) else given
        if options or not any(isinstance(number, SYMBOLIC) for number in numbers):
            return builtin(*given, **options)
        return functools.reduce(of_two, map(_number, numbers))

    return extreme


@stands_in_for(int)
def _int(*given: Any, **options: Any) -> Any:
    number = _number(given[0]) if len(given) == 1 else None
    if isinstance(number, torch.SymBool):
        return symbolic(number.node.sym_ite(Node(1), Node(0)).held)
    if isinstance(number, SYMBOLIC):
        return number if isinstance(number, torch.SymInt) else math.trunc(number)
    return int(*given, **options)


@stands_in_for(float)
def _float(*given: Any) -> Any:
    number = _number(given[0]) if given else None
    return torch.sym_float(number) if isinstance(number, SYMBOLIC) else float(*given)


def _math_function(name: str, function: str, factor: float = 1.0) -> Callable[..., Any]:
    original = getattr(math, name)

    def compute(*given: Any) -> Any:
        number = _number(given[0])
        if not isinstance(number, SYMBOLIC):
            return original(number, *given[1:])
        node: Node = number.node.function(function, factor)
        return symbolic(node.held) / math.log(given[1]) if given[1:] else symbolic(node.held)

    return stands_in_for(original)(compute)


def _log2(number: Any) -> Any:
    """Exact at powers of two, which is where code that rounds it up needs it to be."""
    if not isinstance(number := _number(number), SYMBOLIC):
        return math.log2(number)
    rough = symbolic(number.node.function("log", 1 / math.log(2)).held)
    whole = round(rough)
    return symbolic((2.0**whole == number).node.sym_ite(torch.sym_float(whole).node, rough.node).held)


for _kind in list, tuple:
    stands_in_for(_kind)(_copied(_kind))
stands_in_for(min)(_extreme(min, torch.sym_min))
stands_in_for(max)(_extreme(max, torch.sym_max))
_MATH = {name: _math_function(name, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")}
_MATH["log10"] = _math_function("log10", "log", 1 / math.log(10))
_MATH["log2"] = stands_in_for(math.log2)(_log2)
_MATH["pow"] = stands_in_for(math.pow)(
    lambda a, b: operator.pow(_float(a), b) if isinstance(a, SYMBOLIC) or isinstance(b, SYMBOLIC) else math.pow(a, b)
)
stands_in_for(math)(types.SimpleNamespace(**vars(math) | _MATH))


def _repeated(multiply: Any) -> Callable[..., Any]:
    def repeat(count: Any, other: Any) -> Any:
        if type(other) is not list or len(other) != 1 or isinstance(other[0], torch.Tensor):
            return multiply(count, other)

        def tensor() -> Any:
            row = torch.tensor(other)
            return row.expand(count, *row.shape[1:])

        return Steps(counted(0, count, 1).length, lambda index: other[0], tensor)

    return repeat


def _floor_divided(a: Any, b: Any) -> Any:
    if not all(isinstance(number, int | float | torch.SymInt | torch.SymFloat) for number in (a, b)):
        return NotImplemented
    return symbolic(arithmetic("floordiv", *(x.node.held if isinstance(x, SYMBOLIC) else x for x in (a, b))))


def _legacy_tensor(kind: Any, *given: Any, **options: Any) -> Any:
    """torch.LongTensor and its like, which take sizes or data."""
    if given and isinstance(given[0], list | tuple) and not isinstance(given[0], torch.Size):
        return torch.tensor(given[0], dtype=kind.dtype)
    sizes = given[0] if given and isinstance(given[0], torch.Size) else given
    is_dynamic = any(isinstance(size, torch.SymInt) for size in sizes)
    return torch.empty(tuple(sizes), dtype=kind.dtype) if is_dynamic else kind(*given, **options)


def adapt_torch() -> None:
    """Changes a few things of PyTorch's, until shadows.py undoes them."""
    # Libraries ask these, and then take the paths that do not look at values.
    replace(torch.compiler, "_is_compiling_flag", True)
    replace(torch.compiler, "_is_exporting_flag", True)
    # Two of PyTorch's own looks at values, which change no result.
    replace(torch.distributions.Distribution, "_validate_args", False)
    replace(torch.nn.modules.transformer, "_detect_is_causal_mask", lambda mask, hint=None, size=None: hint is True)
    # A function under @torch.jit.script runs as the Python that it was made from.
    compiled = torch._C.ScriptFunction.__call__
    replace(
        torch._C.ScriptFunction,
        "__call__",
        lambda self, *args, **kwargs: getattr(self, "_torchdynamo_inline", functools.partial(compiled, self))(
            *args, **kwargs
        ),
    )
    for name in "FloatTensor", "DoubleTensor", "LongTensor", "IntTensor", "BoolTensor":
        legacy = getattr(torch, name)
        replace(torch, name, class_stand_in(legacy, functools.partial(_legacy_tensor, legacy)))
    replace(torch.SymInt, "__rmul__", _repeated(torch.SymInt.__rmul__))  # As in `[start] * batch`.
    for kind in torch.SymInt, torch.SymFloat:
        replace(kind, "__floordiv__", _floor_divided)  # PyTorch's rounds the quotient first, and Python's does not.
        replace(kind, "__rfloordiv__", lambda divisor, number: _floor_divided(number, divisor))
        for name, function in _MATH.items():  # numpy's functions call methods of their names.
            replace(kind, name, function)

"""The record of a trace: calls of the engine's functions, on values that never change."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from revenant import _native
from revenant._export.engine import execute, moved

if TYPE_CHECKING:
    from revenant._export.loops import Loops
    from revenant._export.rolling import Loop

Dim = Any  # An int, or a symbolic _native.Size. Its == compares expressions, and records no guard.
FRESH = "_u"  # Starts the name of a size that only running can tell.


@dataclass(eq=False)
class Probe:
    """One of the few steps for which the body of a loop is traced."""

    loop: Loop
    index: int
    start: int  # Its first call's place on the tape.
    step: Value = field(init=False)


@dataclass(frozen=True)
class Affine:
    """An integer that is `slope * step + offset`."""

    probe: Probe
    slope: int
    offset: Dim


@dataclass(eq=False)
class Call:
    function: str
    arguments: tuple[Any, ...]  # Values, numbers, strings and tuples of them.
    inputs: list[Value]  # Those among the arguments, and those that bind the symbols there.
    serial: int  # Greater than that of every input's call.
    place: int  # On the tape, if it is there.
    origin: str
    results: list[Value] = field(default_factory=list)


class Value:
    """A tensor. Two that are computed in the same way have one `id`, even in different traces of one export."""

    def __init__(self, tensor: _native.Tensor, id: int, call: Call | None = None, probe: Probe | None = None) -> None:
        self.tensor, self.id, self.call, self.probe = tensor, id, call, probe
        self.shape: tuple[Dim, ...] = tensor.shape
        self.dtype = tensor.dtype
        self.affine: Affine | None = None
        self.inside: Value | None = None  # If it is what a loop left behind: the probe's value that it stands for.
        self.packing: Any = None  # If it is part of a packed sequence: the padded form.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> Dim:
        return math.prod(self.shape)

    @property
    def is_floating(self) -> bool:
        return "float" in self.dtype

    def made_by(self, function: str) -> tuple[Any, ...] | None:
        """The arguments, if a call of `function` gave this."""
        return self.call.arguments if self.call and self.call.function == function else None

    def to(self, dtype: str | None) -> Value:
        return self if dtype in (None, self.dtype) else emit("cast", self, dtype)

    def reshape(self, shape: Iterable[Dim]) -> Value:
        return self if (shape := tuple(shape)) == self.shape else emit("reshape", self, shape)

    def expand(self, shape: Iterable[Dim]) -> Value:
        return self if (shape := tuple(shape)) == self.shape else emit("expand", self, shape)

    def move(self, source: int, target: int) -> Value:
        return self if (source - target) % self.rank == 0 else emit("permute", self, moved(self.rank, source, target))

    def __neg__(self) -> Value:
        return emit("neg", self)

    def __invert__(self) -> Value:
        return emit("logical_not", self)

    def __add__(self, other: Any) -> Value:
        return emit("add", self, other)

    def __sub__(self, other: Any) -> Value:
        return emit("sub", self, other)

    def __rsub__(self, other: Any) -> Value:
        return emit("sub", other, self)

    def __mul__(self, other: Any) -> Value:
        return emit("mul", self, other)

    def __truediv__(self, other: Any) -> Value:
        return emit("div", self, other)

    def __lt__(self, other: Any) -> Value:
        return emit("lt", self, other)

    def __gt__(self, other: Any) -> Value:
        return emit("gt", self, other)

    def __and__(self, other: Value) -> Value:
        return emit("logical_and", self, other)

    def __or__(self, other: Value) -> Value:
        return emit("logical_or", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


def substituted(argument: Any, replace: Callable[[Value], Any]) -> Any:
    if isinstance(argument, tuple | list):
        return tuple(substituted(item, replace) for item in argument)
    return replace(argument) if isinstance(argument, Value) else argument


def at_sizes(argument: Any, sizes: dict[str, int] | None) -> Any:
    """With numbers for the symbols that `sizes` has."""
    if isinstance(argument, tuple) and sizes:
        return tuple(at_sizes(item, sizes) for item in argument)
    number = _native.evaluate(argument, sizes) if sizes and isinstance(argument, _native.Size) else None
    return argument if number is None else number


def flattened(argument: Any) -> Iterator[Any]:
    if isinstance(argument, tuple | list):
        for item in argument:
            yield from flattened(item)
    else:
        yield argument


def spelling(argument: Any, number: Callable[[Value], Any]) -> Any:
    """A key that is equal for equal arguments. It tells 1 from 1.0 and True, and NaN equals itself."""
    if isinstance(argument, tuple):
        return tuple(spelling(item, number) for item in argument)
    return number(argument) if isinstance(argument, Value) else repr(argument)


def ancestors(values: Iterable[Value], stop: Callable[[Value], bool] = lambda value: False) -> list[Value]:
    """The values and all that they come from, each once, in an order that only their structure decides."""
    found: dict[Value, None] = {}
    pending = list(values)
    while pending:
        value = pending.pop()
        if value not in found:
            found[value] = None
            if value.call and not stop(value):
                pending += value.call.inputs
    return list(found)


class Tape:
    current: Tape  # One export runs at a time.
    loops: Loops

    def __init__(self, ids: dict[Any, int], changing: dict[int, str]) -> None:
        self.ids, self.changing = ids, changing
        self.calls: list[Call] = []
        self.serial = 0
        self.tensors: list[Any] = []  # A weak reference to each that `forward` was given.
        self.probe: Probe | None = None
        self.is_aside = False  # Calls are then left off the tape, whose probes must stay alike.
        self.origin = ""
        self.is_training = False  # The module that is running.
        self.binders: dict[str, Value] = {}
        self.variables: set[Value] = set()  # The sources that differ from call to call.
        self.frozen: dict[Value, str] = {}  # The sources whose values were read, and at which line.
        self.symbols: dict[str, Dim] = {}
        self.examples: dict[str, int] = {}
        self.fixable: set[str] = set()  # The symbols that the user lets the trace fix.
        self.branches: list[tuple[str, Dim]] = []  # The line and size of each guard that a branch recorded.
        self.first_seed = self.source(_native.copy_of(np.array(1, np.int64)), "seed")
        self.seed = self.first_seed
        self.variables.add(self.seed)

    def number(self, key: Any) -> int:
        return self.ids.setdefault(key, len(self.ids))

    def source(self, tensor: _native.Tensor, key: Any) -> Value:
        """A value that no call makes."""
        return Value(tensor, self.number(("source", key)))

    def is_visible(self, probe: Probe | None) -> bool:
        """Whether the values of this probe are in scope, which they are until its loop ends."""
        here = self.probe
        while probe is not None and here is not None and here.loop is not probe.loop:
            here = here.loop.parent
        return probe is None or here is not None

    def in_scope(self, value: Value) -> Value:
        while value.probe is not None and not self.is_visible(value.probe):
            value = value.probe.loop.leave(value)
        return value

    def record(self, function: str, arguments: tuple[Any, ...], tensors: list[_native.Tensor]) -> list[Value]:
        """Adds a call whose results are known, with its arguments as they are."""
        inputs = []
        for item in flattened(arguments):
            if isinstance(item, Value):
                inputs.append(item)
            elif isinstance(item, _native.Size):
                inputs += [self.binders[name] for name in _native.symbols_of(item) if name in self.binders]
        self.serial += 1
        call = Call(function, arguments, inputs, self.serial, len(self.calls), self.origin)
        if not self.is_aside:
            self.calls.append(call)
        key = self.number((function, spelling(arguments, lambda value: value.id)))
        call.results = [Value(tensor, self.number((key, i)), call, self.probe) for i, tensor in enumerate(tensors)]
        return call.results

    def emit(self, function: str, arguments: tuple[Any, ...]) -> list[Value]:
        arguments = substituted(arguments, self.in_scope)
        return self.record(function, arguments, execute(function, substituted(arguments, lambda value: value.tensor)))


def emit(function: str, *arguments: Any) -> Value:
    return Tape.current.emit(function, arguments)[0]


def apply(name: str, *operands: Any, **attributes: Any) -> list[Value]:
    """The results of one of the engine's ops. A tuple among the operands is a list of sizes."""
    return Tape.current.emit("op", (name, tuple(attributes.items()), operands))


def constant(array: Any) -> Value:
    tensor = _native.copy_of(array)
    digest = hashlib.sha256(tensor.numpy().tobytes()).digest()
    return Tape.current.source(tensor, (tensor.dtype, tensor.shape, digest))


class _Functions:
    def __getattr__(self, name: str) -> Callable[..., Value]:
        return partial(emit, name)


fn = _Functions()  # fn.tanh(x) records the engine's function of that name.

"""Views and writes. A write gives its memory a new value, from which each view is computed again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from revenant import _native
from revenant._error import Error
from revenant._export.conditions import OnSizes, gap_between, is_never_negative
from revenant._export.engine import execute
from revenant._export.refusal import refusal, user_line
from revenant._export.scalars import affine_of
from revenant._export.tape import Tape, Value, apply, at_sizes, emit, fn


@dataclass(eq=False)
class Memory:
    value: Value
    is_dense: bool  # Whether PyTorch would surely lay it out row by row.
    # PyTorch may or may not make these one memory with it. Each function tries to guard that it does not.
    neighbours: list[tuple[Memory, Callable[[], bool]]] = field(default_factory=list)
    # The line of each write to a neighbour, and the functions on the way from there.
    doubts: dict[Memory, tuple[str, list[Callable[[], bool]]]] = field(default_factory=dict)

    def note_write(self) -> None:
        reached, pending = {self}, [(memory, [parts]) for memory, parts in self.neighbours]
        while pending:
            memory, way = pending.pop()
            if memory not in reached:
                reached.add(memory)
                memory.doubts.setdefault(self, (user_line(), way))
                pending += [(other, [*way, parts]) for other, parts in memory.neighbours]

    def check_certain(self) -> None:
        while self.doubts:
            line, way = self.doubts.popitem()[1]
            if not any(parts() for parts in way):
                raise refusal(
                    f"this reads a tensor that the write at {line} may or may not have changed, as reshape(), "
                    "contiguous() and view_as_real() copy at some sizes and layouts only. Call clone() before writing."
                )


def _last_put(x: Value, axis: int, start: Value, length: Any) -> Value | None:
    """What a recent step of a loop wrote at this place. Reading it from there spares carrying all of x."""
    wanted = affine_of(start)
    while wanted and (put := x.made_by("put")) and put[1] == axis and length is None and put[3] is None:
        written = affine_of(put[2])
        if not written or (gap := gap_between(wanted, written)) is None or not is_never_negative(written):
            break
        if gap == 0:
            return put[4]
        x = put[0]
    return None


def _with_part(whole: Value, function: str, arguments: tuple[Any, ...], part: Value) -> Value:
    """`whole`, once its view holds `part`."""
    if function == "permute":
        return fn.permute(part, [arguments[0].index(axis) for axis in range(part.rank)])
    if function == "take":
        return fn.put(whole, *arguments, part)
    if function == "select":
        axis, index = arguments
        first = index if _native.prove(index, ">=", 0) else index % whole.shape[axis]
        return apply("slice_scatter", whole, fn.unsqueeze(part, axis), (first,), (first + 1,), (axis,))[0]
    if function == "slice":
        axis, start, end, step = arguments
        return apply("slice_scatter", whole, part, (start,), (end,), (axis,), (step,))[0]
    if function == "unfold" or function == "expand" and whole.numel != part.numel:
        raise refusal(f"this writes through {function}(), whose elements share memory. Write to a clone().")
    return part.reshape(whole.shape)


class View:
    """All of a memory, or what one of the engine's view functions makes of another view."""

    def __init__(self, memory: Memory, parent: View | None = None, function: str = "", *arguments: Any) -> None:
        self.memory, self.parent, self.function, self.arguments = memory, parent, function, arguments
        self._value = self._value_for = memory.value
        if parent:
            self._compute(parent)
        self.shape, self.dtype, self.rank = self._value.shape, self._value.dtype, self._value.rank

    @staticmethod
    def of(value: Value, is_dense: bool = True) -> View:
        return View(Memory(value, is_dense))

    def then(self, function: str, *arguments: Any) -> View:
        return View(self.memory, self, function, *arguments)

    def _compute(self, parent: View) -> None:
        whole = parent.read()
        known = _last_put(whole, *self.arguments) if self.function == "take" else None
        self._value, self._value_for = known or emit(self.function, whole, *self.arguments), self.memory.value

    def peek(self) -> Value | None:
        """The value, if that takes no new call."""
        if self.parent is None:
            return self.memory.value
        return self._value if self._value_for is self.memory.value else None

    def read(self) -> Value:
        self.memory.check_certain()
        if self.parent is None:
            return self.memory.value
        if self._value_for is not self.memory.value:
            self._compute(self.parent)
        return self._value

    def write(self, value: Value) -> None:
        if value.id == self.read().id:  # As the second half of `x[i] += y` does.
            return
        if self.parent is None:
            self.memory.value = value
            self.memory.note_write()
        else:
            self.parent.write(_with_part(self.parent.read(), self.function, self.arguments, value))
            self._value, self._value_for = value, self.memory.value

    def layout(self, sizes: dict[str, int] | None = None) -> _native.Tensor:
        """A fake tensor with the strides that this has if its memory is dense; at these sizes, if given."""
        if self.parent is None:
            return _native.fake(self.dtype, at_sizes(self.shape, sizes))
        whole, arguments = self.parent.layout(sizes), at_sizes(self.arguments, sizes)
        if self.function != "take":
            return execute(self.function, (whole, *arguments))[0]
        axis, _, length = arguments
        return execute(*(("select", (whole, axis, 0)) if length is None else ("slice", (whole, axis, 0, length, 1))))[0]

    @property
    def is_dense(self) -> bool:
        return self.memory.is_dense and (self.parent is None or self.layout().is_contiguous())

    def copied_unless(self, value: Value, is_viewed: Callable[[_native.Tensor, Any], bool]) -> View:
        """A copy, as PyTorch makes at most sizes. Where one is 1, `is_viewed` may hold for the layout and sizes."""

        def is_viewed_at(sizes: dict[str, int]) -> bool:
            try:
                return is_viewed(self.layout(sizes), sizes)
            except Error:  # The module takes no such size, or a size depends on data.
                return False

        def parts() -> bool:
            symbols = Tape.current.symbols
            usual = {name: size + 2 for name, size in Tape.current.examples.items()}
            names = [name for name in symbols if is_viewed_at(usual | {name: 1})]
            names = names or list(symbols) * is_viewed_at(dict.fromkeys(symbols, 1))
            return all(OnSizes(symbols[name], ">=", 2).decide() for name in names)

        copy = View.of(value)
        copy.link(self, parts)
        return copy

    def maybe_copied(self, value: Value, is_dense: bool = False) -> View:
        """`value`, in memory that may be this view's."""
        copy = View.of(value, is_dense)
        copy.link(self)
        return copy

    def link(self, other: View, parts: Callable[[], bool] = lambda: False) -> None:
        self.memory.neighbours.append((other.memory, parts))
        other.memory.neighbours.append((self.memory, parts))

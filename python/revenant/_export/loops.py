"""Sequences of dynamic length. Iterating over one traces the loop's body for a few probes."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from revenant import _native
from revenant._export import shadows
from revenant._export.conditions import require
from revenant._export.contents import Contents, Path, is_data, is_same, name_of
from revenant._export.refusal import asking_frame, frames, refusal, user_line
from revenant._export.rolling import TOO_SHORT, Loop, LoopPlan
from revenant._export.scalars import SYMBOLIC, as_dim, held_by, symbolic
from revenant._export.tape import Dim, Tape, Value
from revenant._export.traced import Traced, plain_torch
from revenant._export.weights import Lifted

ITERATING = ["enumerate", "zip", "reversed", "len", "range", "sum"]
_NEAR_ENDS = {repr(part) for part in (slice(None), slice(1, None), slice(-1), slice(None, None, -1))}


class Loops:
    """The loops of one trace."""

    current: Loops

    def __init__(self, plans: dict[Any, LoopPlan], lifted: Lifted, extra_probes: int) -> None:
        self.plans, self.lifted, self.extra_probes = plans, lifted, extra_probes
        self.traced: list[Loop] = []
        self.measured: set[int] = set()  # The lists whose length was asked for inside a loop.

    def _values(self, contents: Contents) -> dict[Path, Value]:
        values = {}
        for path, leaf in contents.leaves.items():
            if id(leaf) in self.lifted.by_id:
                leaf = self.lifted.stand_ins.get(self.lifted.by_id[id(leaf)][1])
            if isinstance(leaf, Traced):
                values |= {(*path, i): part.peek() or part.memory.value for i, part in enumerate(leaf.parts)}
            elif isinstance(leaf, SYMBOLIC) and isinstance(leaf.node.held, Value):
                values[*path, 0] = leaf.node.held
        return values

    def _look(self, loop: Loop) -> Contents:
        """What the code around the loop holds now."""
        with torch._C.DisableTorchFunction():
            contents = Contents({depth: dict(frame.f_locals) for depth, frame in enumerate(reversed(list(frames())))})
        loop.variables.append(self._values(contents))
        return contents

    def _check_settled(self, loop: Loop, before: Contents, after: Contents) -> list[list[Any]]:
        """Python's own data must be as it was a step ago, but for lists that collect results. Gives those."""

        def unsettled(path: Path, advice: str) -> NoReturn:
            loop.probe_longer(f"{name_of(path[1:])!r} changes from step to step in Python, not in a tensor. {advice}")

        grown = {}
        for path, (sequence, length) in after.sequences.items():
            if before.sequences.get(path, (None, length))[1] != length:
                if type(sequence) is not list or id(sequence) in self.measured:
                    unsettled(path, "Keep a window of fixed length in a tensor.")
                grown[path] = sequence

        def is_collected(path: Path) -> bool:
            return any(path[: len(start)] == start for start in grown)

        for path, leaf in after.leaves.items():
            old = before.leaves.get(path, self)
            if isinstance(leaf, SYMBOLIC) and isinstance(old, SYMBOLIC) and isinstance(leaf.node.held, _native.Size):
                leaf, old = repr(leaf), repr(old)
            if (is_data(leaf) or old is self) and not is_same(old, leaf) and not is_collected(path):
                unsettled(path, "Compute it from the loop's index, or keep it in a tensor.")
        for path, value in loop.variables[-1].items():
            old_value = loop.variables[-2].get(path)
            if not is_collected(path) and not (
                old_value and (old_value.id == value.id or loop.shifted(old_value, 1) is value)
            ):
                unsettled(path[:-1], "Keep a long queue in a tensor, and shift it with torch.cat.")
        return list(grown.values())

    def iterate(self, steps: Steps) -> Iterator[Any]:
        frame = asking_frame()
        plan = self.plans.setdefault(frame and (frame.f_code, frame.f_lasti), LoopPlan(user_line()))
        head, tail = plan.head, plan.tail
        require(steps.length, ">=", head + tail, TOO_SHORT)
        yield from map(steps.item, range(head))
        loop = Loop(plan, steps.length - head - tail)
        self.traced.append(loop)
        for _ in range(plan.probes + self.extra_probes):
            before = self._look(loop)
            yield steps.item(symbolic(loop.open_probe()))
            if Tape.current.probe is not loop.probes[-1]:
                self.check_closed(but=loop)
        after = self._look(loop)
        loop.close()
        _adopt(self._check_settled(loop, before, after))
        yield from (steps.item(symbolic(steps.length - tail + i)) for i in range(tail))

    def check_closed(self, but: Loop | None = None) -> None:
        for loop in reversed(self.traced):
            if loop.is_open and loop is not but:
                loop.refuse("it is left early, or its items are taken with next(). Let a `for` run to its end.")


def _adopt(lists: list[list[Any]]) -> None:
    """Gives each variable that holds one of the lists a sequence that knows its true length."""
    for frame in frames():
        variables = frame.f_locals
        names = [name for name, held in variables.items() if any(held is grown for grown in lists)]
        for name in names:
            variables[name] = Collected(variables[name])
        if names and sys.version_info < (3, 13):
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


class _NoLength(TypeError):
    """A TypeError, so that list() and tuple(), which only want a hint, go on."""


class Lazy(list[Any]):
    """A list to PyTorch's parser of arguments. What it holds as one is never read."""

    held: Any = ()

    def steps(self) -> Steps:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        shadows.provide(ITERATING)
        steps = self.steps()
        return map(steps.item, range(steps.length)) if isinstance(steps.length, int) else Loops.current.iterate(steps)

    def __len__(self) -> int:
        shadows.provide(["len"])
        shadows.provide(["list", "tuple"])
        raise _NoLength("the length of this sequence is dynamic")

    def __bool__(self) -> bool:
        return bool(symbolic(self.steps().length) > 0)

    def __reversed__(self) -> Any:
        return iter(self[::-1])

    def __getitem__(self, index: Any) -> Any:
        steps = self.steps()
        length = symbolic(steps.length)
        if not isinstance(index, slice):
            index = index.item() if isinstance(index, torch.Tensor) else index
            return steps.item(index + length if isinstance(index, int) and index < 0 else index)
        stride = 1 if index.step is None else int(index.step)

        def bound(given: Any, default: Any) -> Any:
            if given is None:
                return default
            lowest = -1 if stride < 0 else 0
            return torch.sym_max(given + length, lowest) if given < 0 else torch.sym_min(given, length + lowest)

        start, stop = (0, length) if stride > 0 else (length - 1, -1)
        places = counted(bound(index.start, start), bound(index.stop, stop), stride)
        return Steps(places.length, lambda i: steps.item(places.item(i)))

    def __add__(self, other: Any) -> Any:
        return Collected([*self.items(), *(other.items() if isinstance(other, Lazy) else other)])

    def __radd__(self, other: Any) -> Any:
        return Collected([*other, *self.items()])

    def items(self) -> list[Any]:
        """With the probes' items in place of those of the steps."""
        return [item for item in self]

    def __repr__(self) -> str:
        return "<a sequence of dynamic length>"

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise refusal("a sequence of dynamic length cannot do this. Use torch.stack, and work on the tensor.")

    append = extend = insert = pop = remove = sort = reverse = clear = copy = index = count = _refuse
    __setitem__ = __delitem__ = __contains__ = __mul__ = __rmul__ = __imul__ = __iadd__ = __eq__ = _refuse


with plain_torch():
    PLACEHOLDER = torch.empty(0, device="meta")


class Steps(Lazy):
    def __init__(self, length: Dim, item: Callable[[Any], Any], tensor: Callable[[], Any] | None = None) -> None:
        list.__init__(self, [PLACEHOLDER])
        self.length, self.item = length, item
        self.tensor = tensor  # Makes a tensor of it, if it holds numbers.

    def steps(self) -> Steps:
        return self


class Collected(Lazy):
    """A list to which a loop appended."""

    def __init__(self, held: list[Any]) -> None:
        list.__init__(self, held or [PLACEHOLDER])
        self.held = held

    def items(self) -> list[Any]:
        return self.held

    def steps(self) -> Steps:
        rows = [tree_flatten(item) for item in self.held]
        if not all(isinstance(leaf, torch.Tensor) for row, _ in rows for leaf in row) or not rows:
            self._refuse()
        columns = [torch.stack(column) for column in zip(*(row for row, _ in rows), strict=True)]
        return Steps(held_by(columns[0].shape[0]), lambda i: tree_unflatten([x[i] for x in columns], rows[-1][1]))

    def __getitem__(self, index: Any) -> Any:
        # Near either end, the probes' items are the right ones.
        if isinstance(index, int) and index in (0, -1):
            return self.held[index]
        if isinstance(index, slice) and repr(index) in _NEAR_ENDS:
            return Collected(self.held[index])
        return super().__getitem__(index)

    def __bool__(self) -> bool:
        return bool(self.held) if Tape.current.probe else super().__bool__()

    def append(self, item: Any) -> None:
        self.held.append(item)

    def insert(self, index: Any, item: Any) -> None:
        self.held.insert(index, item)

    def extend(self, items: Any) -> None:
        self.held.extend(items.items() if isinstance(items, Lazy) else items)

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    def reverse(self) -> None:
        self.held.reverse()

    def pop(self, index: Any = -1) -> Any:
        return self.held.pop(index)


def counted(start: Any, stop: Any, stride: int) -> Steps:
    """`range`, for bounds that may be symbolic."""
    distance = as_dim(held_by(stop - start if stride > 0 else start - stop))
    length = _native.larger((distance + abs(stride) - 1) // abs(stride), 0)

    def item(index: Any) -> Any:
        index = index if stride == 1 else index * stride
        return index if isinstance(start, int) and start == 0 else index + start

    return Steps(length, item, lambda: torch.arange(start, stop, stride))

"""Sequences of dynamic length, such as range(time) and x.unbind(1)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from revenant import _native
from revenant._export import shadows
from revenant._export.refusal import refusal
from revenant._export.replay import as_dim
from revenant._export.scalars import held_by, symbolic
from revenant._export.tape import Dim, Tape
from revenant._export.traced import plain_torch

ITERATING = ["enumerate", "zip", "reversed", "len", "range", "sum"]
_NEAR_ENDS = {repr(part) for part in (slice(None), slice(1, None), slice(-1), slice(None, None, -1))}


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
        if isinstance(steps.length, int):
            return map(steps.item, range(steps.length))
        return Tape.current.loops.iterate(steps)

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

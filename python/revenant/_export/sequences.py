"""Sequences of dynamic length, such as range(time) and x.unbind(1)."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from revenant import _native
from revenant._export import shadows
from revenant._export.refusal import OURS, asking_frame, refusal
from revenant._export.replay import as_dim
from revenant._export.scalars import affine_of, held_by, symbolic
from revenant._export.tape import Dim, Tape
from revenant._export.traced import plain_torch

ITERATING = ["enumerate", "zip", "reversed", "len", "range", "sum", "map"]
_NEAR_ENDS = {repr(part) for part in (slice(None), slice(1, None), slice(-1), slice(None, None, -1))}


_CALLS = ("CALL", "CALL_KW", "PRECALL")


def _is_ours() -> bool:
    """Whether the capture itself is what iterates."""
    return sys._getframe(2).f_code.co_filename.startswith(OURS)


class _NoLength(TypeError):
    """A TypeError, so that list() and tuple(), which only want a hint, go on."""


class Lazy(list[Any]):
    """A list to PyTorch's parser of arguments. What it holds as one is never read."""

    __slots__ = ()

    def steps(self) -> Steps:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        shadows.provide(ITERATING)
        frame = asking_frame()
        if frame and any(getattr(constant, "co_name", "") == "<genexpr>" for constant in frame.f_code.co_consts):
            shadows.provide(["tuple"])
        if frame and dis.opname[frame.f_code.co_code[frame.f_lasti]] in _CALLS and not _is_ours():
            shadows.provide(["list", "tuple"])
            raise refusal("this hands a sequence of dynamic length to a function that counts its items. Use a `for`.")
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
    """A list to which a loop appended. It has an item for each probe, and stands for one with each step's."""

    __slots__ = ()

    def items(self) -> list[Any]:
        return list.copy(self)

    def steps(self) -> Steps:
        rows = [tree_flatten(item) for item in self.items()]
        if not all(isinstance(leaf, torch.Tensor) for row, _ in rows for leaf in row) or not rows:
            self._refuse()
        columns = [torch.stack(column) for column in zip(*(row for row, _ in rows), strict=True)]
        return Steps(held_by(columns[0].shape[0]), lambda i: tree_unflatten([x[i] for x in columns], rows[-1][1]))

    def __getitem__(self, index: Any) -> Any:
        # Near either end, the probes' items are the right ones.
        if isinstance(index, int) and index in (0, -1):
            return self.items()[index]
        if isinstance(index, slice) and repr(index) in _NEAR_ENDS:
            return Collected(self.items()[index])
        return super().__getitem__(index)

    def insert(self, index: Any, item: Any) -> None:
        list.insert(self, self._refuse() if index != 0 else 0, item)

    def pop(self, index: Any = -1) -> Any:
        return list.pop(self, index if index in (0, -1) else self._refuse())

    def extend(self, items: Any) -> None:
        list.extend(self, items.items() if isinstance(items, Lazy) else items)

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    append, reverse, clear = list.append, list.reverse, list.clear


class Filling(list[Any]):
    """A list while a loop appends to it. It tells the loop of each use that depends on how long it is by now."""

    __slots__ = ()

    def _note_use(self) -> None:
        Tape.current.loops.measured.add(id(self))

    def __len__(self) -> int:
        self._note_use()
        return list.__len__(self)

    def __bool__(self) -> bool:
        return list.__len__(self) > 0

    def __iter__(self) -> Iterator[Any]:
        self._note_use()
        return list.__iter__(self)

    def __reversed__(self) -> Iterator[Any]:
        self._note_use()
        return list.__reversed__(self)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            self._note_use()
        elif affine := affine_of(held_by(index)):
            loop = affine.probe.loop
            Tape.current.loops.indexed.setdefault(id(self), set()).add((loop, affine.slope))
            index = symbolic(affine.slope * (loop.first + affine.probe.index) + affine.offset)
        return list.__getitem__(self, index)


def counted(start: Any, stop: Any, stride: int) -> Steps:
    """`range`, for bounds that may be symbolic."""
    distance = as_dim(held_by(stop - start if stride > 0 else start - stop))
    length = _native.larger((distance + abs(stride) - 1) // abs(stride), 0)

    def item(index: Any) -> Any:
        index = index if stride == 1 else index * stride
        return index if isinstance(start, int) and start == 0 else index + start

    return Steps(length, item, lambda: torch.arange(start, stop, stride))

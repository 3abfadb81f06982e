"""Runs a Python loop for a few probes, and checks that nothing but tensors changes from one to the next."""

from __future__ import annotations

import dis
import gc
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any, NoReturn

import torch

from revenant import _native
from revenant._export.conditions import require
from revenant._export.contents import Contents, Path, is_data, is_same, name_of
from revenant._export.refusal import asking_frame, frames, user_line
from revenant._export.rolling import Loop, LoopPlan
from revenant._export.scalars import SYMBOLIC, symbolic
from revenant._export.scanning import TOO_SHORT
from revenant._export.sequences import Collected, Filling, Steps
from revenant._export.tape import Tape, Value
from revenant._export.traced import Traced
from revenant._export.weights import Lifted


class Loops:
    """The loops of one trace."""

    def __init__(self, plans: dict[Any, LoopPlan], lifted: Lifted, extra_probes: int) -> None:
        self.plans, self.lifted, self.extra_probes = plans, lifted, extra_probes
        self.traced: list[Loop] = []
        self.measured: set[int] = set()  # The lists whose length mattered inside a loop.
        self.indexed: dict[int, set[tuple[Loop, int]]] = {}  # Those that a loop's step indexed, with its factor.
        self._lists: dict[int, list[Any]] = {}  # Those whose class was changed.

    def _set_class(self, held: list[Any], kind: type) -> None:
        self._lists[id(held)] = held
        _native.set_list_class(held, kind)

    def restore_lists(self) -> None:
        while self._lists:
            _native.set_list_class(self._lists.popitem()[1], list)

    def _values(self, contents: Contents) -> dict[Path, Value]:
        values: dict[Path, Value] = {}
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
                if not isinstance(sequence, list) or id(sequence) in self.measured:
                    unsettled(path, "Keep a window of fixed length in a tensor.")
                grown[path] = sequence
            growth = length - before.sequences.get(path, (None, length))[1]
            if any(user is loop and slope != growth for user, slope in self.indexed.get(id(sequence), ())):
                loop.refuse(f"its step indexes the list {name_of(path[1:])!r}. Call torch.stack on the list first.")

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
        filling: list[list[Any]] = []
        before = after = self._look(loop)
        for _ in range(plan.probes + (min(self.extra_probes, 1) if loop.depth else self.extra_probes)):
            for path, (held, length) in after.sequences.items():
                is_wanted = plan.indexes_lists or before.sequences.get(path, (None, length))[1] != length
                if type(held) is list and is_wanted:
                    self._set_class(held, Filling)
                    filling.append(held)
            yield steps.item(symbolic(loop.open_probe()))
            if Tape.current.probe is not loop.probes[-1]:
                self.check_closed(but=loop)
            before, after = after, self._look(loop)
        loop.close()
        grown = self._check_settled(loop, before, after)
        for held in filling:
            self._set_class(held, list)
        for held in grown + (_hidden_lists(loop, after) if frame and _builds_lists(frame.f_code) else []):
            if type(held) is list:
                self._set_class(held, Collected)
        yield from (steps.item(symbolic(steps.length - tail + i)) for i in range(tail))

    def check_closed(self, but: Loop | None = None) -> None:
        for loop in reversed(self.traced):
            if loop.is_open and loop is not but:
                loop.refuse("it is left early, or its items are taken with next(). Let a `for` run to its end.")


def _builds_lists(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_GENERATOR) or dis.opmap["LIST_APPEND"] in code.co_code[::2]


def _hidden_lists(loop: Loop, seen: Contents) -> list[list[Any]]:
    """Those that comprehensions are filling, which no variable holds yet."""
    last = len(loop.probes) - 1
    alive = [tensor for reference in Tape.current.tensors if (tensor := reference()) is not None]
    made = [tensor for tensor in alive if loop.index_of(tensor.parts[0].peek() or loop.probes[0].step) == last]
    del alive
    holders = gc.get_referrers(*made) if made else []
    if tuples := [holder for holder in holders if type(holder) in (tuple, dict)]:
        holders += gc.get_referrers(*tuples)
    known = {id(made), id(tuples), id(holders), *(id(sequence) for sequence, _ in seen.sequences.values())}
    found = [held for held in holders if type(held) is list and len(held) > last and id(held) not in known]
    holders.clear()  # It holds itself, and a tuple that is being built must have no other owner.
    return found

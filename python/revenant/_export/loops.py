"""Runs a Python loop for a few probes, and checks that nothing but tensors changes from one to the next."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

import torch

from revenant import _native
from revenant._export.conditions import require
from revenant._export.contents import Contents, Path, is_data, is_same, name_of
from revenant._export.refusal import asking_frame, frames, user_line
from revenant._export.rolling import Loop, LoopPlan
from revenant._export.scalars import SYMBOLIC, symbolic
from revenant._export.scanning import TOO_SHORT
from revenant._export.sequences import Collected, Steps
from revenant._export.tape import Tape, Value
from revenant._export.traced import Traced
from revenant._export.weights import Lifted


class Loops:
    """The loops of one trace."""

    def __init__(self, plans: dict[Any, LoopPlan], lifted: Lifted, extra_probes: int) -> None:
        self.plans, self.lifted, self.extra_probes = plans, lifted, extra_probes
        self.traced: list[Loop] = []
        self.measured: set[int] = set()  # The lists whose length was asked for inside a loop.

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

"""A loop whose body was traced for a few steps, the probes, and what code after it gets for their values."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from revenant._export.conditions import is_never_negative, negated, require
from revenant._export.refusal import Restart, refusal
from revenant._export.scanning import TOO_SHORT, Scan
from revenant._export.tape import Affine, Dim, Probe, Tape, Value, apply, fn

MOST_PROBES = 32
MOST_PEELED = 16


@dataclass
class LoopPlan:
    """What the traces so far have learnt about the loops of one line."""

    line: str
    probes: int = 4
    head: int = 0  # Steps that run before the loop, with numbers for their index.
    tail: int = 0
    indexes_lists: bool = False  # Every list is then watched from the first step on.


class Loop:
    def __init__(self, plan: LoopPlan, count: Dim) -> None:
        self.plan, self.first, self.count = plan, plan.head, count
        self.parent, self.origin = Tape.current.probe, Tape.current.origin
        self.depth: int = self.parent.loop.depth + 1 if self.parent else 0
        self.probes: list[Probe] = []
        self.is_open = True
        self.period = 0  # The calls in each of the probes that are alike,
        self.alike_from = 0  # and the first of those.
        self.variables: list[dict[Any, Value]] = []  # What Python holds before each probe, and after the last.
        self.left: dict[Value, Value] = {}

    def refuse(self, reason: str) -> NoReturn:
        raise refusal(f"this loop cannot be rolled up: {reason}", self.plan.line)

    def probe_longer(self, reason: str) -> NoReturn:
        """A loop may take a while to settle, as one does that fills a queue."""
        if self.plan.probes >= MOST_PROBES:
            self.refuse(reason)
        self.plan.probes *= 2
        raise Restart

    def peel(self, at_start: bool) -> NoReturn:
        if max(self.plan.head, self.plan.tail) >= MOST_PEELED:
            self.refuse(
                "it branches on its step, far from either end. Compute both sides, and choose with torch.where."
            )
        self.plan.head += at_start
        self.plan.tail += not at_start
        raise Restart

    def open_probe(self) -> Value:
        tape = Tape.current
        tape.probe = probe = Probe(self, len(self.probes), len(tape.calls))
        self.probes.append(probe)
        probe.step = fn.step(self.first + probe.index, self.depth)
        probe.step.affine = Affine(probe, 1, 0)
        return probe.step

    def close(self) -> None:
        tape = Tape.current
        tape.probe, self.is_open = self.parent, False
        ends = [probe.start for probe in self.probes[1:]] + [len(tape.calls)]
        forms = [
            [(call.function, call.results[0].shape) for call in tape.calls[probe.start : end]]
            for probe, end in zip(self.probes, ends, strict=True)
        ]
        self.period = len(forms[-1])
        self.alike_from = max((k + 1 for k, form in enumerate(forms) if form != forms[-1]), default=0)
        if self.alike_from > len(forms) - 3:
            self.probe_longer(
                "its steps differ in what they compute, or in their sizes. Do not grow a tensor with torch.cat: append "
                "to a list, and join it after the loop. Give a cache a fixed length."
            )

    def index_of(self, value: Value) -> int | None:
        """The probe that made the value, if one did."""
        probe = value.probe
        while probe is not None and probe.loop is not self:
            probe = probe.loop.parent
        return probe.index if probe else None

    def shifted(self, value: Value, steps: int) -> Value | None:
        """The value's counterpart so many probes later, if both probes are among those that are alike."""
        index = self.index_of(value)
        if index is None or not self.alike_from <= min(index, index + steps) <= max(index, index + steps) < len(
            self.probes
        ):
            return None
        if value.inside is not None:
            inside = self.shifted(value.inside, steps)
            return inside.probe.loop.leave(inside) if inside and inside.probe else None
        assert value.call
        calls = Tape.current.calls
        if value.call.place >= len(calls) or calls[value.call.place] is not value.call:
            return None
        return calls[value.call.place + steps * self.period].results[value.call.results.index(value)]

    @contextmanager
    def _outside(self, is_aside: bool) -> Iterator[None]:
        tape = Tape.current
        before = tape.probe, tape.is_aside, tape.origin
        tape.probe, tape.is_aside, tape.origin = self.parent, is_aside, self.origin
        try:
            yield
        finally:
            tape.probe, tape.is_aside, tape.origin = before

    def raw(self, value: Value) -> Value:
        """A probe's value as it is, with its step as a number."""
        return Tape.current.record("same", (value,), [value.tensor])[0] if self.index_of(value) is not None else value

    def leave(self, value: Value) -> Value:
        """What code after the loop means by a probe's value: that of one of the first steps, or one of the last.

        A second trace, with another number of probes, shows if it meant something else.
        """
        if value not in self.left:
            with self._outside(is_aside=True):
                left = self._left(value)
                self.left[value] = Tape.current.record("same", (left,), [left.tensor])[0]
            self.left[value].inside = value
        return self.left[value]

    def _left(self, value: Value) -> Value:
        index, last = self.index_of(value) or 0, len(self.probes) - 1
        if 2 * index <= last - 1:
            require(self.count, ">=", index + 1, TOO_SHORT)
            return self.raw(value)
        if index == last and (filled := self._filled(value)):
            return filled
        pattern = self.shifted(value, last - index) or self.probe_longer("it has not settled")
        return Scan(self, (pattern, last - index + 1), {}).last_value(value)

    def stacked(self, run: dict[int, Value]) -> Value:
        """The values of consecutive probes, continued over all the steps between, along a new first axis."""
        first, end, last = min(run), max(run), len(self.probes) - 1
        pattern = self.shifted(run[end], last - end) or self.probe_longer("it has not settled")
        scan = Scan(self, None, {k: value for k, value in run.items()}, pattern)
        result = scan.results[-1]
        if first > scan.head or end < last:
            require(self.count, ">=", scan.head + last - end, TOO_SHORT)
            result = fn.slice(result, 0, max(first - scan.head, 0), self.count - scan.head - (last - end), 1)
        early = [fn.unsqueeze(self.raw(run[k]), 0) for k in range(first, scan.head)]
        return fn.cat([*early, result], 0) if early else result

    def span(self, index: Affine, length: Dim, size: Dim, head: int) -> tuple[Dim, Dim] | None:
        """The lowest start, and the count, of the steps from `head` on; if all of them lie within `size`."""
        room = negated(index)
        if not is_never_negative(index) or not is_never_negative(
            Affine(room.probe, room.slope, room.offset + size - length)
        ):
            return None
        lowest = self.first + head if index.slope > 0 else self.first + self.count - 1
        return index.slope * lowest + index.offset, self.count - head

    def _filled(self, value: Value) -> Value | None:
        """`value`, if each step writes the next part of it: the parts are then an output, and nothing is carried."""
        parts, form, whole = {}, None, value
        for probe in reversed(self.probes):
            put = whole.made_by("put")
            if not put or not (index := put[2].affine) or index.probe is not probe:
                return None
            if form not in (None, form := (put[1], put[3], index.slope, index.offset)):
                return None
            whole, parts[probe.index] = put[0], put[4]
        assert form and index
        axis, length, slope, _ = form
        span = self.span(index, length or 1, whole.shape[axis], 0)
        if span is None or length not in (None, abs(slope)) or any(self.index_of(p) is None for p in parts.values()):
            return None
        stacked = self.stacked(parts)
        stacked = (fn.flip(stacked, [0]) if slope < 0 else stacked).move(0, axis)
        if length is not None:
            stacked = stacked.reshape((*whole.shape[:axis], self.count * length, *whole.shape[axis + 1 :]))
        if stacked.shape == whole.shape:
            return stacked
        bounds = (span[0],), (span[0] + self.count * abs(slope),), (axis,), (1 if length else abs(slope),)
        return apply("slice_scatter", self.raw(whole), stacked, *bounds)[0]

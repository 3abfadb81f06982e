"""Rolls a loop up into a scan.

The body is traced for a few steps, the probes, and the last probe is the pattern. An operand that an earlier probe made
is carried. Matching the pattern against each earlier probe in turn shows that they compute the same, and leads back to
the carried values' initial ones. The first steps may differ, and then stay outside the scan.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from revenant import _native
from revenant._export.conditions import is_never_negative, negated, require
from revenant._export.refusal import Restart, refusal
from revenant._export.replay import Body, Slot, calls_of
from revenant._export.tape import Affine, Dim, Probe, Tape, Value, ancestors, apply, fn, spelling

MOST_PROBES = 32
MOST_PEELED = 16
BROADCASTING = {"add", "sub", "mul", "div", "maximum", "minimum", "where"}
TOO_SHORT = "this loop needs a longer example"


@dataclass
class LoopPlan:
    """What the traces so far have learnt about the loops of one line."""

    line: str
    probes: int = 4
    head: int = 0  # Steps that run before the loop, with numbers for their index.
    tail: int = 0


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
        return probe and probe.index

    def shifted(self, value: Value, steps: int) -> Value | None:
        """The value's counterpart so many probes later, if both probes are among those that are alike."""
        index = self.index_of(value)
        if index is None or not self.alike_from <= min(index, index + steps) <= max(index, index + steps) < len(
            self.probes
        ):
            return None
        if value.inside is not None:
            inside = self.shifted(value.inside, steps)
            return inside and inside.probe and inside.probe.loop.leave(inside)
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
        return _Scan(self, (pattern, last - index + 1), {}).last_value(value)

    def stacked(self, run: dict[int, Value]) -> Value:
        """The values of consecutive probes, continued over all the steps between, along a new first axis."""
        first, end, last = min(run), max(run), len(self.probes) - 1
        pattern = self.shifted(run[end], last - end) or self.probe_longer("it has not settled")
        scan = _Scan(self, None, {k: value for k, value in run.items()}, pattern)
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


class _Scan:
    """The part of a loop that one result needs: a slot's last value, or the stack of an output."""

    def __init__(self, loop: Loop, wanted: Slot | None, run: dict[int, Value], output: Value | None = None) -> None:
        self.loop, self.wanted, self.run, self.output = loop, wanted, run, output
        self.last = len(loop.probes) - 1
        self.step = loop.probes[-1].step
        self.slots: list[Slot] = []
        self.readers: dict[Value, Slot] = {}
        self.varying: dict[Value, None] = {}
        self.captured: dict[Value, None] = {}
        # What each carried value of the pattern was at each step. Before the first, that is the initial value.
        self.history: dict[tuple[Value, int], Any] = {}
        self._gather()
        self.head = next((k + 1 for k in reversed(range(self.last)) if not self._matches_at(k)), 0)
        if self.head >= self.last:
            loop.probe_longer("its steps differ in what they compute. Make each step do the same, with torch.where.")
        require(loop.count, ">=", self.head, TOO_SHORT)
        self.results = self._emit()

    def _varies(self, value: Value) -> bool:
        index = self.loop.index_of(value)
        other = None if index is None else self.loop.shifted(value, -1 if index == self.last else 1)
        if other is None and index == self.last:  # Made aside, for an inner loop's result.
            return value.call is not None and any(map(self._varies, value.call.inputs))
        return other is not None and other.id != value.id

    def _carry(self, slot: Slot) -> None:
        self.slots += [(slot[0], lag) for lag in range(1, slot[1] + 1) if (slot[0], lag) not in self.slots]

    def _gather(self) -> None:
        if self.wanted:
            self._carry(self.wanted)
        pending = [self.output or self.slots[0][0]]
        while pending:
            value = pending.pop()
            if value in self.varying or value in self.readers or value in self.captured:
                continue
            if not self._varies(value):
                self.captured[value] = None
            elif lag := self.last - (self.loop.index_of(value) or 0):
                source = self.loop.shifted(value, lag)
                assert source
                self.readers[value] = source, lag
                self.history[source, self.last - lag] = value
                self._carry((source, lag))
                pending.append(source)
            else:
                assert value.call
                self.varying[value] = None
                pending += value.call.inputs

    def _held_after(self, value: Value, k: int) -> Value | None:
        """What the variable that ends up with `value` held after probe `k`."""
        variables = self.loop.variables
        return next((variables[k + 1].get(path) for path, held in variables[-1].items() if held is value), None)

    def _matches_at(self, k: int) -> bool:
        history = dict(self.history)
        pairs = [(self.output, self.run[k])] if k in self.run else []
        for value in dict.fromkeys(value for value, _ in self.slots):
            found = history.get((value, k)) or self._held_after(value, k) or self.loop.shifted(value, k - self.last)
            pairs.append((value, history.setdefault((value, k), found)))
        seen = set()
        while pairs:
            pattern, found = pairs.pop()
            if not isinstance(found, Value) or (pattern.shape, pattern.dtype) != (found.shape, found.dtype):
                return False
            if (pattern, found) in seen:
                continue
            seen.add((pattern, found))
            if pattern in self.readers:
                if not self._note(history, pattern, k, found):
                    return False
            elif pattern is self.step or pattern in self.captured:
                if found.id != (self.loop.probes[k].step if pattern is self.step else pattern).id:
                    return False
            elif not self._same_call(pattern, found, k, history, pairs):
                return False
        self.history = history
        return True

    def _note(self, history: dict[Any, Any], reader: Value, k: int, found: Any) -> bool:
        source, lag = self.readers[reader]
        known = history.setdefault((source, k - lag), found)
        return spelling(known, lambda value: value.id) == spelling(found, lambda value: value.id)

    def _same_call(self, pattern: Value, found: Value, k: int, history: dict[Any, Any], pairs: list[Any]) -> bool:
        """Compares all but the operands that are values, which it adds to `pairs`."""
        assert pattern.call
        call, other = pattern.call, found.call
        if not other or call.function != other.function or call.results.index(pattern) != other.results.index(found):
            return False
        pending: list[tuple[Any, Any]] = [(call.arguments, other.arguments)]
        while pending:
            mine, theirs = pending.pop()
            if isinstance(mine, tuple):
                if not isinstance(theirs, tuple) or len(mine) != len(theirs):
                    return False
                pending += zip(mine, theirs, strict=True)
            elif not isinstance(mine, Value):
                if repr(mine) != repr(theirs):
                    return False
            elif mine in self.readers and call.function in BROADCASTING and self._stretches(theirs, mine):
                if not self._note(history, mine, k, theirs):
                    return False
            else:
                pairs.append((mine, theirs))
        return True

    @staticmethod
    def _stretches(small: Any, value: Value) -> bool:
        """Whether `small` can be a carried value's initial one, as 0 is in `h = 0`."""
        if not isinstance(small, Value):
            return isinstance(small, int) or isinstance(small, float) and value.is_floating
        sizes = zip(reversed(small.shape), reversed(value.shape), strict=False)
        return small.dtype == value.dtype and small.rank <= value.rank and all(a in (1, b) for a, b in sizes)

    def _initial(self, slot: Slot) -> Value:
        value, lag = slot
        found = self.history.get((value, self.head - lag))
        if found is None and lag == 1:
            found = self._held_after(value, self.head - 1)
            found = found if found and (found.shape, found.dtype) == (value.shape, value.dtype) else None
            self.history[value, self.head - 1] = found
        if isinstance(found, Value):
            return self.loop.raw(found).expand(value.shape)
        return fn.full(value.shape, 0 if found is None else found, value.dtype)

    def _sequence(self, value: Value) -> Value | None:
        """All that `value` takes from a tensor, step by step, along a first axis."""
        take = value.made_by("take")
        if (
            not take
            or take[0] not in self.captured
            or not (index := take[2].affine)
            or index.probe is not self.step.probe
        ):
            return None
        x, axis, _, length = take
        span = self.loop.span(index, length or 1, x.shape[axis], self.head)
        if span is None or not isinstance(length, int | None):
            return None
        (start, count), hop, x = span, abs(index.slope), self.loop.raw(x)
        if length in (None, hop):
            if (start, count * hop) != (0, x.shape[axis]) or hop > 1 and not length:
                x = fn.slice(x, axis, start, start + count * hop, 1 if length else hop)
            x = x.reshape((*x.shape[:axis], count, *[hop] * bool(length), *x.shape[axis + 1 :]))
        else:
            require(count, ">=", 1, TOO_SHORT)
            x = fn.unfold(fn.slice(x, axis, start, start + (count - 1) * hop + length, 1), axis, length, hop)
            x = x.move(-1, axis + 1)
        return fn.flip(x.move(axis, 0), [0]) if index.slope < 0 else x.move(axis, 0)

    def _emit(self) -> list[Value]:
        loop, tape = self.loop, Tape.current
        count = loop.count - self.head
        feeds = {value: sequence for value in self.varying if (sequence := self._sequence(value))}
        outputs = [self.output] if self.output else []
        roots = [*outputs, *(value for value, _ in self.slots)]
        used = ancestors(roots, stop=lambda value: value in feeds or value not in self.varying)
        feeds = {value: feeds[value] for value in used if value in feeds}
        if self.step in used or not feeds:
            feeds[self.step] = fn.arange(loop.first + self.head, loop.first + loop.count, 1)
        computed = [value for value in used if value in self.varying and value not in feeds]
        captured = tuple(value for value in used if value in self.captured)

        # The key names each value by its place in the body, so it is the same for any number of probes.
        names: dict[Value, Any] = {value: ("slot", self.slots.index(slot)) for value, slot in self.readers.items()}
        names |= {value: ("given", i) for i, value in enumerate((*feeds, *captured))}
        for value in sorted(computed, key=lambda value: value.call.serial if value.call else 0):
            assert value.call
            arguments = spelling(value.call.arguments, names.__getitem__)
            names[value] = tape.number((value.call.function, arguments, value.call.results.index(value)))
        key = tape.number((tuple(names[root] for root in roots), tuple(lag for _, lag in self.slots)))

        body = Body((loop, self.head), self.slots, self.readers, list(feeds), calls_of(computed), outputs, key)
        results = [_native.fake(value.dtype, value.shape) for value, _ in self.slots]
        results += [_native.fake(value.dtype, (count, *value.shape)) for value in outputs]
        return tape.record(
            "scan", (body, tuple(map(self._initial, self.slots)), tuple(feeds.values()), captured), results
        )

    def last_value(self, held: Value) -> Value:
        """What the variables that hold the probe's value `held` hold after the real loop."""
        assert self.wanted
        value, lag = self.wanted
        variables = self.loop.variables
        paths = [path for path, last in variables[-1].items() if last is held]

        def is_right_after(steps: int) -> bool:
            """So few steps give an initial value, which Python's variable need not hold then."""
            initial = self.history.get((value, steps - lag))
            found = [variables[steps][path].id for path in paths if path in variables[steps]]
            return isinstance(initial, Value) and initial.shape == value.shape and set(found) == {initial.id}

        least = self.head + lag
        while self.head < least <= self.last + 1 and is_right_after(least - 1):
            least -= 1
        require(self.loop.count, ">=", least, TOO_SHORT)
        return self.results[self.slots.index(self.wanted)]

"""Makes a scan of a loop's probes.

The last probe is the pattern. An operand that an earlier probe made is carried. Matching the pattern against each
earlier probe in turn shows that they compute the same, and leads back to the carried values' initial ones. The first
steps may differ, and then stay outside the scan.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from revenant import _native
from revenant._export.conditions import gap_between, is_never_negative, require
from revenant._export.replay import Body, Slot, calls_of
from revenant._export.tape import Tape, Value, ancestors, fn, spelling

if TYPE_CHECKING:
    from revenant._export.rolling import Loop

BROADCASTING = {"add", "sub", "mul", "div", "maximum", "minimum", "where"}
TOO_SHORT = "this loop needs a longer example"


class Scan:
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
        pairs: list[tuple[Any, Any]] = [(self.output, self.run[k])] if k in self.run else []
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

    def _past_puts(self, value: Value) -> Value:
        """A read that an early probe made, without that probe's writes to other places, as its step may never run."""
        take = value.made_by("take")
        if not take or take[3] is not None or not (wanted := take[2].affine) or wanted.probe.loop is not self.loop:
            return value
        x = take[0]
        while (put := x.made_by("put")) and (self.loop.index_of(x) or 0) >= self.head and put[1::2] == take[1::2]:
            written = put[2].affine
            if not written or not is_never_negative(wanted) or gap_between(wanted, written) in (None, 0):
                break
            x = put[0]
        return Tape.current.record("take", (x, *take[1:]), [value.tensor])[0]

    def _initial(self, slot: Slot) -> Value:
        value, lag = slot
        found = self.history.get((value, self.head - lag))
        if found is None and lag == 1:
            found = self._held_after(value, self.head - 1)
            found = found if found and (found.shape, found.dtype) == (value.shape, value.dtype) else None
            self.history[value, self.head - 1] = found
        if isinstance(found, Value):
            return self.loop.raw(self._past_puts(found)).expand(value.shape)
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

"""Runs the calls that some values need: into a program, or for real."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from revenant import _native
from revenant._export.engine import execute
from revenant._export.refusal import refusal, user_line
from revenant._export.tape import FRESH, Call, Dim, Tape, Value, ancestors, flattened, substituted

Slot = tuple[Value, int]  # What a value of a loop's body was, so many steps ago.


@dataclass(eq=False)
class Body:
    """The first argument of a call of "scan". The others are (initial values, sequences, captured values).

    The call's results are the slots' last values, and then the outputs, stacked.
    """

    group: Any  # Scans of one group run over the same steps, so they can be one.
    slots: list[Slot]
    readers: dict[Value, Slot]  # The operands that stand for slots.
    items: list[Value]  # Each stands for one item of a sequence.
    calls: list[Call]
    outputs: list[Value]
    key: int  # Equal for bodies that compute the same.

    def __repr__(self) -> str:
        return f"body {self.key}"


def _at_example(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_at_example, argument))
    return _native.example_of(argument) if isinstance(argument, _native.Size) else argument


class Replay:
    def __init__(self, recording: _native.Recording | None, known: ChainMap[Value, _native.Tensor]) -> None:
        self.recording = recording
        self.known = known
        self.pending: dict[Call, None] = {}

    def __getitem__(self, value: Value) -> _native.Tensor:
        if value.call in self.pending:
            self._run(value.call)
        return self.known[value] if value.call else self.known.get(value, value.tensor)

    def run(self, calls: Iterable[Call], labels: dict[Value, list[str]] | None = None) -> None:
        self.pending = dict.fromkeys(sorted(set(calls), key=lambda call: call.serial))
        for call in list(self.pending):
            if call in self.pending:
                self._run(call)
            for result in call.results if labels and self.recording else ():
                for name in (labels or {}).get(result, ()):
                    assert self.recording
                    self.recording.label(name, self.known[result])

    def _run(self, call: Call) -> None:
        if call.function == "scan":
            return self._scan(call)
        del self.pending[call]
        arguments = substituted(call.arguments, self.__getitem__)
        self._set_origin(call)
        if call.function == "bind":
            if self.recording:
                self.recording.bind(*arguments)
            self.known[call.results[0]] = arguments[0]
        else:
            arguments = arguments if self.recording else _at_example(arguments)
            self.known.update(zip(call.results, execute(call.function, arguments), strict=True))

    def _set_origin(self, call: Call) -> None:
        if self.recording:
            self.recording.set_origin(call.origin)

    def _join(self, first: Call) -> tuple[list[Call], dict[Slot, Value]]:
        """The pending scans that can run as one with `first`, and the initial value of each of their slots."""
        members: list[Call] = []
        initial: dict[Slot, Value] = {}
        for call in [first, *(other for other in self.pending if other.function == "scan" and other is not first)]:
            body = call.arguments[0]
            own = dict(zip(body.slots, call.arguments[1], strict=True))
            if body.group == first.arguments[0].group and all(own[s].id == initial[s].id for s in own.keys() & initial):
                members.append(call)
                initial = own | initial
        for call in members:
            del self.pending[call]
        return members, initial

    def _scan(self, first: Call) -> None:
        members, initial = self._join(first)
        bodies: list[Body] = [call.arguments[0] for call in members]
        feeds = {i: s for call in members for i, s in zip(call.arguments[0].items, call.arguments[2], strict=True)}
        sequences = {sequence.id: sequence for sequence in feeds.values()}
        outputs = list(dict.fromkeys(output for body in bodies for output in body.outputs))
        for call in members:
            for value in call.inputs:
                self[value]  # Computed before the loop, not in it.

        def step(carried: list[_native.Tensor], items: list[_native.Tensor]) -> tuple[Any, Any]:
            held = dict(zip(initial, carried, strict=True))
            given = dict(zip(sequences, items, strict=True))
            known = {item: given[sequence.id] for item, sequence in feeds.items()}
            known |= {reader: held[slot] for body in bodies for reader, slot in body.readers.items()}
            inner = Replay(self.recording, self.known.new_child(known))
            inner.run(call for body in bodies for call in body.calls if call.results[0] not in feeds)
            self._set_origin(first)
            following = [inner[value] if lag == 1 else held[value, lag - 1] for value, lag in initial]
            return following, [inner[output] for output in outputs]

        last, stacked = _native.scan(step, [self[v] for v in initial.values()], [self[v] for v in sequences.values()])
        results = dict(zip([*initial, *outputs], [*last, *stacked], strict=True))
        for call, body in zip(members, bodies, strict=True):
            self.known.update(zip(call.results, [results[key] for key in (*body.slots, *body.outputs)], strict=True))


def calls_of(values: Iterable[Value]) -> list[Call]:
    return [value.call for value in values if value.call]


def _follows_from(value: Value, allows_size: Callable[[_native.Size], bool]) -> bool:
    """Whether only constants, weights that have values and such sizes go into it."""
    tape = Tape.current
    for source in ancestors([value]):
        if source.call is None:
            if source.tensor.is_fake or source in tape.variables or source.id in tape.changing:
                return False
        elif source.call.function == "step" or not all(
            allows_size(item) for item in flattened(source.call.arguments) if isinstance(item, _native.Size)
        ):
            return False
    return True


def is_constant(value: Value, as_traced: bool = False) -> bool:
    """With `as_traced`, a probe's value is taken as it is, and not for what its loop leaves."""
    return _follows_from(value if as_traced else Tape.current.in_scope(value), lambda size: False)


def computed(value: Value) -> np.ndarray:
    def run() -> np.ndarray:
        replay = Replay(None, ChainMap())
        replay.run(calls_of(ancestors([value])))
        return replay[value].numpy().copy()

    return _native.for_real(run)


def evaluate(value: Value) -> np.ndarray:
    """The numbers of a constant. The weights that it comes from can never be replaced afterwards."""
    tape = Tape.current
    value = tape.in_scope(value)
    tape.frozen.update((source, user_line()) for source in ancestors([value]) if source.call is None)
    return computed(value)


def example_of(number: Value) -> int | None:
    """An integer at the example's sizes, unless it depends on data."""
    number = Tape.current.in_scope(number)
    if not _follows_from(number, lambda size: _native.example_of(size) is not None):
        return None
    return int(computed(number).item())


def as_dim(held: Any) -> Dim:
    """A size for an integer. One that only running tells gets a symbol, and must not be negative."""
    if not isinstance(held, Value):
        return held
    if is_constant(held):
        return int(evaluate(held).item())
    tape = Tape.current
    if tape.probe is not None:
        raise refusal(
            "a size in this loop depends on the step or on data, so the loop cannot be rolled up. Keep every size "
            "fixed: use a window of constant length, or the whole tensor and a mask."
        )
    held = tape.in_scope(held)
    if ((example := example_of(held)) or 0) < 0:
        return -as_dim(-held)
    size = _native.symbol(name := f"{FRESH}{held.id}", 0, 2**63 - 1, example)
    if name not in tape.binders:
        tape.binders[name] = tape.record("bind", (held, size), [held.tensor])[0]
    return size

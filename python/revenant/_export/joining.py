"""stack and cat, whose parts may be what a loop's probes appended to a list."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from revenant._export.tape import Probe, Tape, Value, fn

Run = list[list[Value]]  # For each of some consecutive probes, the values that it made.


def _probe_of(value: Value) -> Probe | None:
    return None if Tape.current.is_visible(value.probe) else value.probe


def _in_outermost_loop(value: Value) -> Value:
    while (probe := _probe_of(value)) and not Tape.current.is_visible(probe.loop.parent):
        value = probe.loop.leave(value)
    return value


def _run_length(groups: list[tuple[Probe | None, list[Value]]]) -> int:
    """How many of the groups, from the first on, reach from the early probes of one loop to the late ones."""
    first = groups[0][0]
    for direction in (1, -1) if first else ():
        assert first
        count = 0
        for probe, values in groups:
            is_next = probe and probe.loop is first.loop and probe.index == first.index + count * direction
            if not is_next or len(values) != len(groups[0][1]):
                break
            count += 1
        low, high = sorted((first.index, first.index + (count - 1) * direction))
        if 2 * low < len(first.loop.probes) - 1 <= 2 * high:
            return count
    return 0


def pieces(parts: Sequence[Value]) -> Iterator[Value | Run]:
    groups = [(probe, list(values)) for probe, values in groupby(map(_in_outermost_loop, parts), _probe_of)]
    while groups:
        if count := _run_length(groups):
            yield [values for _, values in groups[:count]]
        else:
            yield from groups[0][1]
        groups = groups[count or 1 :]


def _joined_run(run: Run, axis: int, is_stack: bool) -> Value:
    probes = [values[0].probe for values in run if values[0].probe]
    columns = [
        probes[0].loop.stacked({probe.index: value for probe, value in zip(probes, column, strict=True)})
        for column in zip(*run, strict=True)
    ]
    steps = columns[0] if len(columns) == 1 else (fn.stack if is_stack else fn.cat)(columns, axis + 1)
    steps = (fn.flip(steps, [0]) if probes[0].index > probes[1].index else steps).move(0, axis)
    if is_stack and len(columns) == 1:
        return steps
    return steps.reshape((*steps.shape[:axis], steps.shape[axis] * steps.shape[axis + 1], *steps.shape[axis + 2 :]))


def join(parts: Sequence[Value], axis: int, is_stack: bool) -> Value:
    axis += parts[0].rank + is_stack if axis < 0 else 0
    found = list(pieces(parts))
    if all(isinstance(piece, Value) for piece in found):
        return (fn.stack if is_stack else fn.cat)(found, axis)
    joined = [
        _joined_run(piece, axis, is_stack)
        if isinstance(piece, list)
        else fn.unsqueeze(piece, axis)
        if is_stack
        else piece
        for piece in found
    ]
    return joined[0] if len(joined) == 1 else fn.cat(joined, axis)

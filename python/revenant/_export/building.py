"""Makes the program of a trace."""

from collections import ChainMap
from collections.abc import Sequence

from revenant import _native
from revenant._error import Error
from revenant._export.replay import Replay, calls_of
from revenant._export.tape import FRESH, Value, ancestors
from revenant._export.tracing import Trace
from revenant._program import Program


def _output_names(trace: Trace, given: Sequence[str] | None) -> list[str]:
    count = len(trace.outputs)
    if count == 0:
        raise Error("forward() gives no tensor, so there is nothing to export")
    if given is not None:
        names = [given] if isinstance(given, str) else list(given)
        if len(set(names)) != count or len(names) != count or not all(isinstance(name, str) and name for name in names):
            raise Error(f"output_names: expected {count} different names, one for each output, but got {given!r}")
        return names
    names = [f"output{name}" if name[:1].isdigit() else name for name, _ in trace.outputs]
    return [name or ("output" if count == 1 else f"output{i}") for i, name in enumerate(names)]


def _labels(trace: Trace) -> dict[Value, list[str]]:
    labels: dict[Value, list[str]] = {}
    for path, label, made in trace.labels:
        value: Value | None = made
        while value and value.probe:
            value = value.probe.loop.left.get(value)
        if value and path not in trace.looped:
            labels.setdefault(value, []).append(label)
    return labels


def build(trace: Trace, output_names: Sequence[str] | None) -> Program:
    names = _output_names(trace, output_names)
    tape = trace.tape
    decided = [
        tape.binders[name] for _, gap in tape.branches for name in _native.symbols_of(gap) if name in tape.binders
    ]
    needed = ancestors([*(value for _, value in trace.outputs), *(state.next for state in trace.states), *decided])
    live = set(needed)
    bound = {name for name, binder in tape.binders.items() if binder in live}

    def record(recording: _native.Recording) -> None:
        known = {
            value: recording.input(given.name, value.dtype, value.shape)
            for given, value in zip(trace.subject.signature.inputs, trace.inputs, strict=True)
        }
        known |= {state.value: recording.state(state.name, state.value.tensor) for state in trace.states}
        for weight in trace.subject.weights.values():
            source = trace.lifted.sources.get(weight)
            # A weight whose value shaped the graph has no name, so that nothing seems to replace it.
            if source not in known and source not in tape.frozen and (weight.is_saved or source in live):
                recording.name_weight(weight.tensor(), weight.names, weight.is_saved)
        for left, relation, right in trace.guards:
            if all(name in bound for name in _native.symbols_of(left - right) if name.startswith(FRESH)):
                _native.require(left, relation, right)
        replay = Replay(recording, ChainMap(known))
        replay.run(calls_of(needed), _labels(trace))
        for name, (_, value) in zip(names, trace.outputs, strict=True):
            recording.output(name, replay[value])
        for i, state in enumerate(trace.states):
            recording.set_next(i, replay[state.next])

    return Program(_native.record(record))

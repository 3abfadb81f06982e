"""One trace of `forward`, from the stand-ins for its inputs to its outputs and state."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from revenant import _native
from revenant._error import Error
from revenant._export.contents import Contents, Path, name_of
from revenant._export.dispatch import Dispatch
from revenant._export.interception import Interception
from revenant._export.loops import Loops
from revenant._export.refusal import OURS, TORCH, Restart, refusals
from revenant._export.results import Labels, leaves_of
from revenant._export.rolling import LoopPlan
from revenant._export.scalars import SYMBOLIC, held_by
from revenant._export.sequences import Lazy
from revenant._export.signature import Signature
from revenant._export.state import State, changed_paths, check_settled, find_states, refused, replaced_tensors
from revenant._export.tape import Tape, Value, ancestors, fn
from revenant._export.traced import Traced
from revenant._export.watching import watching
from revenant._export.weights import Lifted, Weight


@dataclass
class Subject:
    """What all the traces of one export share."""

    module: torch.nn.Module
    signature: Signature
    contents: Contents
    weights: dict[Any, Weight]
    ids: dict[Any, int] = field(default_factory=dict)
    changing: dict[int, str] = field(default_factory=dict)  # The states that Python reads, by id.
    plans: dict[Any, LoopPlan] = field(default_factory=dict)


def call_forward(module: torch.nn.Module, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The frames inside this one are the user's."""
    return module(*args, **kwargs)


def _line_of(error: BaseException) -> str:
    places = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(OURS)]
    place = next(
        (frame for frame in reversed(places) if not frame.filename.startswith(TORCH)), places[0] if places else None
    )
    return f"{place.filename}:{place.lineno}" if place else "export"


def _fingerprint(outputs: list[tuple[str, Value]], states: list[State]) -> list[Any]:
    return [value.id for _, value in outputs] + [(state.name, state.next.id) for state in states]


class Trace:
    def __init__(self, subject: Subject, extra_probes: int = 0) -> None:
        self.subject = subject
        self.tape = Tape(subject.ids, subject.changing)
        self.lifted = Lifted(subject.weights)
        self.loops = Loops(subject.plans, self.lifted, extra_probes)
        self.dispatch = Dispatch(self.lifted)
        self.inputs: list[Value] = []
        self.outputs: list[tuple[str, Value]] = []
        self.states: list[State] = []
        self.labels: list[tuple[str, str, Value]] = []  # A module's path, the label and the value.
        self.looped: set[str] = set()  # The modules that loops call, whose labels would not match a real run's.
        self.lost_writes: list[str] = []  # Inputs that were written to, and not returned.
        self.written: list[torch.Tensor] = []  # The module's tensors that a real call writes to.
        self.guards: list[Any] = []
        Tape.current, self.tape.loops = self.tape, self.loops
        refusals.clear()
        try:
            _native.on_fakes(self._run)
        finally:
            self.loops.restore_lists()
            subject.contents.restore()

    def fingerprint(self) -> list[Any]:
        return _fingerprint(self.outputs, self.states)

    def _run(self) -> None:
        signature, tape = self.subject.signature, self.tape
        tape.symbols, tape.examples = signature.dims(), signature.examples()
        tape.fixable = {name for name, symbol in signature.symbols.items() if symbol.is_fixable}
        for given in signature.inputs:
            shape = given.shape(signature.dims()) + [2] * given.example.is_complex()
            self.inputs.append(tape.source(_native.fake(given.dtype, shape), ("input", given.name)))
        tape.variables.update(self.inputs)
        before = self.subject.contents
        self.outputs, after = self._call()
        self.written = [weight.original for weight in self.lifted.written()]
        self.states = self._states(after, self.outputs)
        if read := {state.value.id: state.name for state in self.states if state.value in tape.frozen}:
            self.subject.changing.update(read)
            raise Restart
        replaced = replaced_tensors(before, after, self.lifted)
        if irregular := [path for path in changed_paths(before, after) if path not in replaced]:
            self._check_second_call(after, replaced, irregular)
        self.guards = _native.guards()

    def _states(self, after: Contents, outputs: list[tuple[str, Value]]) -> list[State]:
        buffers = {name for name, _ in self.subject.module.named_buffers(remove_duplicate=False)}
        return find_states(self.subject.contents, after, self.lifted, [value for _, value in outputs], buffers)

    @contextmanager
    def _following_modules(self) -> Iterator[None]:
        tape, labels = self.tape, Labels()
        running = [("", self.subject.module.training)]
        tape.origin, tape.is_training = running[0]

        def enter(path: str, module: torch.nn.Module) -> None:
            running.append((path, module.training))
            tape.origin, tape.is_training = running[-1]
            if tape.probe:
                self.looped.add(path)

        def leave(path: str, result: Any) -> None:
            while running.pop()[0] != path:  # A call that raised has had no end.
                pass
            tape.origin, tape.is_training = running[-1]
            for label, tensor in labels.name(path, result):
                if isinstance(tensor, Traced) and len(tensor.parts) == 1 and (value := tensor.parts[0].peek()):
                    self.labels.append((path, label, value))

        with watching(self.subject.module, enter, leave):
            yield

    def _call(self) -> tuple[list[tuple[str, Value]], Contents]:
        signature = self.subject.signature
        # In inference mode, PyTorch hands over composite ops such as lstm whole.
        with torch.inference_mode():
            pairs = zip(self.inputs, signature.inputs, strict=True)
            tensors = [Traced.of(value, given.example.is_complex()) for value, given in pairs]
        arguments = signature.arguments(tensors)
        given = Contents(arguments)
        try:
            with torch.inference_mode(), self._following_modules(), self.dispatch, Interception():
                result = call_forward(self.subject.module, *arguments)
            self.loops.check_closed()
            outputs = [(name, self._output(name, leaf)) for name, leaf in leaves_of(result)]
        except Exception as error:
            self._raise_refusals()
            kind = error.kind if isinstance(error, Error) else "unsupported"
            cause = "" if isinstance(error, Error) else f"forward() raised {type(error).__name__} while it was traced: "
            raise Error(f"{_line_of(error)}: {cause}{error}", kind) from error
        finally:
            changed = Contents(arguments)
            self.loops.restore_lists()
            given.restore()
        self._raise_refusals()
        returned = {value.id for _, value in outputs}

        def is_lost(tensor: Any) -> bool:
            return not isinstance(tensor, Traced) or self.tape.in_scope(tensor.read()).id not in returned

        rows = zip(signature.inputs, tensors, self.inputs, strict=True)
        lost = [x.name for x, tensor, value in rows if tensor.parts[0].memory.value is not value and is_lost(tensor)]
        for path in changed_paths(given, changed):
            if path in changed.leaves and is_lost(changed.leaves[path]):
                lost.append(name_of(path[1:]) if path[0] else f"args.{name_of(path[1:])}")
        self.lost_writes = lost
        return outputs, Contents(self.subject.module)

    def _raise_refusals(self) -> None:
        if missing := self.dispatch.missing:
            rows = "".join(f"\n  {op}, at {', '.join(lines)}" for op, lines in missing.items())
            raise Error(f"these ops cannot be exported:{rows}", "unsupported") from None
        if refusals and self.subject.changing:
            raise refused(next(iter(self.subject.changing.values())), f"which Python reads. {refusals[0]}") from None
        if refusals:
            raise refusals[0] from None

    def _output(self, name: str, leaf: Any) -> Value:
        if isinstance(leaf, torch.Tensor):
            return self.tape.in_scope(self.lifted(leaf).read())
        if isinstance(leaf, (*SYMBOLIC, bool, int, float)):
            kind = (
                "bool"
                if isinstance(leaf, bool | torch.SymBool)
                else "int64"
                if isinstance(leaf, int | torch.SymInt)
                else "float64"
            )
            return fn.scalar(held_by(leaf), kind)
        what = (
            "a list of dynamic length, which torch.stack makes a tensor of"
            if isinstance(leaf, Lazy)
            else f"a {type(leaf).__name__}"
        )
        raise Error(f"forward() must give tensors, but {repr(name) if name else 'a result'} is {what}", "unsupported")

    def _start_again(self, after: Contents, replaced: list[Path], irregular: list[Path]) -> list[Path]:
        """Puts the state back. What else the first call left of its inputs becomes unknown: gives those paths."""
        tape, lifted = self.tape, self.lifted
        varying = tape.variables | {state.value for state in self.states}
        suspects = []
        for path in irregular:
            for part in getattr(after.leaves.get(path), "parts", ()):
                if varying & set(ancestors([part.memory.value])):
                    part.memory.value = tape.source(part.memory.value.tensor, ("left over", path))
                    suspects.append(path)
        for path in replaced:
            if isinstance(leaf := after.leaves[path], Traced):
                source = lifted.sources[lifted.weight_of(self.subject.contents.leaves[path])]
                leaf.parts = Traced.of(source, len(leaf.parts) == 2).parts
        for weight in lifted.written():
            lifted.stand_ins[weight].parts[0].memory.value = lifted.sources[weight]
        tape.seed = tape.first_seed
        return suspects

    def _check_second_call(self, after: Contents, replaced: list[Path], irregular: list[Path]) -> None:
        """Something was created or changed that is not plain state. It is harmless if the next call does the same."""
        kept = self.labels[:], self.lost_writes
        suspects = self._start_again(after, replaced, irregular)
        name = name_of([*suspects, *(path for path in irregular if not str(path[-1]).startswith("_")), *irregular][0])
        reason = (
            "so its first call differs from its second. Start that as a tensor of its own, such as zeros. If it is "
            "only set up once, call the module before you export it."
        )
        try:
            outputs, later = self._call()
        except Error as error:
            raise refused(name, reason) from error
        check_settled(after, later)
        if _fingerprint(outputs, self._states(later, outputs)) != self.fingerprint():
            raise refused(name, reason)
        self.labels, self.lost_writes = kept

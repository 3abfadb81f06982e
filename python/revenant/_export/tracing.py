"""One trace of `forward`, from the stand-ins for its inputs to its outputs and state."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from revenant import _native
from revenant._error import Error
from revenant._export import stand_ins  # noqa: F401
from revenant._export.contents import Contents, name_of
from revenant._export.dispatch import Dispatch
from revenant._export.interception import Interception
from revenant._export.loops import Lazy, Loops
from revenant._export.refusal import OURS, TORCH, refusals
from revenant._export.results import Labels, leaves_of
from revenant._export.rolling import LoopPlan
from revenant._export.scalars import SYMBOLIC, held_by
from revenant._export.signature import Signature
from revenant._export.state import State, changed_paths, check_settled, find_states, is_replaced_tensor, refused
from revenant._export.tape import Tape, Value, ancestors, fn
from revenant._export.traced import Traced, plain_torch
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


class Trace:
    def __init__(self, subject: Subject, extra_probes: int = 0) -> None:
        self.subject = subject
        self.tape = Tape(subject.ids)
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
        Tape.current, Loops.current = self.tape, self.loops
        refusals.clear()
        try:
            _native.on_fakes(self._run)
        finally:
            subject.contents.restore()

    def fingerprint(self) -> list[Any]:
        return [value.id for _, value in self.outputs] + [(state.name, state.next.id) for state in self.states]

    def _run(self) -> None:
        signature, tape = self.subject.signature, self.tape
        tape.examples = signature.examples()
        tape.fixable = {name for name, symbol in signature.symbols.items() if symbol.is_fixable}
        for given in signature.inputs:
            shape = given.shape(signature.dims()) + [2] * given.example.is_complex()
            self.inputs.append(tape.source(_native.fake(given.dtype, shape), ("input", given.name)))
        tape.variables.update(self.inputs)
        before = self.subject.contents
        self.outputs, after = self._call()
        self.written = [weight.original for weight in self.lifted.written()]
        self.states = self._states(before, after, self.outputs)
        if irregular := [path for path in changed_paths(before, after) if not is_replaced_tensor(path, before, after)]:
            self._check_second_call(after, irregular)
        self.guards = _native.guards()

    def _states(self, before: Contents, after: Contents, outputs: list[tuple[str, Value]]) -> list[State]:
        buffers = {name_of(path) for path in before.leaves} & self._buffer_names
        return find_states(before, after, self.lifted, [value for _, value in outputs], buffers)

    @property
    def _buffer_names(self) -> set[str]:
        return {name for name, _ in self.subject.module.named_buffers(remove_duplicate=False)}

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
        try:
            with torch.inference_mode(), self._following_modules(), self.dispatch, Interception():
                result = call_forward(self.subject.module, *signature.arguments(tensors))
            self.loops.check_closed()
            outputs = [(name, self._output(name, leaf)) for name, leaf in leaves_of(result)]
        except Exception as error:
            self._raise_refusals()
            kind = error.kind if isinstance(error, Error) else "unsupported"
            cause = "" if isinstance(error, Error) else f"forward() raised {type(error).__name__} while it was traced: "
            raise Error(f"{_line_of(error)}: {cause}{error}", kind) from error
        self._raise_refusals()
        returned = {value.id for _, value in outputs}
        self.lost_writes = [
            given.name
            for given, tensor, value in zip(signature.inputs, tensors, self.inputs, strict=True)
            if (now := tensor.parts[0].memory.value) is not value and self.tape.in_scope(now).id not in returned
        ]
        return outputs, Contents(self.subject.module)

    def _raise_refusals(self) -> None:
        if missing := self.dispatch.missing:
            rows = "".join(f"\n  {op}, at {', '.join(lines)}" for op, lines in missing.items())
            raise Error(f"these ops cannot be exported:{rows}", "unsupported") from None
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

    def _check_second_call(self, after: Contents, irregular: list[Any]) -> None:
        """Something was created or changed that is not plain state. It is harmless if the next call does the same."""
        tape, before, first = self.tape, self.subject.contents, self.fingerprint()
        kept = self.labels[:], self.lost_writes
        varying = tape.variables | {state.value for state in self.states}
        suspects = []
        for path in changed_paths(before, after):
            leaf = after.leaves.get(path)
            if not isinstance(leaf, Traced):
                continue
            for part in leaf.parts if path in irregular else ():
                if varying & set(ancestors([part.memory.value])):
                    part.memory.value = tape.source(part.memory.value.tensor, ("left over", path))
                    suspects.append(path)
            if path not in irregular:  # State starts again.
                leaf.parts = Traced.of(
                    self.lifted.sources[self.lifted.weight_of(before.leaves[path])], len(leaf.parts) == 2
                ).parts
        for weight in self.lifted.written():
            self.lifted.stand_ins[weight].parts[0].memory.value = self.lifted.sources[weight]
        tape.seed = tape.first_seed
        name = name_of(next(iter(suspects + [p for p in irregular if not str(p[-1]).startswith("_")] + irregular)))
        reason = "so its first call differs from its second. Start that as a tensor of its full size, such as zeros."
        try:
            outputs, later = self._call()
            second = [value.id for _, value in outputs]
        except Error as error:
            raise refused(name, reason) from error
        with plain_torch():
            check_settled(after, later)
        if second != first[: len(second)]:
            raise refused(name, reason)
        self.labels, self.lost_writes = kept

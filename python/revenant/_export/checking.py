"""Runs a program beside its module, and says where they part."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from revenant import _native
from revenant._error import Error
from revenant._export.contents import Contents
from revenant._export.results import Labels, leaves_of
from revenant._export.tape import Value, ancestors
from revenant._export.tracing import Trace
from revenant._export.trials import trial_input, trial_sizes
from revenant._export.watching import watching
from revenant._export.weights import as_real
from revenant._program import Program
from revenant._session import Session

FLOOR = 1e-6  # Allowed beside the tolerance, for outputs that are all but zero.


class Checkpoint:
    """The module as it is now. Until `restore`, writes go to copies."""

    def __init__(self, trace: Trace) -> None:
        self.contents = Contents(trace.subject.module)
        held = [leaf for leaf in self.contents.leaves.values() if isinstance(leaf, torch.Tensor)]
        written = {id(tensor): tensor for tensor in trace.written}
        paths = {path for path, leaf in trace.subject.contents.leaves.items() if id(leaf) in written}
        written |= {
            id(leaf): leaf
            for path, leaf in self.contents.leaves.items()
            if path in paths and any(leaf is x for x in held)
        }
        self.data = [(tensor, tensor.data) for tensor in written.values()]
        self._copy()

    def _copy(self) -> None:
        for tensor, data in self.data:
            tensor.data = data.clone()

    def rewind(self) -> None:
        self.contents.restore()
        self._copy()

    def restore(self) -> None:
        self.contents.restore()
        for tensor, data in self.data:
            tensor.data = data


@contextmanager
def _exact_torch(on_gpu: bool) -> Iterator[None]:
    """PyTorch without the shortcuts that change its numbers, and with its random state put back."""
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.random.fork_rng(devices=range(torch.cuda.device_count()) if on_gpu else []))
        for backend in (
            (torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.cudnn.rnn) if on_gpu else ()
        ):
            stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            backend.fp32_precision = "ieee"
        yield


def _array(leaf: Any) -> np.ndarray:
    if not isinstance(leaf, torch.Tensor):
        return np.array(leaf)
    tensor = as_real(leaf)
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    """The largest difference. Equal infinities, and NaN in both, are none."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    with np.errstate(invalid="ignore"):
        gaps = np.where((a == b) | np.isnan(a) & np.isnan(b), 0, np.abs(a - b))
    return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0))


class Check:
    def __init__(self, trace: Trace, program: Program, tolerance: float) -> None:
        self.trace, self.program = trace, program
        self.session = Session(program)
        self.generator = torch.Generator().manual_seed(0)
        self.notes: list[str] = []
        needed = ancestors(value for _, value in trace.outputs)
        halves = [getattr(torch, dtype) for dtype in {value.dtype for value in needed} & {"float16", "bfloat16"}]
        # Two right answers in half precision are several roundings apart.
        self.tolerance = max([tolerance, *(8 * torch.finfo(dtype).eps for dtype in halves)])
        self.random = {trace.tape.first_seed}
        for _ in trace.states:
            self.random |= {state.value for state in trace.states if self._is_random(state.next)}

    def _is_random(self, value: Value) -> bool:
        return self.trace.tape.seed is not self.trace.tape.first_seed and not self.random.isdisjoint(ancestors([value]))

    def _run_module(self, inputs: list[torch.Tensor]) -> list[np.ndarray]:
        args, kwargs = self.trace.subject.signature.arguments([x.clone() for x in inputs])
        return [_array(leaf) for _, leaf in leaves_of(self.trace.subject.module(*args, **kwargs))]

    def _difference(self, got: np.ndarray, expected: np.ndarray, is_random: bool = False, slack: float = 0) -> str:
        if got.dtype != expected.dtype or got.shape != expected.shape:
            return f"is {got.dtype}{list(got.shape)}, but PyTorch's is {expected.dtype}{list(expected.shape)}"
        largest = float(np.abs(expected[np.isfinite(expected)].astype(np.float64)).max(initial=0))
        allowed = (self.tolerance * largest + FLOOR if expected.dtype.kind == "f" else 0) + slack
        distance = 0 if is_random else _distance(got, expected)
        return f"is off by {distance:.3g}, where the largest value is {largest:.3g}" if distance > allowed else ""

    def _sensitivity(self, inputs: list[torch.Tensor], expected: list[np.ndarray], start: Checkpoint) -> list[float]:
        """How far the module's own outputs move when its inputs move by a rounding error."""
        moves = [0.0] * len(expected)
        start.rewind()
        repeats = [not self._difference(*pair) for pair in zip(self._run_module(inputs), expected, strict=True)]
        for _ in range(3):
            start.rewind()
            nudged = [
                x * (1 + 3e-7 * torch.randn(x.shape, generator=self.generator)).to(x.device, x.dtype)
                if x.is_floating_point()
                else x
                for x in inputs
            ]
            for i, (moved, fixed) in enumerate(zip(self._run_module(nudged), expected, strict=True)):
                distance = _distance(moved, fixed) if moved.shape == fixed.shape else 0
                moves[i] = max(moves[i], distance if repeats[i] and np.isfinite(distance) else 0)
        return moves

    def _first_module(self, inputs: list[torch.Tensor], state: dict[str, Any], start: Checkpoint) -> str:
        start.rewind()
        labels = Labels()
        expected: dict[str, np.ndarray] = {}

        def note(path: str, result: Any) -> None:
            expected.update((label, _array(tensor)) for label, tensor in labels.name(path, result))

        with watching(self.trace.subject.module, lambda path, module: None, note):
            self._run_module(inputs)
        got = _native.intermediates(self.program._native, tuple(map(as_real, inputs)), list(state.items()))
        values = {label: value for _, label, value in self.trace.labels}
        last = ""
        for label in (label for label in expected if label in got):
            if difference := self._difference(got[label], expected[label], self._is_random(values[label])):
                return f"The first module that differs is {label!r}: its output {difference}."
            last = f", after {label!r}"
        return f"The first difference is in {type(self.trace.subject.module).__name__}.forward itself{last}."

    def _trial(self, call: int, sizes: dict[str, int], is_example: bool) -> bool:
        """Whether the two can go on to another call."""
        inputs = [trial_input(given, sizes, self.generator) for given in self.trace.subject.signature.inputs]
        where = f"call {call}" + "".join(f", {name}={size}" for name, size in sizes.items())
        start, state = Checkpoint(self.trace), self.session.state()
        try:
            expected = self._run_module(inputs)
        except Exception as error:
            if is_example and call == 1:
                raise Error(f"the module itself fails on the example: {type(error).__name__}: {error}") from error
            start.rewind()
            self.notes.append(f"the check skipped {where}, which the module rejects: {str(error).splitlines()[:1]}")
            return True
        try:
            got = self.session.run(*map(as_real, inputs))
        except Error as error:
            if error.kind != "guard" or is_example:
                raise Error(f"the program fails where the module does not, at {where}: {error}", error.kind) from None
            start.rewind()
            self.notes.append(f"the check skipped {where}, which the program rejects: {error}")
            return True
        if len(got) != len(expected):
            raise Error(
                f"at {where}, the module gives {len(expected)} outputs and the program {len(got)}", "unsupported"
            )
        rows = list(
            zip(got.names, got, expected, [self._is_random(value) for _, value in self.trace.outputs], strict=True)
        )
        if not any(self._difference(*row[1:]) for row in rows):
            return True
        for row, move in zip(rows, self._sensitivity(inputs, expected, start), strict=True):
            if difference := self._difference(*row[1:], slack=0 if row[3] else 4 * move):
                raise Error(
                    f"the program differs from the module at {where}: {row[0]!r} {difference}. "
                    f"{self._first_module(inputs, state, start)}",
                    "unsupported",
                )
        self.notes.append(
            f"at {where}, the program is outside the tolerance, but rounding the inputs moves the module's own outputs "
            "as far. The check ended there."
        )
        return False

    def run(self) -> None:
        subject = self.trace.subject
        tensors = [given.example for given in subject.signature.inputs] + [w.original for w in subject.weights.values()]
        with _exact_torch(any(tensor.is_cuda for tensor in tensors)):
            start, arguments = Checkpoint(self.trace), subject.signature.contents()
            try:
                for call, sizes in enumerate(trial_sizes(self.trace), 1):
                    if not self._trial(call, sizes, sizes == subject.signature.examples()):
                        break
            finally:
                start.restore()
                arguments.restore()

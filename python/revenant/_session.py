"""Running a program: models, sessions and what they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from revenant import _native
from revenant._error import Error, expect, integer
from revenant._program import Program

MOST_THREADS = 1024


class Outputs(list[Any]):
    """The outputs of a call: a list of arrays, which also takes their names as indices."""

    __slots__ = ("names",)
    names: tuple[str, ...]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self.names:
            raise Error(f"there is no output {key!r}; there are {', '.join(map(repr, self.names))}")
        return super().__getitem__(self.names.index(key))


def named_outputs(arrays: list[Any], names: tuple[str, ...]) -> Outputs:
    outputs = Outputs(arrays)
    outputs.names = names
    return outputs


def arranged(names: tuple[str, ...], given: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
    """A call's inputs, in the order of their `names`."""
    rest = names[len(given) :]
    if len(given) > len(names) or set(named) != set(rest):
        came = ", ".join([f"{len(given)} by position", *map(repr, named)])
        raise Error(f"expected the inputs {', '.join(map(repr, names))}, but got {came}")
    return (*given, *(named[name] for name in rest))


@dataclass(frozen=True)
class CallInfo:
    """One call of a plan. `seconds` is summed over the runs made while profiling."""

    op: str
    origin: str
    result: str
    flops: int
    seconds: float


@dataclass(frozen=True)
class PlanInfo:
    """What a session runs. `is_real_time` says whether a step in C++ would be free of allocation."""

    calls: list[CallInfo]
    arena_bytes: int
    state_bytes: int
    is_real_time: bool

    def __str__(self) -> str:
        return "\n".join(
            f"{call.seconds * 1e6:10.1f} µs  {call.op}  {call.result}  {call.origin}" for call in self.calls
        )


def _path_names(paths: str | Sequence[str] | None) -> list[str] | None:
    if paths is None:
        return None
    expect("cuda_paths", paths, Sequence, "a name or a list of names")
    return [paths] if isinstance(paths, str) else [str(name) for name in paths]


class Model:
    """A program made ready to run. Any number of sessions and pools, on any threads, share its weights and plans.

    Args:
        program: With all its weights.
        precision: Of the large weights: "float32", "bfloat16" or "int8". Fewer bits are less exact, so a layer
            takes them only where they are faster.
        threads: For large ops, the caller's included.
        device: "cpu", "cuda" or "cuda:N". By default the program's own.
        memory_bytes: What the intermediate results of one call may take.
        loop_iterations: How often the loops of one call may turn, where data ends them.
        tf32: On a GPU, whether products may round to TF32.
        approximate_gates: On a GPU, whether small recurrent layers may use cuDNN's less exact gates.
        cuda_paths: On a GPU, the names of the optional paths to take, or "all". The manual's CUDA page lists them.
    """

    def __init__(
        self,
        program: Program,
        *,
        precision: str = "float32",
        threads: int = 1,
        device: Any = None,
        memory_bytes: int = 16 << 30,
        loop_iterations: int = 1_000_000,
        tf32: bool | None = None,
        approximate_gates: bool | None = None,
        cuda_paths: str | Sequence[str] | None = None,
    ) -> None:
        expect("program", program, Program, "a Program from export() or load()")
        for name, switch in [("tf32", tf32), ("approximate_gates", approximate_gates)]:
            if switch is not None:
                expect(name, switch, bool, "True or False")
        self._native = _native.Model(
            program._native,
            str(precision),
            integer("threads", threads, 1, MOST_THREADS),
            program._native.device() if device is None else str(device),
            integer("memory_bytes", memory_bytes),
            integer("loop_iterations", loop_iterations),
            _native.CudaOptions(tf32, approximate_gates, _path_names(cuda_paths)),
        )
        self._is_streaming = program._native.is_streaming()
        self._inputs = program.inputs
        self._input_names = tuple(info.name for info in self._inputs)
        self._output_names = tuple(info.name for info in program.outputs)

    def _arrange(self, given: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
        return arranged(self._input_names, given, named)

    def _named(self, arrays: list[Any]) -> Outputs:
        return named_outputs(arrays, self._output_names)


def as_model(model: Program | Model, options: Mapping[str, Any]) -> Model:
    if not isinstance(model, Model):
        return Model(model, **options)
    if options:
        raise Error(f"{', '.join(options)}: the Model is made already; give its options to Model()")
    return model


def state_pairs(state: Mapping[str, Any]) -> list[tuple[str, Any]]:
    expect("state", state, Mapping, "a dict of names and arrays")
    return list(state.items())


class Session:
    """One stream through a model, with its state. One thread at a time: a second is refused.

    Given a `Program`, it makes a `Model` of its own, and `options` are that model's.
    """

    def __init__(self, model: Program | Model, **options: Any) -> None:
        self._model = as_model(model, options)
        self._native = _native.Session(self._model._native)

    def run(self, /, *inputs: Any, **named: Any) -> Outputs:
        """Runs once, without the GIL, and carries the state forward. After an error the state is as it was.

        Inputs are numpy arrays, tensors, or anything else with DLPack or the buffer protocol. Outputs are numpy
        arrays; if an input is on a GPU, they stay there, as objects with DLPack.
        """
        model = self._model
        if named or len(inputs) != len(model._input_names):
            inputs = model._arrange(inputs, named)
        return model._named(self._native.run(inputs))

    def push(self, /, *inputs: Any, **named: Any) -> Outputs:
        """Gives a streaming program a block of any length. For each output, returns the frames that are ready.

        There may be none. An output with no axis of time, such as a final state, is empty until `finish`.
        """
        self._expect_streaming("push")
        return self.run(*inputs, **named)

    def finish(self) -> Outputs:
        """Ends the stream: returns the frames that waited for its end, and resets."""
        self._expect_streaming("finish")
        return self._model._named(self._native.finish())

    def process(self, /, *inputs: Any, **named: Any) -> Outputs:
        """For an audio callback: takes a block of any length, and returns as many frames, `latency` frames late.

        An output at another rate gets the frames for as long a time. A stream uses either this or `push`.
        """
        self._expect_streaming("process")
        return self._model._named(self._native.process(self._model._arrange(inputs, named)))

    @property
    def latency(self) -> int:
        """The input frames for which `process` first gives zeros."""
        self._expect_streaming("latency")
        return self._native.latency()

    def is_finite(self) -> bool:
        """Whether the state is free of NaN and infinity. If not, the session needs a reset."""
        return self._native.is_finite()

    def _expect_streaming(self, member: str) -> None:
        if not self._model._is_streaming:
            raise Error(f"{member}: this is not a streaming program. Make one with program.streaming(input, axis).")

    def reset(self) -> None:
        """Returns the state to its initial value."""
        self._native.reset()

    def state(self) -> dict[str, np.ndarray]:
        """A copy of the state."""
        return self._native.state()

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Replaces the named states."""
        self._native.set_state(state_pairs(state))

    def set_profiling(self, on: bool) -> None:
        """While on, every call of the plan is timed, which `plan_info` reports."""
        self._native.set_profiling(bool(on))

    def plan_info(self) -> PlanInfo:
        """The plan of the last run."""
        calls, *totals = self._native.plan()
        return PlanInfo([CallInfo(*call) for call in calls], *totals)

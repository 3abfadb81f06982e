"""A model over a dataset of signals, on Ray Data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from revenant._arrays import as_array, numpy_dtype
from revenant._error import Error, expect, integer
from revenant._program import FilePath, Program, TensorInfo
from revenant._session import Model, Session
from revenant.serve._extra import require
from revenant.serve._shipping import packed, unpacked

ERROR_COLUMN = "error"


def _input(port: TensorInfo, value: Any) -> np.ndarray:
    """A list, as Parquet gives, is held to the same rules as an array."""
    if value is None:
        raise Error(f"the row has no value in the column {port.name!r}")
    if "float" not in port.dtype:
        return np.asarray(as_array(value, port.name, port.dtype))
    array = np.asarray(as_array(value, port.name, ""))
    if array.dtype.kind != "f":
        raise Error(f"input {port.name!r}: expected floats, but got {array.dtype}. Scale PCM samples first.")
    if np.isnan(array).any():
        raise Error(f"input {port.name!r} holds a NaN")
    return array.astype(numpy_dtype(port.dtype), copy=False)


def _expect_unspoilt(inputs: Mapping[str, np.ndarray], outputs: Sequence[np.ndarray]) -> None:
    """An infinity alone is no fault, as a mask may hold one."""
    if any(np.isnan(output).any() for output in outputs):
        for name, array in inputs.items():
            if np.isinf(array).any():
                raise Error(f"input {name!r} holds an infinity, and the outputs hold a NaN")


class RowRunner:
    """Ray makes one in each worker, and calls it on each row."""

    def __init__(self, model_file: bytes, stepped: Sequence[str], options: Mapping[str, Any]) -> None:
        program = unpacked(model_file)
        self._model = Model(program, **options)
        self._inputs = program.inputs
        self._outputs = program.outputs
        self._streaming = program.streaming_info
        self._stepped = stepped

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        taken = {port.name for port in self._inputs}
        kept = {name: value for name, value in row.items() if name not in taken}
        try:
            inputs = {port.name: _input(port, row.get(port.name)) for port in self._inputs}
            outputs, error = [np.atleast_1d(output) for output in self._run(inputs)], ""
            _expect_unspoilt(inputs, outputs)
        except Error as refusal:
            if refusal.kind == "device":
                raise
            outputs, error = [self._nothing(port) for port in self._outputs], str(refusal)
        return {**kept, **{port.name: y for port, y in zip(self._outputs, outputs, strict=True)}, ERROR_COLUMN: error}

    def _nothing(self, port: TensorInfo) -> np.ndarray:
        """An empty array of the output's dtype and rank, which a column needs all its rows to share."""
        rank = len(port.shape or ()) + (1 if self._stepped else 0)
        return np.zeros((0,) * max(rank, 1), numpy_dtype(port.dtype))

    def _run(self, inputs: dict[str, np.ndarray]) -> Sequence[np.ndarray]:
        # A state keeps the sizes that it has taken, so a session would tie one row to the next.
        session = Session(self._model)
        if self._streaming is not None:
            parts = zip(session.push(**inputs), session.finish(), self._streaming.output_axes, strict=True)
            return [last if axis is None else np.concatenate([first, last], axis) for first, last, axis in parts]
        if not self._stepped:
            return session.run(**inputs)
        counts = {name: len(inputs[name]) if inputs[name].ndim else 0 for name in self._stepped}
        if len(set(counts.values())) > 1 or 0 in counts.values():
            raise Error(f"expected the same number of steps, at least 1, in each stepped input, but got {counts}")
        steps = [
            session.run(**{name: x[step, ...] if name in counts else x for name, x in inputs.items()})
            for step in range(max(counts.values()))
        ]
        if len({tuple(y.shape for y in outputs) for outputs in steps}) > 1:
            raise Error("the outputs change their sizes from step to step, so they cannot be stacked")
        return [np.stack(column) for column in zip(*steps, strict=True)]


def run_corpus(
    dataset: Any,
    model: Program | FilePath,
    *,
    stepped: str | Sequence[str] = (),
    workers: int | None = None,
    resources: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Runs a model on each row of a `ray.data.Dataset`, from the initial state. Each worker loads it once.

    Args:
        dataset: It has a column for each of the model's inputs. Signals may have any lengths.
        model: A `Program`, or the path of a model on this machine.
        stepped: The inputs that have an extra first axis of steps, for a model that takes a frame at a time. The
            outputs then have that axis too.
        workers: By default Ray takes as many as it has room for.
        resources: What Ray gives each worker, such as `{"num_gpus": 1}`. One core by default.
        options: Those of `Model`.

    Returns:
        A lazy dataset, with the outputs in place of the inputs. Its column "error" is "" for a good row. For a bad
        one it has the reason, and the outputs are empty.
    """
    data = require("ray.data")
    expect("dataset", dataset, data.Dataset, "a ray.data.Dataset")
    model_file = packed(model)
    program = unpacked(model_file)
    names = [stepped] if isinstance(stepped, str) else list(stepped)
    inputs, outputs = ([port.name for port in ports] for ports in (program.inputs, program.outputs))
    if unknown := [name for name in names if name not in inputs]:
        raise Error(f"stepped: there is no input {unknown[0]!r}; there are {inputs}")
    if names and program.streaming_info is not None:
        raise Error("stepped: a streaming program takes each signal whole")
    # A mistake in the options would otherwise fail every worker. This machine may lack their GPU.
    Model(program, **{**options, "device": "cpu"})
    columns = dataset.columns() or []
    if columns and (missing := [name for name in inputs if name not in columns]):
        raise Error(f"dataset: expected a column for the input {missing[0]!r}, but there are {columns}")
    added = [*outputs, ERROR_COLUMN]
    if clashes := [name for name in added if added.count(name) > 1 or (name in columns and name not in inputs)]:
        raise Error(f"the result would have two columns {clashes[0]!r}. Rename the dataset's, or the model's output.")
    size = None if workers is None else integer("workers", workers, 1)
    return dataset.map(
        RowRunner,
        fn_constructor_args=(model_file, names, options),
        compute=data.ActorPoolStrategy(size=size),
        **{"num_cpus": options.get("threads", 1), **(resources or {})},
    )

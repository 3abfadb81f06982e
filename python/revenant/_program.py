"""Programs, and their files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from revenant import _native
from revenant._drawing import draw
from revenant._error import Error, expect, integer

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class TensorInfo:
    """An input, output or state. A dynamic size is a string, and `shape` is None if even the rank is unknown."""

    name: str
    dtype: str
    shape: tuple[int | str, ...] | None

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{'...' if self.shape is None else ', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class StreamingInfo:
    """How a streaming program takes and gives frames.

    Attributes:
        hop: The input frames after which the pattern of outputs repeats.
        lookahead: The most input frames by which an output is ever behind the input.
        warm_up: The frames of silence that come before every stream.
        input_axes: The axis of time in each input. One with None is given whole with every block.
        output_axes: The same for each output. One with None, such as a final state, comes from `finish`.
        frames_per_hop: For each output, the frames that it gains with each hop.
    """

    hop: int
    lookahead: int
    warm_up: int
    input_axes: tuple[int | None, ...]
    output_axes: tuple[int | None, ...]
    frames_per_hop: tuple[int, ...]

    @staticmethod
    def _of(hop: int, lookahead: int, warm_up: int, *lists: list[Any]) -> "StreamingInfo":
        return StreamingInfo(hop, lookahead, warm_up, *map(tuple, lists))


def _infos(rows: list[Any]) -> list[TensorInfo]:
    return [
        TensorInfo(name, dtype, shape and tuple(size if isinstance(size, int) else str(size) for size in shape))
        for name, dtype, shape in rows
    ]


def _path(path: FilePath) -> Path:
    expect("path", path, (str, os.PathLike), "a str or a Path")
    if "\0" in str(path):
        raise Error(f"path: {path!r} holds a null character")
    return Path(path)


def _module_tensors(module: Any, missing: Sequence[str]) -> dict[str, Any]:
    """A module's state_dict, and the buffers and attributes outside it that a program still lacks."""
    tensors = {name: value for name, value in module.state_dict().items() if hasattr(value, "dtype")}
    for name in set(missing) - set(tensors):
        value = module
        for part in name.split("."):
            if isinstance(value, list | tuple | dict):
                value = {str(key): item for key, item in _entries(value)}.get(part)
            else:
                value = getattr(value, part, None)
        if hasattr(value, "dtype"):
            tensors[name] = value
    return tensors


def _entries(container: Any) -> Any:
    return container.items() if isinstance(container, dict) else enumerate(container)


class Program:
    """A model's graph, weights, guards and state. It comes from `export` or `load`.

    It never changes: the `with_` methods give a new program that shares this one's weights.
    """

    def __init__(self, native: _native.Program) -> None:
        expect("Program", native, _native.Program, "to be made by export() or load()")
        self._native = native

    @property
    def inputs(self) -> list[TensorInfo]:
        """In the order that a call takes them."""
        return _infos(self._native.inputs())

    @property
    def outputs(self) -> list[TensorInfo]:
        """In the order that a call gives them."""
        return _infos(self._native.outputs())

    @property
    def states(self) -> list[TensorInfo]:
        """What is carried from call to call."""
        return _infos(self._native.states())

    @property
    def guards(self) -> list[str]:
        """The conditions on sizes that each call checks."""
        return self._native.guards()

    @property
    def metadata(self) -> dict[str, str]:
        """A copy of the notes kept with it."""
        return self._native.metadata()

    @property
    def missing_weights(self) -> list[str]:
        """The names of the weights that have no values yet."""
        return self._native.missing_weights()

    @cached_property
    def streaming_info(self) -> StreamingInfo | None:
        """Its hop and look-ahead, or None unless it is a streaming program."""
        fields = self._native.streaming_info()
        return None if fields is None else StreamingInfo._of(*fields)

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of each weight that has values, under all its names, and of each state's initial value."""
        return {name: tensor.numpy().copy() for name, tensor in self._native.state_dict().items() if not tensor.is_fake}

    def with_weights(self, weights: Mapping[str, Any] | FilePath | Any, *, strict: bool = True) -> "Program":
        """With a copy of the weights in a state_dict, a `torch.nn.Module` or a file.

        If `strict`, it is an error to give a name that the program lacks, or to leave a weight missing.
        """
        if isinstance(weights, str | os.PathLike):
            return Program(self._native.with_weights_file(_path(weights), bool(strict)))
        if hasattr(weights, "named_buffers"):
            weights = _module_tensors(weights, self.missing_weights)
        expect("weights", weights, Mapping, "a state_dict, a module or a path")
        return Program(self._native.with_weights(list(weights.items()), bool(strict)))

    def with_state(self, output: str, input: str, initial: Any = None) -> "Program":
        """With each call's `output` fed to the next call's `input`, starting from `initial` or zeros."""
        _expect_names(output=output, input=input)
        return Program(self._native.with_state(output, input, initial))

    def with_growing_state(
        self, output: str, input: str, *, axis: int, max: int, slides: bool = False, initial: Any = None
    ) -> "Program":
        """The same for a state that grows along `axis`. Past `max` its oldest entries go, or else the call fails."""
        _expect_names(output=output, input=input)
        growth = integer("axis", axis, -64, 64), integer("max", max), bool(slides)
        return Program(self._native.with_growing_state(output, input, *growth, initial))

    def with_fixed_input(self, input: str, value: Any) -> "Program":
        """With `input` replaced by a constant."""
        _expect_names(input=input)
        if value is None:
            raise Error("value: expected an array or a number, but got None")
        return Program(self._native.with_fixed_input(input, value))

    def with_sizes(self, sizes: Mapping[str, Sequence[int]]) -> "Program":
        """With the sizes of some inputs or states fixed."""
        expect("sizes", sizes, Mapping, "a dict of names and sizes")
        for name, shape in sizes.items():
            _expect_names(name=name)
            expect(repr(name), shape, Sequence, "a sequence of sizes")
        fixed = {name: [integer(repr(name), size) for size in shape] for name, shape in sizes.items()}
        return Program(self._native.with_sizes(fixed))

    def with_metadata(self, key: str, value: str) -> "Program":
        """With a note of your own, such as the sample rate. Files keep it."""
        _expect_names(key=key, value=value)
        return Program(self._native.with_metadata(key, value))

    def streaming(self, input: str, axis: int, warm_up: int = 0) -> "Program":
        """This model of whole signals, taking `axis` of `input` a block at a time.

        Inputs that share that axis's name stream with it. What a session's `push` and `finish` give, joined, is the
        offline result. Every stream starts as if `warm_up` frames of silence had come first, rounded up to a hop.

        Raises:
            Error: The model needs the whole signal. The message has the node and the reason.
        """
        _expect_names(input=input)
        return Program(self._native.streaming(input, integer("axis", axis, -64, 64), integer("warm_up", warm_up)))

    def save(self, path: FilePath, *, weights: bool = True) -> None:
        """Writes a .rvn or .onnx file, by the extension. A .rvn file may go without its `weights`."""
        path = _path(path)
        if path.suffix.lower() == ".rvn":
            self._native.save(path, bool(weights))
        elif path.suffix.lower() != ".onnx":
            raise Error(f"{path}: a model is written to a .rvn or .onnx file, but the extension is {path.suffix!r}")
        elif weights:
            self._native.save_onnx(path)
        else:
            raise Error(f"{path}: only a .rvn file can go without weights")

    def to_text(self) -> str:
        """The graph, one node to a line, with module paths and sizes."""
        return self._native.text()

    def to_dot(self) -> str:
        """The graph for Graphviz."""
        return self._native.dot()

    def __repr__(self) -> str:
        lines = [
            f"Program of {self._native.node_count()} nodes and {self._native.parameter_bytes():,} bytes of weights"
        ]
        for role, rows in ("input", self.inputs), ("output", self.outputs), ("state", self.states):
            lines += [f"  {role:7}{row}" for row in rows]
        lines += [f"  guard  {guard}" for guard in self.guards]
        if info := self.streaming_info:
            lines.append(f"  streams with a hop of {info.hop} and a look-ahead of {info.lookahead}")
        if missing := self.missing_weights:
            lines.append(f"  {len(missing)} weights have no values, such as {missing[0]!r}")
        return "\n".join(lines)

    def _repr_svg_(self) -> str:
        return draw(self._native.outline())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Program":
        return self


def _expect_names(**names: object) -> None:
    for argument, name in names.items():
        expect(argument, name, str, "a str")


def load(path: FilePath, *, weights: bool = True) -> Program:
    """The program in a .rvn, ONNX or .nam file. Without `weights`, their values are not read."""
    native = _native.load(_path(path), bool(weights))
    try:
        for texts in native.inputs, native.outputs, native.states, native.metadata, native.missing_weights:
            texts()
    except (UnicodeDecodeError, TypeError):
        raise Error(f"{path}: a name in it is not UTF-8", "format") from None
    return Program(native)

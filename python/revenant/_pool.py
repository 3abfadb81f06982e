"""Many streams through one model."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from revenant import _native
from revenant._error import Error, expect, integer
from revenant._program import Program, TensorInfo
from revenant._session import Model, Outputs, as_model, state_pairs


def _layout(info: TensorInfo, given: Any) -> tuple[int | str, ...]:
    """An input's sizes, with a string where the batch is."""
    if isinstance(given, tuple | list):
        return tuple(size if isinstance(size, str) else integer(repr(info.name), size) for size in given)
    if given is not None:
        return tuple(np.shape(given))
    if info.shape is None:
        raise Error(f"sizes: the program does not tell those of {info.name!r}, so give them")
    return info.shape


class StreamPool:
    """Many streams through one model, of which any can step together. One thread at a time.

    Args:
        model: A `Model`; or a `Program`, and then `options` are those of its model.
        sizes: For each input whose sizes the program leaves open, a tuple with a string where the batch is, such as
            `{"audio": ("batch", 512)}`. An input whose value decides a branch, as a sample rate may, takes that value.
            If no input has a batch axis, a step takes the streams' inputs joined along the first axis.
        max_batch: The most streams in one step.

    Raises:
        Error: The model mixes the rows of a batch, so one stream would reach another.
    """

    def __init__(
        self, model: Program | Model, sizes: Mapping[str, Any] | None = None, *, max_batch: int = 64, **options: Any
    ) -> None:
        self._model = as_model(model, options)
        sizes = {} if sizes is None else sizes
        expect("sizes", sizes, Mapping, "a dict of names and sizes")
        if unknown := set(sizes) - set(self._model._input_names):
            raise Error(f"sizes: there is no input {unknown.pop()!r}; there are {self._model._input_names}")
        self._layouts = [_layout(info, sizes.get(info.name)) for info in self._model._inputs]
        symbols = {size for layout in self._layouts for size in layout if isinstance(size, str)}
        if len(symbols) > 1:
            raise Error(f"sizes: only the batch may vary, but {sorted(symbols)} do. Give the others as numbers.")
        most = integer("max_batch", max_batch, 1, 1 << 20)
        self._is_joined = not symbols
        batch = _native.symbol("batch", 0, most, None)
        specs = [
            tuple(batch if isinstance(size, str) else size for size in layout)
            if isinstance(sizes.get(name), tuple | list | None)
            else sizes[name]
            for name, layout in zip(self._model._input_names, self._layouts, strict=True)
        ]
        self._native = _native.StreamPool(self._model._native, specs)
        self._max_batch = min(most, self._native.max_batch())

    def _shape(self, layout: tuple[Any, ...], streams: int) -> tuple[int, ...]:
        if self._is_joined:
            return (streams * layout[0], *layout[1:]) if layout else (streams,)
        return tuple(streams if isinstance(size, str) else size for size in layout)

    def _input_shapes(self, streams: int) -> list[tuple[int, ...]]:
        return [self._shape(layout, streams) for layout in self._layouts]

    def _largest_output_shapes(self) -> list[tuple[int, ...]]:
        return [tuple(shape) for shape in self._native.largest_output_sizes()]

    def open(self) -> int:
        """A new stream, in the initial state."""
        return self._native.open()

    def close(self, stream: int) -> None:
        """Frees the stream."""
        self._native.close(integer("stream", stream))

    def step(self, streams: Iterable[int], /, *inputs: Any, **named: Any) -> Outputs:
        """Steps the streams as the rows of a batch, in this order, without the GIL. An error changes no state."""
        expect("streams", streams, Iterable, "a list of streams")
        numbers = [integer("stream", stream) for stream in streams]
        if not 1 <= len(numbers) <= self._max_batch:
            raise Error(f"streams: expected 1 to {self._max_batch}, but got {len(numbers)}")
        shapes = self._input_shapes(len(numbers))
        return self._model._named(self._native.step(numbers, self._model._arrange(inputs, named), shapes))

    def finish(self, stream: int) -> Outputs:
        """Ends a stream of a streaming program: returns the frames that waited for its end, and resets it."""
        return self._model._named(self._native.finish(integer("stream", stream)))

    def reset(self, stream: int) -> None:
        """Returns one stream to the initial state."""
        self._native.reset(integer("stream", stream))

    def is_finite(self, stream: int) -> bool:
        """Whether the stream's state is free of NaN and infinity. One that is not needs a reset."""
        return self._native.is_finite(integer("stream", stream))

    def state(self, stream: int) -> dict[str, np.ndarray]:
        """A copy of the stream's state, with a batch of 1. A `Session` takes it too."""
        return self._native.state(integer("stream", stream))

    def set_state(self, stream: int, state: Mapping[str, Any]) -> None:
        """Replaces the stream's named states."""
        self._native.set_state(integer("stream", stream), state_pairs(state))

    @property
    def max_batch(self) -> int:
        """The most streams that one step takes."""
        return self._max_batch

    @property
    def why_in_turn(self) -> str:
        """Why a step runs its streams one after another, which is slower. Empty if they run as a batch."""
        return self._native.why_in_turn()

    @property
    def bytes_per_stream(self) -> int:
        """What each open stream costs."""
        return self._native.bytes_per_stream()

    def __len__(self) -> int:
        return self._native.size()

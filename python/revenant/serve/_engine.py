"""A StreamPool as a replica needs it: frames stacked along a first axis, and states as bytes."""

import hashlib
import inspect
import json
import zlib
from collections.abc import Sequence
from importlib.metadata import version

import numpy as np

from revenant._arrays import numpy_dtype
from revenant._error import Error
from revenant._pool import StreamPool
from revenant._program import StreamingInfo, TensorInfo
from revenant._session import Model
from revenant.serve._protocol import HEADER, NOTE, WORD, Code, Hello, Reader, encode_arrays
from revenant.serve._settings import Settings
from revenant.serve._shipping import unpacked

MAX_QUEUED_MESSAGES = 64
# A note's message is cut to this.
MAX_REASON_BYTES = 256


def _port(info: TensorInfo, shape: Sequence[int]) -> TensorInfo:
    return TensorInfo(info.name, numpy_dtype(info.dtype), tuple(shape))


def _batch_axis(one: Sequence[int], many: Sequence[int], count: int) -> int | None:
    """The axis that has `count` in `many` where `one` has 1, if they are otherwise alike."""
    for axis, size in enumerate(one):
        if size == 1 and list(many) == [*one[:axis], count, *one[axis + 1 :]]:
            return axis
    return None


def _model(data: bytes, settings: Settings) -> tuple[Model, list[TensorInfo], StreamingInfo | None]:
    if unknown := set(settings.options) - set(inspect.signature(Model).parameters):
        raise Error(f"options: Model has no option {unknown.pop()!r}")
    program = unpacked(data)
    return Model(program, **settings.options), program.outputs, program.streaming_info


def _pool(model: Model, settings: Settings, max_batch: int) -> StreamPool:
    try:
        return StreamPool(model, settings.sizes, max_batch=max_batch)
    except Error as error:
        left_open = [
            str(port)
            for port in model._inputs
            if port.name not in settings.sizes and any(isinstance(size, str) for size in port.shape or ())
        ]
        if not left_open:
            raise
        hint = f"--shape, or `sizes` in a config file, gives the sizes of one frame of {' and '.join(left_open)}."
        raise Error(f"{error}\n{hint}", error.kind) from None


class Engine:
    def __init__(self, model_file: bytes, settings: Settings) -> None:
        model, outputs, streaming_info = _model(model_file, settings)
        self.pool = _pool(model, settings, settings.max_batch)
        single = _pool(model, settings, 1)
        inputs = tuple(map(_port, model._inputs, single._input_shapes(1)))
        # A pool whose batch is fixed holds its own number of streams, end to end.
        held = single._native.max_batch()
        self._output_shapes = [(first // held, *rest) for first, *rest in single._largest_output_shapes()]
        outputs = list(map(_port, outputs, self._output_shapes))
        self._input_axes = self._find_input_axes(inputs)
        self._output_axes = self._find_output_axes()
        if self._output_axes is None:
            self.pool, self._output_axes = single, [0] * len(outputs)

        fresh = self.pool.open()
        self._state_types = {name: value.dtype for name, value in self.pool.state(fresh).items()}
        self.pool.close(fresh)
        # A later release may keep a streaming program's state in another form.
        identity = [version("revenant"), [port.shape for port in inputs], settings.options.get("precision")]
        self._fingerprint = hashlib.sha256(model_file + json.dumps(identity).encode()).digest()
        self.hello = self._describe(inputs, tuple(outputs), streaming_info, settings)

    def _find_input_axes(self, inputs: Sequence[TensorInfo]) -> list[int]:
        if self.pool._is_joined:
            return [0] * len(inputs)
        axes = []
        for port, one, two in zip(inputs, *map(self.pool._input_shapes, (1, 2)), strict=True):
            if (axis := _batch_axis(one, two, 2)) is None:
                raise Error(
                    f"input {port.name!r} has no one axis for the batch, so streams cannot each have their own. "
                    "Fix it with `revenant convert --fix`, or give no input a batch."
                )
            axes.append(axis)
        return axes

    def _find_output_axes(self) -> list[int] | None:
        """None if a stream's part of some output cannot be told, so that each must step alone."""
        most = self.pool.max_batch
        axes = []
        for one, many in zip(self._output_shapes, self.pool._largest_output_shapes(), strict=True):
            is_end_to_end = self.pool._is_joined or 0 in one
            if (axis := 0 if is_end_to_end else _batch_axis(one, many, most)) is None:
                return None
            axes.append(axis)
        return axes

    def _describe(
        self,
        inputs: tuple[TensorInfo, ...],
        outputs: tuple[TensorInfo, ...],
        streaming_info: StreamingInfo | None,
        settings: Settings,
    ) -> Hello:
        sizes = Hello("", inputs, outputs, streaming_info, 0, 0, 0, 0, 0)
        # Each array of a checkpoint has its sizes before it, and bfloat16 is widened.
        checkpoint = 2 * self.pool.bytes_per_stream + 64 * (1 + len(self._state_types))
        reply = sizes.result.itemsize + 2 * NOTE.size + checkpoint + MAX_REASON_BYTES
        each = max(sizes.frame.itemsize, reply)
        frames = min((settings.max_message_bytes - HEADER.size) // each, settings.max_queued_frames)
        if frames < 1:
            raise Error(
                f"max_message_bytes is {settings.max_message_bytes:,}, but one frame may take {each:,}", "limit"
            )
        limits = settings.max_message_bytes, frames, settings.max_queued_frames, MAX_QUEUED_MESSAGES
        return Hello(self._fingerprint.hex(), inputs, outputs, streaming_info, *limits, settings.idle_seconds)

    def step(self, streams: Sequence[int], inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each array has a first axis of streams. After an error no state has changed."""
        count = len(streams)
        batch = [
            np.moveaxis(frames, 0, axis).reshape(shape)
            for frames, axis, shape in zip(inputs, self._input_axes, self.pool._input_shapes(count), strict=True)
        ]
        return [
            (np.moveaxis(output, axis, 0) if axis else output).reshape(count, *shape)
            for output, axis, shape in zip(
                self.pool.step(streams, *batch), self._output_axes or (), self._output_shapes, strict=True
            )
        ]

    def checkpoint(self, stream: int) -> bytes:
        body = self._fingerprint + encode_arrays(self.pool.state(stream).values())
        return WORD.pack(zlib.crc32(body)) + body

    def restore(self, stream: int, checkpoint: bytes) -> None:
        reader = Reader(checkpoint, Code.BAD_CHECKPOINT)
        if reader.word("the checkpoint's checksum") != zlib.crc32(reader.rest):
            raise reader.refusal("the checkpoint is damaged: its checksum is wrong")
        if reader.take(len(self._fingerprint), "the checkpoint's model") != self._fingerprint:
            raise reader.refusal("the checkpoint is from another model, other sizes or another release")
        state = {name: reader.array(dtype) for name, dtype in self._state_types.items()}
        reader.end()
        try:
            self.pool.set_state(stream, state)
        except Error as error:
            raise reader.refusal(f"the checkpoint does not fit the model: {error}") from None

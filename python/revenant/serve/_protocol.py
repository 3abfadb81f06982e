"""The messages between a client and a replica. docs/serving.md specifies them."""

import json
import math
import struct
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from revenant._error import Error
from revenant._program import StreamingInfo, TensorInfo

VERSION = 1
# Kind, receipt, count.
HEADER = struct.Struct("<III")
# Number, code, and the length of the bytes that follow.
NOTE = struct.Struct("<III")
WORD = struct.Struct("<I")
# Added to a frame's stream, it asks for the checkpoint after that frame.
WANTS_CHECKPOINT = 1 << 31


class Kind(IntEnum):
    HELLO = 0
    OPEN = 1
    FRAMES = 2
    FINISH = 3
    CLOSE = 4
    GOODBYE = 5


class Code(IntEnum):
    """What a note says. The first two carry data, and all others a message."""

    CHECKPOINT = 0
    OUTPUTS = 1
    FULL = 2
    BAD_STREAM = 3
    BAD_CHECKPOINT = 4
    BAD_VALUE = 5
    MALFORMED = 6
    OVER_LIMIT = 7
    UNAUTHORIZED = 8
    IDLE = 9


Note = tuple[int, Code, bytes]

_ERROR_KINDS = {Code.FULL: "limit", Code.OVER_LIMIT: "limit", Code.MALFORMED: "format", Code.IDLE: "io"}


class Refusal(Error):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message, _ERROR_KINDS.get(code, "argument"))
        self.code = code

    def note(self, number: int) -> Note:
        return number, self.code, str(self).encode(errors="backslashreplace")

    @staticmethod
    def of(code: Code, data: bytes) -> "Refusal":
        return Refusal(code, data.decode(errors="replace"))


@dataclass(frozen=True)
class Hello:
    """What a replica serves, and its limits. The shapes are those of one frame of one stream."""

    model: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    streaming_info: StreamingInfo | None
    max_message_bytes: int
    max_message_frames: int
    max_queued_frames: int
    max_queued_messages: int
    idle_seconds: int
    replica: str = ""
    version: int = VERSION

    @cached_property
    def frame(self) -> np.dtype:
        """A frame as it is sent: its stream, then the inputs, whose fields are named by their positions."""
        return np.dtype([("stream", "<u4"), *_fields(self.inputs)])

    @cached_property
    def result(self) -> np.dtype:
        """A frame's outputs."""
        return np.dtype(_fields(self.outputs))

    def encode(self) -> bytes:
        return message(Kind.HELLO, 0, 0, json.dumps(asdict(self)).encode())

    @staticmethod
    def decode(body: memoryview) -> "Hello":
        fields = json.loads(bytes(body))
        if fields["version"] != VERSION:
            raise Error(f"the server speaks version {fields['version']}, but this client {VERSION}", "unsupported")
        for role in "inputs", "outputs":
            fields[role] = tuple(TensorInfo(port["name"], port["dtype"], tuple(port["shape"])) for port in fields[role])
        if (info := fields["streaming_info"]) is not None:
            values = (info[name] for name in StreamingInfo.__dataclass_fields__)
            fields["streaming_info"] = StreamingInfo._of(*values)
        return Hello(**{name: fields[name] for name in Hello.__dataclass_fields__})


def _fields(ports: Sequence[TensorInfo]) -> list[tuple[str, np.dtype, tuple]]:
    return [(str(i), np.dtype(port.dtype).newbyteorder("<"), port.shape or ()) for i, port in enumerate(ports)]


def message(kind: Kind, receipt: int, count: int, *parts: bytes) -> bytes:
    return b"".join([HEADER.pack(kind, receipt, count), *parts])


def encode_notes(notes: Iterable[Note]) -> bytes:
    return b"".join(NOTE.pack(number, code, len(data)) + data for number, code, data in notes)


def encode_arrays(arrays: Iterable[np.ndarray]) -> bytes:
    """Each one's rank, sizes and elements. The reader must know their dtypes."""
    return b"".join(struct.pack(f"<{1 + a.ndim}I", a.ndim, *a.shape) + a.tobytes() for a in arrays)


class Reader:
    """Takes a message apart. Whatever does not fit is a Refusal with the given code."""

    def __init__(self, data: bytes | memoryview, code: Code = Code.MALFORMED) -> None:
        self.rest = memoryview(data)
        self._code = code

    def refusal(self, why: str) -> Refusal:
        return Refusal(self._code, why)

    def take(self, size: int, what: str) -> memoryview:
        if size > len(self.rest):
            raise self.refusal(f"expected {size:,} bytes for {what}, but {len(self.rest):,} are left")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def word(self, what: str) -> int:
        return WORD.unpack(self.take(WORD.size, what))[0]

    def header(self) -> tuple[Kind, int, int]:
        kind, receipt, count = HEADER.unpack(self.take(HEADER.size, "the header"))
        if kind > max(Kind):
            raise self.refusal(f"there is no kind of message {kind}")
        return Kind(kind), receipt, count

    def records(self, dtype: np.dtype, count: int, what: str) -> np.ndarray:
        data = self.take(count * dtype.itemsize, what)
        return np.frombuffer(data, dtype) if dtype.itemsize else np.zeros(count, dtype)

    def notes(self) -> list[Note]:
        """All that is left."""
        notes = []
        while self.rest:
            number, code, size = NOTE.unpack(self.take(NOTE.size, "a note"))
            if code > max(Code):
                raise self.refusal(f"there is no code {code}")
            notes.append((number, Code(code), bytes(self.take(size, "a note's data"))))
        return notes

    def array(self, dtype: np.dtype) -> np.ndarray:
        most_axes = 32
        if (rank := self.word("a rank")) > most_axes:
            raise self.refusal(f"expected at most {most_axes} axes, but got {rank}")
        shape = [self.word("a size") for _ in range(rank)]
        elements = self.records(dtype, math.prod(shape), "an array")
        try:
            return clean_copy(elements).reshape(shape)
        except ValueError:
            raise self.refusal(f"no array has the sizes {shape}") from None

    def end(self) -> None:
        if self.rest:
            raise self.refusal(f"{len(self.rest):,} bytes are left over")


def clean_copy(array: np.ndarray) -> np.ndarray:
    """An aligned, contiguous copy of elements from the network, where a bool may be any byte."""
    return array.view(np.uint8) != 0 if array.dtype == np.bool_ else np.array(array, order="C")

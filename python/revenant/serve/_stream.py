"""A client's stream, and all that it takes to resume it on another replica."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from revenant._arrays import as_array
from revenant._error import Error
from revenant._program import TensorInfo
from revenant._session import Outputs, arranged, named_outputs
from revenant.serve._protocol import WANTS_CHECKPOINT, WORD, Code, Hello, Kind, Reader, Refusal

if TYPE_CHECKING:
    from revenant.serve._link import Link

# The frames that a stream keeps while no server answers.
MOST_KEPT_FRAMES = 100_000


class Frame:
    """One that waits for a reply."""

    __slots__ = ("data", "result", "stream")

    def __init__(self, stream: "Stream", data: bytes, result: "asyncio.Future[Outputs]") -> None:
        self.stream = stream
        self.data = data  # As it is sent.
        self.result = result  # Done already, if the frame is being replayed.


def _input_bytes(port: TensorInfo, value: Any) -> bytes:
    array = value if type(value) is np.ndarray else np.asarray(as_array(value, port.name, port.dtype))
    shape = port.shape or ()
    # Axes of 1, such as the batch's, may be left out.
    fits = array.shape == shape or [n for n in array.shape if n != 1] == [n for n in shape if n != 1]
    if not fits or array.dtype != port.dtype:
        raise Error(f"expected {port}, but got {array.dtype}{list(array.shape)}", "guard")
    return array.tobytes()


class Stream:
    """One live stream, from `Client.open`. It outlives the replica that it is on."""

    def __init__(self, number: int, hello: Hello, checkpoint_frames: int) -> None:
        self._number = number
        self._hello = hello
        self._input_names = tuple(port.name for port in hello.inputs)
        self._checkpoint_frames = checkpoint_frames
        self._given = 0
        self._checkpoint = b""  # Empty for the initial state.
        # The frames since the checkpoint. As bytes, they cost the garbage collector nothing.
        self._answered: list[bytes] = []
        self._frames: deque[Frame] = deque()
        self._link: Link | None = None
        self._moved = asyncio.Event()  # Set when it gets a link, or ends.
        self._end: Error | None = None  # What a call is told once the stream takes no more.
        self._is_gone = False

    def step(self, /, *inputs: Any, **named: Any) -> "asyncio.Future[Outputs]":
        """Sends one frame now. Await the result, at once or after later frames.

        A frame that the server refuses, as for a NaN, fails alone and leaves the stream's state as it was.
        """
        if self._end is not None:
            raise Error(str(self._end), self._end.kind)
        if len(self._frames) >= MOST_KEPT_FRAMES:
            raise Error(f"{MOST_KEPT_FRAMES:,} frames of this stream are waiting. Await some results first.", "limit")
        if named or len(inputs) != len(self._input_names):
            inputs = arranged(self._input_names, inputs, named)
        data = b"".join(map(_input_bytes, self._hello.inputs, inputs))
        self._given += 1
        # Streams that start together then ask at different times.
        is_due = (self._given + self._number) % self._checkpoint_frames == 0
        tag = WORD.pack(self._number + (WANTS_CHECKPOINT if is_due else 0))
        frame = Frame(self, tag + data, asyncio.get_running_loop().create_future())
        self._frames.append(frame)
        if self._link is not None:
            self._link.send_frame(frame)
        return frame.result

    async def finish(self) -> Outputs:
        """Ends the stream of a streaming program, and closes it. Returns the frames that waited for its end.

        If the model refuses the signal's length, the stream stays open and can go on.
        """
        if self._hello.streaming_info is None:
            raise Error("finish: the model is not a streaming program. Call close().")
        if self._end is not None:
            raise Error(str(self._end), self._end.kind)
        self._end = Error("the stream has been finished")
        try:
            _, code, data = (await self._request(Kind.FINISH))[0]
        except BaseException:
            await self.close()
            raise
        if code != Code.OUTPUTS:
            if not self._is_gone:
                self._end = None
            raise Refusal.of(code, data)
        await self.close()
        reader = Reader(data)
        ports = self._hello.outputs
        return named_outputs([reader.array(np.dtype(port.dtype)) for port in ports], tuple(port.name for port in ports))

    async def close(self) -> None:
        """Waits for the results of the frames that were given, and frees the stream."""
        self._end = end = self._end or Error("the stream has been closed")
        if waiting := [frame.result for frame in self._frames if not frame.result.done()]:
            await asyncio.wait(waiting)
        link = self._link
        self._drop(end)
        if link is not None:
            await link.release(self)

    async def _request(self, kind: Kind) -> Sequence[Any]:
        """The notes on a message that follows all the frames, on whichever link lasts long enough."""
        while not self._is_gone:
            self._moved.clear()
            if self._link is not None and (notes := await self._link.request(kind, [WORD.pack(self._number)])):
                return notes
            await self._moved.wait()
        raise self._end or Error("the stream has ended")

    def _open_entry(self) -> bytes:
        return WORD.pack(self._number) + WORD.pack(len(self._checkpoint)) + self._checkpoint

    def _resume_on(self, link: "Link") -> None:
        self._link = link
        nobody_waits: asyncio.Future[Outputs] = asyncio.get_running_loop().create_future()
        nobody_waits.cancel()
        self._frames.extendleft(Frame(self, data, nobody_waits) for data in reversed(self._answered))
        self._answered.clear()
        for frame in self._frames:
            link.send_frame(frame)
        self._moved.set()

    def _take_answer(self, checkpoint: bytes | None) -> None:
        """The oldest frame has its reply."""
        if self._is_gone:
            return
        self._answered.append(self._frames.popleft().data)
        if checkpoint is not None:
            self._checkpoint = checkpoint
            self._answered.clear()

    def _drop(self, error: Error) -> None:
        """Ends it for good. Frames that have no result yet get the error."""
        self._end, self._is_gone, self._link = error, True, None
        for frame in self._frames:
            if not frame.result.done():
                frame.result.set_exception(Error(str(error), error.kind))
        self._frames.clear()
        self._answered.clear()
        self._moved.set()

    async def __aenter__(self) -> "Stream":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

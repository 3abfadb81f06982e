"""One of a client's connections, which is to one replica."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from revenant._session import named_outputs
from revenant.serve._extra import require
from revenant.serve._protocol import WORD, Code, Hello, Kind, Note, Reader, Refusal, clean_copy, message
from revenant.serve._stream import Frame, Stream

# Frames that come while so many messages are unanswered go together in the next.
MOST_UNANSWERED = 4


@dataclass
class Request:
    """A message of another kind than FRAMES."""

    kind: Kind
    entries: Sequence[bytes]
    notes: "asyncio.Future[list[Note] | None]"


@dataclass(frozen=True)
class Pace:
    linger_seconds: float
    reply_seconds: float


def _read_header(data: bytes | str) -> tuple[Reader, Kind, int, int]:
    if isinstance(data, str):
        raise Refusal(Code.MALFORMED, "expected a binary message from the server, but got text")
    reader = Reader(data)
    kind, receipt, count = reader.header()
    if kind == Kind.GOODBYE:
        notes = reader.notes()
        raise Refusal.of(*notes[0][1:]) if notes else reader.refusal("the server left without a reason")
    return reader, kind, receipt, count


class Link:
    """Once it is lost, `on_loss` gets it and the cause, and each request gives None."""

    def __init__(self, socket: Any, hello: Hello, pace: Pace, on_loss: Callable[["Link", Exception], None]) -> None:
        self.hello = hello
        self.streams: set[Stream] = set()
        self.is_lost = False
        self._socket = socket
        self._pace = pace
        self._output_names = tuple(port.name for port in hello.outputs)
        self._unsent: deque[Frame | Request] = deque()
        self._unanswered: deque[tuple[list[Frame] | Request, int]] = deque()  # Each with its count.
        self._receipt = 0
        self._may_send = asyncio.Event()
        self._has_sent = asyncio.Event()
        self._task = asyncio.create_task(self._run(on_loss))

    @staticmethod
    async def connect(url: str, token: str | None, seconds: float) -> tuple[Any, Hello]:
        """A socket, and what its replica has said of itself."""
        headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        socket = await require("websockets.asyncio.client").connect(
            url, additional_headers=headers, compression=None, max_size=None, open_timeout=seconds, close_timeout=1
        )
        try:
            reader, kind, _, _ = _read_header(await asyncio.wait_for(socket.recv(), seconds))
            if kind != Kind.HELLO:
                raise reader.refusal(f"expected HELLO from the server, but got {kind.name}")
            try:
                return socket, Hello.decode(reader.rest)
            except (ValueError, KeyError, TypeError) as error:
                raise reader.refusal(f"the server's HELLO cannot be read: {error!r}") from None
        except BaseException:
            socket.transport.abort()
            raise

    def send_frame(self, frame: Frame) -> None:
        self._unsent.append(frame)
        self._may_send.set()

    async def request(self, kind: Kind, entries: Sequence[bytes]) -> list[Note] | None:
        """Sends at most hello.max_message_frames entries, after the frames that wait. Gives the reply's notes."""
        if self.is_lost:
            return None
        request = Request(kind, entries, asyncio.get_running_loop().create_future())
        self._unsent.append(request)
        self._may_send.set()
        return await request.notes

    async def release(self, stream: Stream) -> None:
        self.streams.discard(stream)
        await self.request(Kind.CLOSE, [WORD.pack(stream._number)])

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        self._fail_requests()
        await self._socket.close()

    async def _run(self, on_loss: Callable[["Link", Exception], None]) -> None:
        tasks = [asyncio.create_task(self._write()), asyncio.create_task(self._read())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            # The reader may yet come to the server's reason.
            await asyncio.wait(tasks[1:], timeout=1)
            causes = [task.exception() for task in reversed(tasks) if task.done()]
        finally:
            for task in tasks:
                task.cancel()
        self._socket.transport.abort()
        self._fail_requests()
        on_loss(self, next(cause for cause in causes if isinstance(cause, Exception)))

    def _fail_requests(self) -> None:
        self.is_lost = True
        for request in (*self._unsent, *(sent for sent, _ in self._unanswered)):
            if isinstance(request, Request) and not request.notes.done():
                request.notes.set_result(None)

    def _take_message(self) -> bytes | None:
        """As much of what waits as one message may hold now."""
        if not self._unsent or len(self._unanswered) >= min(MOST_UNANSWERED, self.hello.max_queued_messages):
            return None
        room = self.hello.max_queued_frames - sum(count for _, count in self._unanswered)
        first = self._unsent[0]
        if isinstance(first, Request):
            if len(first.entries) > room:
                return None
            self._unsent.popleft()
            self._unanswered.append((first, len(first.entries)))
            return message(first.kind, self._receipt, len(first.entries), *first.entries)
        frames: list[Frame] = []
        room = min(room, self.hello.max_message_frames)
        while len(frames) < room and self._unsent and isinstance(frame := self._unsent[0], Frame):
            frames.append(frame)
            self._unsent.popleft()
        if not frames:
            return None
        self._unanswered.append((frames, len(frames)))
        return message(Kind.FRAMES, self._receipt, len(frames), *(frame.data for frame in frames))

    async def _write(self) -> None:
        while True:
            await self._may_send.wait()
            self._may_send.clear()
            while (data := self._take_message()) is not None:
                is_frames = not isinstance(self._unanswered[-1][0], Request)
                self._has_sent.set()
                await self._socket.send(data)
                if is_frames and not self._unsent and len(self.streams) > 1:
                    await asyncio.sleep(self._pace.linger_seconds)

    async def _read(self) -> None:
        guards = [asyncio.create_task(self._watch()), asyncio.create_task(self._keep_alive())]
        try:
            while True:
                self._take_reply(await self._socket.recv())
        finally:
            for guard in guards:
                guard.cancel()

    async def _keep_alive(self) -> None:
        """Streams that pause would otherwise lose their places, and might find the replica full."""
        while True:
            await asyncio.sleep(self.hello.idle_seconds / 3)
            if self.streams:
                await self.request(Kind.CLOSE, [])

    async def _watch(self) -> None:
        """A node that has vanished closes no connection, so silence must end the link."""
        while True:
            await self._has_sent.wait()
            if not self._unanswered:
                self._has_sent.clear()
                continue
            oldest = self._unanswered[0]
            await asyncio.sleep(self._pace.reply_seconds)
            if self._unanswered and self._unanswered[0] is oldest:
                self._socket.transport.abort()

    def _take_reply(self, data: bytes | str) -> None:
        reader, kind, receipt, count = _read_header(data)
        sent, sent_count = self._unanswered[0] if self._unanswered else ([], -1)
        if (kind, count) != (sent.kind if isinstance(sent, Request) else Kind.FRAMES, sent_count):
            raise reader.refusal(f"the server sent {kind.name} with {count} entries, which answers nothing")
        results = None if isinstance(sent, Request) else reader.records(self.hello.result, count, "the results")
        notes = reader.notes()
        if any(row >= count for row, _, _ in notes):
            raise reader.refusal("the server sent a note on an entry that is not there")
        self._unanswered.popleft()
        self._receipt = receipt
        self._may_send.set()
        if not isinstance(sent, Request):
            self._deliver(sent, results, notes)
        elif not sent.notes.done():
            sent.notes.set_result(notes)

    def _deliver(self, frames: list[Frame], results: Any, notes: list[Note]) -> None:
        checkpoints = {}
        for row, code, data in notes:
            frame = frames[row]
            if code == Code.CHECKPOINT:
                checkpoints[row] = data
            elif not frame.result.done():
                frame.result.set_exception(Refusal.of(code, data))
        outputs = [clean_copy(results[name]) for name in results.dtype.names]
        for row, frame in enumerate(frames):
            frame.stream._take_answer(checkpoints.get(row))
            if not frame.result.done():
                frame.result.set_result(named_outputs([output[row, ...] for output in outputs], self._output_names))

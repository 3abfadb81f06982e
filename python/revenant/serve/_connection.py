"""One WebSocket on a replica: reads its messages, holds it to the limits, and replies in order."""

import asyncio
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from revenant.serve._protocol import Code, Hello, Kind, Note, Reader, Refusal, encode_notes, message
from revenant.serve._requests import Streams

# ASGI's.
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]


@dataclass
class Request:
    kind: Kind
    entries: Any  # As the method of Streams for that kind takes them.


class Connection:
    """Ray Serve buffers whatever either side sends, without limit. So a request counts as queued until the client
    has sent back the random receipt of its reply, which only one that reads can do."""

    def __init__(self, hello: Hello, streams: Streams, receive: Receive, send: Send) -> None:
        self._hello = hello
        self._streams = streams
        self._receive = receive
        self._send = send
        self._unanswered: deque[Request] = deque()
        self._has_work = asyncio.Event()
        self._unread: deque[tuple[int, int]] = deque()  # Each reply's receipt and frames.
        self._queued_frames = 0
        self._queued_messages = 0

    async def serve(self) -> None:
        """Returns when the client leaves. Raises a Refusal if it must."""
        await self._send({"type": "websocket.send", "bytes": self._hello.encode()})
        tasks = [asyncio.create_task(self._read()), asyncio.create_task(self._answer())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            self._streams.close_all()

    async def _read(self) -> None:
        while True:
            try:
                async with asyncio.timeout(self._hello.idle_seconds):
                    event = await self._receive()
            except TimeoutError:
                raise Refusal(Code.IDLE, f"nothing has come for {self._hello.idle_seconds} seconds") from None
            if event["type"] == "websocket.disconnect":
                return
            if event.get("bytes") is None:
                raise Refusal(Code.MALFORMED, "expected a binary message, but got text")
            self._accept(event["bytes"])

    def _accept(self, data: bytes) -> None:
        hello = self._hello
        _within("bytes in a message", len(data), hello.max_message_bytes)
        reader = Reader(data)
        kind, receipt, count = reader.header()
        _within("entries in a message", count, hello.max_message_frames)
        if any(receipt == sent for sent, _ in self._unread):
            self._forget_replies_through(receipt)
        self._queued_frames += count
        self._queued_messages += 1
        _within("frames whose replies have not been read", self._queued_frames, hello.max_queued_frames)
        _within("messages whose replies have not been read", self._queued_messages, hello.max_queued_messages)
        self._unanswered.append(Request(kind, self._entries(reader, kind, count)))
        reader.end()
        self._has_work.set()

    def _forget_replies_through(self, receipt: int) -> None:
        sent = None
        while sent != receipt:
            sent, frames = self._unread.popleft()
            self._queued_frames -= frames
            self._queued_messages -= 1

    def _entries(self, reader: Reader, kind: Kind, count: int) -> Any:
        if kind == Kind.FRAMES:
            return reader.records(self._hello.frame, count, f"{count} frames")
        if kind in (Kind.FINISH, Kind.CLOSE):
            return [reader.word("a stream") for _ in range(count)]
        if kind != Kind.OPEN:
            raise reader.refusal(f"only a server sends {kind.name}")
        return [
            (reader.word("a stream"), bytes(reader.take(reader.word("a checkpoint's length"), "a checkpoint")))
            for _ in range(count)
        ]

    async def _answer(self) -> None:
        actions: dict[Kind, Callable[[Any], list[Note]]] = {
            Kind.OPEN: self._streams.open,
            Kind.FINISH: self._streams.finish,
            Kind.CLOSE: self._streams.close,
        }
        while True:
            await self._has_work.wait()
            if self._unanswered[0].kind == Kind.FRAMES:
                await self._answer_frames()
            else:
                request = self._unanswered.popleft()
                await self._reply(request, b"", actions[request.kind](request.entries))
                await asyncio.sleep(0)  # Other connections get their turn.
            if not self._unanswered:
                self._has_work.clear()

    async def _answer_frames(self) -> None:
        """Steps the frames of all the messages that wait together."""
        requests = []
        while self._unanswered and self._unanswered[0].kind == Kind.FRAMES:
            requests.append(self._unanswered.popleft())
        frames = np.concatenate([request.entries for request in requests]) if requests[1:] else requests[0].entries
        results, notes = await self._streams.step(frames)
        first = 0
        for request in requests:
            end = first + len(request.entries)
            own = [(row - first, code, data) for row, code, data in notes if first <= row < end]
            await self._reply(request, results[first:end].tobytes(), own)
            first = end

    async def _reply(self, request: Request, body: bytes, notes: list[Note]) -> None:
        receipt, count = secrets.randbits(32), len(request.entries)
        self._unread.append((receipt, count))
        reply = message(request.kind, receipt, count, body, encode_notes(notes))
        await self._send({"type": "websocket.send", "bytes": reply})


def _within(what: str, count: int, most: int) -> None:
    if count > most:
        raise Refusal(Code.OVER_LIMIT, f"expected at most {most:,} {what}, but got {count:,}")

"""The client: puts streams on links, and moves them when a link is lost."""

import asyncio
import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass

from revenant._error import Error, expect, integer
from revenant._program import StreamingInfo, TensorInfo
from revenant.serve._extra import require
from revenant.serve._link import Link, Pace
from revenant.serve._protocol import WANTS_CHECKPOINT, Code, Hello, Kind, Refusal
from revenant.serve._settings import token_from
from revenant.serve._stream import MOST_KEPT_FRAMES, Stream

# Ray picks a replica for each new connection, so a few tries may find one with room.
TRIES_FOR_ROOM = 3
# After those have failed, new streams are refused for this long without more connections.
FULL_SECONDS = 1.0
RETRY_SECONDS = 0.25


@dataclass
class Homeless:
    """A stream that is on no link."""

    stream: Stream
    deadline: float
    opened: "asyncio.Future[None] | None" = None  # For a new stream, which is refused at once if there is no room.

    def fail(self, error: Error) -> None:
        self.stream._drop(error)
        if self.opened is not None and not self.opened.done():
            self.opened.set_exception(Error(str(error), error.kind))


def _seconds(name: str, value: float) -> float:
    expect(name, value, (int, float), "a number of seconds")
    if not 0 <= value < 1e9:
        raise Error(f"{name}: expected a number of seconds from 0, but got {value!r}")
    return value


class Client:
    """Any number of live streams of a served model, for asyncio. Use it in `async with`.

    Args:
        urls: Such as "ws://127.0.0.1:8000". Of several, the next is tried when one fails.
        token: By default that in $REVENANT_TOKEN, if any.
        checkpoint_frames: The most frames that are replayed when a stream resumes.
        linger_seconds: The least time between two messages of a connection with several streams. Frames that come
            within it go together.
        reply_seconds: A connection that leaves a message unanswered for one or two times this long is given up.
        resume_seconds: How long a stream waits for a replica before it fails.
    """

    def __init__(
        self,
        urls: str | Sequence[str],
        *,
        token: str | None = None,
        checkpoint_frames: int = 32,
        linger_seconds: float = 0.015,
        reply_seconds: float = 10,
        resume_seconds: float = 60,
    ) -> None:
        expect("urls", urls, Sequence, "a URL or a list of them")
        self._urls = [urls] if isinstance(urls, str) else list(urls)
        if not self._urls or not all(
            isinstance(url, str) and url.startswith(("ws://", "wss://")) for url in self._urls
        ):
            raise Error(f"urls: expected one or more that start with ws:// or wss://, but got {urls!r}")
        self._token = token_from(token)
        self._checkpoint_frames = integer("checkpoint_frames", checkpoint_frames, 1, MOST_KEPT_FRAMES // 2)
        self._pace = Pace(_seconds("linger_seconds", linger_seconds), _seconds("reply_seconds", reply_seconds))
        self._resume_seconds = _seconds("resume_seconds", resume_seconds)
        self._numbers = itertools.count()
        self._hello: Hello | None = None  # The first one. Every later replica must serve the same model.
        self._is_open = False
        self._links: list[Link] = []
        self._homeless: list[Homeless] = []
        self._placing: asyncio.Task[None] | None = None
        self._full_until = 0.0
        self._trouble = Error("no replica has answered", "io")  # The latest reason why streams have no link.

    async def __aenter__(self) -> "Client":
        if await self._add_link() is None:
            raise self._trouble
        self._is_open = True
        return self

    async def __aexit__(self, *exception: object) -> None:
        """Drops every stream. Frames that have no result yet fail."""
        self._is_open = False
        closed = Error("the client has been closed")
        if self._placing is not None:
            self._placing.cancel()
            await asyncio.wait([self._placing])
        links, homeless, self._links, self._homeless = self._links, self._homeless, [], []
        for waiting in homeless:
            waiting.fail(closed)
        for link in links:
            for stream in link.streams:
                stream._drop(closed)
        await asyncio.gather(*(link.close() for link in links))

    @property
    def inputs(self) -> list[TensorInfo]:
        """What one frame of one stream holds."""
        return list(self._connected().inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """What it gives."""
        return list(self._connected().outputs)

    @property
    def streaming_info(self) -> StreamingInfo | None:
        """The served program's axes of time, and its `lookahead`, by which results are late. None for a step."""
        return self._connected().streaming_info

    async def open(self) -> Stream:
        """A new stream, in the initial state.

        Raises:
            Error: Of kind "limit", if no replica that was tried has room.
        """
        stream = Stream(next(self._numbers) % WANTS_CHECKPOINT, self._connected(), self._checkpoint_frames)
        opened = asyncio.get_running_loop().create_future()
        self._find_home(stream, opened)
        await opened
        return stream

    def _connected(self) -> Hello:
        if not self._is_open or self._hello is None:
            raise Error("the client is not connected. Use it in `async with`.")
        return self._hello

    def _find_home(self, stream: Stream, opened: "asyncio.Future[None] | None" = None) -> None:
        stream._link = None
        self._homeless.append(Homeless(stream, asyncio.get_running_loop().time() + self._resume_seconds, opened))
        if self._placing is None or self._placing.done():
            self._placing = asyncio.create_task(self._place_all())

    def _on_loss(self, link: Link, cause: Exception) -> None:
        if link in self._links:
            self._links.remove(link)
        # A server that refuses what we send would refuse it again.
        is_final = isinstance(cause, Refusal) and cause.code != Code.IDLE
        self._trouble = cause if isinstance(cause, Error) else Error(f"the connection was lost: {cause}", "io")
        for stream in link.streams:
            if is_final:
                stream._drop(self._trouble)
            else:
                self._find_home(stream)

    async def _add_link(self) -> Link | None:
        """Tries each URL once, from the one that last answered."""
        exceptions = require("websockets.exceptions")
        for _ in self._urls:
            url = self._urls[0]
            try:
                socket, hello = await Link.connect(url, self._token, self._pace.reply_seconds)
            except exceptions.InvalidStatus as error:
                self._trouble = Error(f"{url}: cannot connect: {error}. Is the path a served model's route?", "io")
            except (OSError, exceptions.WebSocketException) as error:
                self._trouble = Error(f"{url}: cannot connect: {str(error) or type(error).__name__}", "io")
            except Error as error:
                self._trouble = Error(f"{url}: {error}", error.kind)
            else:
                self._hello = self._hello or hello
                if hello.model == self._hello.model:
                    self._links.append(Link(socket, hello, self._pace, self._on_loss))
                    return self._links[-1]
                # During an update, other replicas may still have ours.
                socket.transport.abort()
                self._trouble = Error(f"{url}: it now serves another model than these streams began with", "guard")
            self._next_url()
        return None

    def _next_url(self) -> None:
        self._urls.append(self._urls.pop(0))

    async def _place_all(self) -> None:
        clock = asyncio.get_running_loop().time
        while self._homeless:
            waiting = list(self._homeless)
            left = await self._place(waiting)
            for one in left:
                if one.opened is not None and self._trouble.kind != "io":
                    one.fail(self._trouble)
                elif clock() >= one.deadline:
                    why = f"the stream has found no replica in {self._resume_seconds} seconds: {self._trouble}"
                    one.fail(Error(why, self._trouble.kind))
            left = [one for one in left if not one.stream._is_gone]
            self._homeless[: len(waiting)] = left
            if left:
                # Clients that lost one replica together should not all come back at once.
                await asyncio.sleep(RETRY_SECONDS * random.uniform(0.5, 1.5))

    async def _place(self, waiting: list[Homeless]) -> list[Homeless]:
        """Offers the streams to the links that there are, and then to new ones. Gives those that none took."""
        for old in list(self._links):
            waiting = await self._offer(old, waiting)
        clock = asyncio.get_running_loop().time
        if self._links and clock() < self._full_until:
            return waiting
        for _ in range(TRIES_FOR_ROOM):
            if not waiting or (link := await self._add_link()) is None:
                return waiting
            waiting = await self._offer(link, waiting)
            if waiting:
                self._next_url()
            if not link.streams and link in self._links[1:]:
                self._links.remove(link)
                await link.close()
        if waiting:
            self._full_until = clock() + FULL_SECONDS
        return waiting

    async def _offer(self, link: Link, waiting: list[Homeless]) -> list[Homeless]:
        waiting = [one for one in waiting if not one.stream._is_gone]
        left: list[Homeless] = []
        for first in range(0, len(waiting), link.hello.max_message_frames):
            part = waiting[first : first + link.hello.max_message_frames]
            notes = await link.request(Kind.OPEN, [one.stream._open_entry() for one in part])
            if notes is None or link.is_lost:
                return left + waiting[first:]
            refusals = {row: Refusal.of(code, data) for row, code, data in notes}
            unwanted = []
            for row, one in enumerate(part):
                refusal = refusals.get(row)
                if refusal is not None and refusal.code == Code.FULL:
                    self._trouble = refusal
                    left.append(one)
                elif refusal is not None:
                    one.fail(refusal)
                elif one.stream._is_gone or (one.opened is not None and one.opened.cancelled()):
                    unwanted.append(one.stream)
                else:
                    link.streams.add(one.stream)
                    one.stream._resume_on(link)
                    if one.opened is not None:
                        one.opened.set_result(None)
            await asyncio.gather(*map(link.release, unwanted))
        return left

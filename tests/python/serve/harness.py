"""A replica under a plain ASGI server, and a client that sends whatever it is told."""

import asyncio
import contextlib
import functools
import socket
import struct

import uvicorn
from websockets.asyncio.client import connect

from revenant.serve._replica import Replica, digest_of
from revenant.serve._settings import Settings
from revenant.serve._shipping import packed

OPEN, FRAMES, FINISH, CLOSE, GOODBYE = range(1, 6)


def asynchronous(test):
    @functools.wraps(test)
    def run(*arguments, **named):
        asyncio.run(asyncio.wait_for(test(*arguments, **named), 300))

    return run


class Observer:
    def __init__(self):
        self.open_streams, self.batches, self.refusals = 0, [], []

    def streams(self, count):
        self.open_streams = count

    def step(self, batch, seconds):
        self.batches.append(batch)

    def refusal(self, code):
        self.refusals.append(code.name)


class Server:
    def __init__(self, program, token, settings):
        self.seen = Observer()
        self.serve(program, token, **settings)
        self.is_deaf = False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"ws://127.0.0.1:{self.listener.getsockname()[1]}"
        self.uvicorn = uvicorn.Server(uvicorn.Config(self._answer, interface="asgi3", log_level="critical"))

    def serve(self, program, token=None, **settings):
        """New connections get a new replica."""
        self.replica = Replica(packed(program), Settings(**settings), digest_of(token), self.seen, "test")

    def crash(self):
        for connection in list(self.uvicorn.server_state.connections):
            connection.transport.abort()

    async def _answer(self, scope, receive, send):
        async def send_unless_deaf(event):
            if not self.is_deaf:
                await send(event)

        await self.replica(scope, receive, send_unless_deaf)


@contextlib.asynccontextmanager
async def served(program, token=None, **settings):
    server = Server(program, token, settings)
    task = asyncio.create_task(server.uvicorn.serve([server.listener]))
    try:
        yield server
    finally:
        server.crash()
        server.uvicorn.should_exit = True
        await task


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


class Wire:
    """Follows the manual's protocol, with none of the package's code."""

    def __init__(self, connection):
        self.connection, self.receipt = connection, 0

    async def send(self, kind, count, body=b""):
        await self.connection.send(struct.pack("<III", kind, self.receipt, count) + body)

    async def receive(self, result_bytes=0):
        """The kind, the results and the notes."""
        data = await self.connection.recv()
        kind, self.receipt, count = struct.unpack_from("<III", data)
        at = 12 + (count * result_bytes if kind == FRAMES else 0)
        results, notes = data[12:at], []
        while at < len(data):
            entry, code, size = struct.unpack_from("<III", data, at)
            notes.append((entry, code, data[at + 12 : at + 12 + size]))
            at += 12 + size
        return kind, results, notes

    async def open(self, number, checkpoint=b""):
        await self.send(OPEN, 1, struct.pack("<II", number, len(checkpoint)) + checkpoint)
        return (await self.receive())[2]

    async def step(self, number, frame, result_bytes=16):
        await self.send(FRAMES, 1, struct.pack("<I", number) + frame.tobytes())
        return (await self.receive(result_bytes))[1:]

    async def goodbye(self):
        """The code and the reason with which the server ends the connection."""
        while (reply := await self.receive(16))[0] != GOODBYE:
            pass
        await self.connection.wait_closed()
        return reply[2][0][1], reply[2][0][2].decode()


@contextlib.asynccontextmanager
async def wired(url, **options):
    async with connect(url, max_size=None, **options) as connection:
        wire = Wire(connection)
        wire.hello = await connection.recv()
        yield wire

"""A replica against clients that keep the protocol, and ones that do not."""

import json
import random
import struct
import zlib

import numpy as np
import pytest
from harness import CLOSE, FINISH, FRAMES, GOODBYE, OPEN, asynchronous, served, until, wired
from models import WIDTH, echo, signals, unbroken

from revenant.serve import Client

CHECKPOINT, OUTPUTS, FULL, BAD_STREAM, BAD_CHECKPOINT, BAD_VALUE, MALFORMED, OVER_LIMIT, UNAUTHORIZED, IDLE = range(10)
WANTS_CHECKPOINT = 1 << 31
ONES = np.ones(WIDTH, np.float32)


def codes(notes):
    return [code for _, code, _ in notes]


@asynchronous
async def test_hello_describes_one_frame():
    async with served(echo()) as server, wired(server.url) as wire:
        assert wire.hello[:12] == bytes(12)
        hello = json.loads(wire.hello[12:])
        assert hello["version"] == 1 and hello["streaming_info"] is None
        assert hello["inputs"] == [{"name": "x", "dtype": "float32", "shape": [1, WIDTH]}]


@asynchronous
async def test_one_message_holds_frames_of_many_streams_and_several_of_one():
    frames = signals(5, 1, WIDTH)
    numbers = [7, 9, 7, 7, 9]
    async with served(echo()) as server, wired(server.url) as wire:
        assert await wire.open(7) == await wire.open(9) == []
        await wire.send(
            FRAMES, 5, b"".join(struct.pack("<I", n) + x.tobytes() for n, x in zip(numbers, frames, strict=True))
        )
        _, results, notes = await wire.receive(16)
    results = np.frombuffer(results, np.float32).reshape(frames.shape)
    assert notes == [] and server.seen.batches == [2, 1, 2]
    for rows in [0, 2, 3], [1, 4]:
        np.testing.assert_allclose(results[rows], unbroken(echo(), frames[rows]), rtol=1e-6)


@asynchronous
async def test_a_connection_reaches_only_its_own_streams():
    async with served(echo()) as server, wired(server.url) as owner, wired(server.url) as other:
        await owner.open(0)
        await owner.step(0, ONES)
        assert codes((await other.step(0 + WANTS_CHECKPOINT, ONES))[1]) == [BAD_STREAM]
        for kind in FINISH, CLOSE:
            await other.send(kind, 1, bytes(4))
            assert codes((await other.receive())[2]) == [BAD_STREAM]
        assert await other.open(0) == [] and codes(await other.open(0)) == [BAD_STREAM]
        assert (await other.step(0, ONES))[0] == ONES.tobytes()
        assert np.frombuffer((await owner.step(0, ONES))[0], np.float32)[0] == 4


@asynchronous
async def test_a_checkpoint_resumes_only_whole_and_on_its_own_model():
    async with served(echo()) as server, served(echo(decay=0.5)) as another:
        async with wired(server.url) as wire:
            await wire.open(0)
            ((_, code, checkpoint),) = (await wire.step(0 + WANTS_CHECKPOINT, ONES))[1]
            assert code == CHECKPOINT and await wire.open(1, checkpoint) == []
            assert await wire.step(1, ONES) == await wire.step(0, ONES)
            rng = random.Random(0)
            for at in range(len(checkpoint)):
                damaged = checkpoint[:at] + bytes([checkpoint[at] ^ 1 << rng.randrange(8)]) + checkpoint[at + 1 :]
                assert codes(await wire.open(2, damaged)) == [BAD_CHECKPOINT]
            # A checksum stops accidents alone, so what follows it is checked too.
            model = checkpoint[4:36]
            for state in b"", checkpoint[36:-1], checkpoint[36:] + b"x", struct.pack("<3I", 2, 2**32 - 1, 0), bytes(8):
                forged = struct.pack("<I", zlib.crc32(model + state)) + model + state
                assert codes(await wire.open(2, forged)) == [BAD_CHECKPOINT]
            assert server.seen.open_streams == 2
        async with wired(another.url) as wire:
            ((_, code, why),) = await wire.open(0, checkpoint)
            assert code == BAD_CHECKPOINT and b"another model" in why


def header(kind, count):
    return struct.pack("<III", kind, 0, count)


@pytest.mark.parametrize(
    ("message", "code", "words"),
    [
        ("text", MALFORMED, "binary"),
        (b"", MALFORMED, "header"),
        (header(9, 0), MALFORMED, "no kind"),
        (header(GOODBYE, 0), MALFORMED, "only a server"),
        (header(FRAMES, 2) + bytes(20), MALFORMED, "2 frames"),
        (header(FRAMES, 1) + bytes(21), MALFORMED, "left over"),
        (header(OPEN, 1) + struct.pack("<II", 0, 2**32 - 1), MALFORMED, "a checkpoint"),
        (header(CLOSE, 2**32 - 1), OVER_LIMIT, "entries"),
        (bytes(10_001), OVER_LIMIT, "at most 10,000 bytes"),
    ],
    ids=range(9),
)
@asynchronous
async def test_a_bad_message_ends_its_own_connection_alone(message, code, words):
    async with served(echo(), max_message_bytes=10_000) as server, Client(server.url) as client:
        stream = await client.open()
        await stream.step(ONES)
        async with wired(server.url) as wire:
            await wire.open(0)
            await wire.connection.send(message)
            got, why = await wire.goodbye()
        assert got == code and words in why
        assert (await stream.step(ONES))[0][0, 0] == 4 and server.seen.open_streams == 1


@asynchronous
async def test_a_message_of_no_entries_gets_a_reply():
    async with served(echo()) as server, wired(server.url) as wire:
        for kind in OPEN, FRAMES, FINISH, CLOSE:
            await wire.send(kind, 0)
            assert await wire.receive() == (kind, b"", [])


@pytest.mark.parametrize(("frames", "words"), [(1, "64 messages"), (8, "100 frames")])
@asynchronous
async def test_a_client_that_stops_reading_is_cut_off(frames, words):
    async with served(echo(), max_queued_frames=100) as server, wired(server.url) as wire:
        await wire.open(0)
        for _ in range(min(65, 100 // frames + 1)):
            await wire.send(FRAMES, frames, (bytes(4) + ONES.tobytes()) * frames)
        code, why = await wire.goodbye()
        assert code == OVER_LIMIT and words in why
        await until(lambda: server.seen.open_streams == 0)


@asynchronous
async def test_a_silent_connection_gives_up_its_streams():
    async with served(echo(), idle_seconds=1, max_streams=1) as server, wired(server.url) as wire:
        assert await wire.open(0) == [] and codes(await wire.open(1)) == [FULL]
        assert (await wire.goodbye())[0] == IDLE and server.seen.open_streams == 0


@pytest.mark.parametrize(
    ("token", "headers", "is_admitted"),
    [
        ("secret", {"Authorization": "Bearer secret"}, True),
        ("secret", {"Authorization": "Bearer secreT"}, False),
        ("secret", {}, False),
        (None, {}, True),
        (None, {"Origin": "https://page.example"}, False),
    ],
)
@asynchronous
async def test_who_is_admitted(token, headers, is_admitted):
    async with served(echo(), token) as server, wired(server.url, additional_headers=headers) as wire:
        kind, code = struct.unpack_from("<I12xI", wire.hello)
        assert kind == 0 if is_admitted else (kind, code) == (GOODBYE, UNAUTHORIZED)


@pytest.mark.parametrize(("address", "kind"), [("::1", 0), ("192.0.2.1", GOODBYE)])
@asynchronous
async def test_without_a_token_only_loopback_is_served_wherever_the_proxy_listens(address, kind):
    events, sent = [{"type": "websocket.disconnect"}, {"type": "websocket.connect"}], []

    async def receive():
        return events.pop()

    async def send(event):
        sent.append(event)

    async with served(echo()) as server:
        await server.replica({"type": "websocket", "server": (address, 8000), "headers": []}, receive, send)
    assert sent[1]["bytes"][0] == kind

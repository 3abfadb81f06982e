import asyncio
import random

import numpy as np
import pytest
from harness import asynchronous, served, until, wired
from models import BATCH, WIDTH, echo, lookup, signals, smoother, time_major, unbroken
from websockets.asyncio.server import serve

import revenant
from revenant.serve import Client, application


async def play(stream, frames):
    return np.stack([(await stream.step(frame))[0] for frame in frames])


@pytest.mark.parametrize(
    ("make", "frame"),
    [(echo, (1, WIDTH)), (lambda: echo(1), (1, WIDTH)), (lambda: echo(2), (2, WIDTH)), (time_major, (2, 1, WIDTH))],
)
@asynchronous
async def test_streams_give_what_local_sessions_give(make, frame):
    inputs = signals(7, 40, *frame)
    async with served(make(), max_batch=4) as server, Client(server.url) as client:
        assert client.inputs[0].shape == frame
        streams = await asyncio.gather(*(client.open() for _ in inputs))
        outputs = await asyncio.gather(*map(play, streams, inputs))
        await asyncio.gather(*(stream.close() for stream in streams))
        assert server.seen.open_streams == 0 and max(server.seen.batches) == 4
    for got, frames in zip(outputs, inputs, strict=True):
        np.testing.assert_allclose(got, unbroken(make(), frames), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("checkpoint_frames", [1, 7, 1000])
@pytest.mark.parametrize("ahead", [1, 25])
@asynchronous
async def test_no_frame_is_lost_or_repeated_whenever_the_replica_crashes(checkpoint_frames, ahead):
    inputs, rng = signals(5, 100, 1, WIDTH), random.Random(checkpoint_frames)

    async def play_ahead(stream, frames):
        results = []
        for first in range(0, len(frames), ahead):
            sent = [stream.step(frame) for frame in frames[first : first + ahead]]
            if rng.random() < ahead / 60:
                asyncio.get_running_loop().call_later(rng.random() * 0.003, server.crash)
            results += [outputs[0] for outputs in await asyncio.gather(*sent)]
        return np.stack(results)

    async with served(echo(), max_queued_frames=40) as server:
        async with Client(server.url, checkpoint_frames=checkpoint_frames, linger_seconds=0) as client:
            streams = [await client.open() for _ in inputs]
            first_link = streams[0]._link
            outputs = await asyncio.gather(*map(play_ahead, streams, inputs))
            assert first_link.is_lost and len(streams[0]._answered) < checkpoint_frames
    for got, frames in zip(outputs, inputs, strict=True):
        np.testing.assert_allclose(got, unbroken(echo(), frames), rtol=1e-5, atol=1e-5)


@asynchronous
async def test_a_stream_leaves_a_server_that_has_gone_silent():
    frames = signals(20, 1, WIDTH)
    async with served(echo()) as first, served(echo()) as second:
        async with Client([first.url, second.url], checkpoint_frames=4, reply_seconds=0.5) as client:
            stream = await client.open()
            before = await play(stream, frames[:10])
            first.is_deaf = True
            after = await play(stream, frames[10:])
    assert second.seen.batches
    np.testing.assert_allclose(np.concatenate([before, after]), unbroken(echo(), frames), rtol=1e-5)


@asynchronous
async def test_a_server_that_never_speaks_is_named_as_a_timeout():
    async with serve(lambda connection: connection.wait_closed(), "127.0.0.1", 0) as server:
        with pytest.raises(revenant.Error, match=r"cannot connect: (TimeoutError|timed out)"):
            async with Client(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", reply_seconds=1):
                pass


@asynchronous
async def test_a_stream_does_not_resume_on_another_model():
    async with served(echo()) as server, Client(server.url, resume_seconds=0.5) as client:
        stream = await client.open()
        await play(stream, signals(3, 1, WIDTH))
        server.serve(echo(decay=0.5))
        server.crash()
        with pytest.raises(revenant.Error, match="another model"):
            await stream.step(signals(1, WIDTH))


@asynchronous
async def test_a_streaming_program_gives_the_offline_result_across_a_crash():
    signal = signals(1, 1, 48)
    live = smoother().streaming("x", 2)
    async with served(live, sizes={"x": ("batch", 1, 8)}) as server:
        async with Client(server.url, checkpoint_frames=2) as client:
            assert client.streaming_info == live.streaming_info and client.streaming_info.lookahead == 2
            stream, parts = await client.open(), []
            for block in np.split(signal, 6, 2):
                parts.append((await stream.step(block))["y"])
                server.crash()
            parts.append((await stream.finish())["y"])
            await until(lambda: server.seen.open_streams == 0)
    # A step always gives a whole block, so the result comes late by the look-ahead.
    np.testing.assert_array_equal(np.concatenate(parts, 2)[..., 2:], revenant.Session(smoother()).run(signal)[0])


@asynchronous
async def test_a_stream_goes_on_if_it_is_too_short_to_finish():
    signal, offline = signals(1, 1, 6), smoother(padding=0)
    async with served(offline.streaming("x", 2), sizes={"x": ("batch", 1, 3)}) as server, Client(server.url) as client:
        stream = await client.open()
        await stream.step(signal[..., :3])
        with pytest.raises(revenant.Error, match="Give more"):
            await stream.finish()
        last = await stream.step(signal[..., 3:])
        assert (await stream.finish())["y"].size == 0
    np.testing.assert_array_equal(last["y"][..., 1:], revenant.Session(offline).run(signal)[0])


@asynchronous
async def test_an_infinity_spoils_no_other_stream_of_its_batch():
    frames = signals(4, 1, WIDTH)
    async with served(echo()) as server, Client(server.url) as client:
        a, b = await client.open(), await client.open()
        spoilt, good = await asyncio.gather(play(a, np.full_like(frames, np.inf)), play(b, frames))
    assert np.isnan(spoilt).any() and max(server.seen.batches) == 2
    np.testing.assert_allclose(good, unbroken(echo(), frames), rtol=1e-5)


@asynchronous
async def test_a_nan_fails_its_own_frame_and_is_not_replayed_into_the_state():
    frames = signals(6, 1, WIDTH)
    async with served(echo()) as server, Client(server.url) as client:
        a, b = await client.open(), await client.open()
        await a.step(frames[0])
        bad, good = a.step(np.full(WIDTH, np.nan, np.float32)), b.step(frames[0])
        with pytest.raises(revenant.Error, match="'x' holds a NaN"):
            await bad
        np.testing.assert_array_equal((await good)[0], frames[0] ** 2)
        server.crash()
        np.testing.assert_allclose(await play(a, frames[1:]), unbroken(echo(), frames)[1:], rtol=1e-5)


@asynchronous
async def test_a_value_that_fails_a_step_fails_only_its_own_stream():
    async with served(lookup()) as server, Client(server.url) as client:
        streams = [await client.open() for _ in range(5)]
        sent = [stream.step(np.array([index])) for stream, index in zip(streams, [1, 2, 99, 4, 5], strict=True)]
        results = await asyncio.gather(*sent, return_exceptions=True)
        assert isinstance(results[2], revenant.Error) and "99" in str(results.pop(2))
        assert [outputs[0].item() for outputs in results] == [2, 4, 8, 10]
        assert [(await stream.step([1]))[0].item() for stream in streams] == [4, 6, 2, 10, 12]


@asynchronous
async def test_past_capacity_new_streams_are_refused_or_go_elsewhere():
    async with served(echo(), max_streams=2) as first, served(echo(), max_streams=1) as second:
        async with Client([first.url, second.url]) as client:
            streams = [await client.open() for _ in range(3)]
            with pytest.raises(revenant.Error, match="is full") as refusal:
                await client.open()
            assert refusal.value.kind == "limit"
            await streams[0].close()
            for stream in *streams[1:], await client.open():
                assert (await stream.step(np.ones(WIDTH, np.float32)))[0].sum() == WIDTH


@asynchronous
async def test_a_stream_that_pauses_keeps_its_place():
    async with served(echo(), idle_seconds=3) as server, Client(server.url) as client, wired(server.url) as silent:
        stream = await client.open()
        link = stream._link
        await silent.goodbye()
        await stream.step(np.ones(WIDTH, np.float32))
        assert stream._link is link and server.seen.refusals == ["IDLE"]


@asynchronous
async def test_misuse_of_the_client_is_named():
    async with served(echo(), "secret") as server:
        for url, token, words in [(server.url, "wrong", "token is missing or wrong"), ("http://a", None, "ws://")]:
            with pytest.raises(revenant.Error, match=words):
                async with Client(url, token=token):
                    pass
        async with Client(server.url, token="secret\n") as client:
            stream = await client.open()
            for frame in np.ones(3, np.float32), np.ones((2, 2), np.float32), np.ones(WIDTH):
                with pytest.raises(revenant.Error, match=r"expected x: float32\[1, 4\]"):
                    stream.step(frame)
            with pytest.raises(revenant.Error, match="not a streaming program"):
                await stream.finish()
        with pytest.raises(revenant.Error, match="has been closed"):
            stream.step(np.ones(WIDTH, np.float32))


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({}, "expected a 'model'"),
        ({"model": "no such.rvn"}, "no such.rvn"),
        ({"model": echo(BATCH), "max_stream": 1}, "no setting 'max_stream'"),
        ({"model": echo(), "max_streams": 0}, "max_streams"),
        ({"model": echo(), "max_message_bytes": 16}, "one frame may take"),
        ({"model": echo(), "options": {"thread": 2}}, "no option 'thread'"),
        ({"model": smoother().streaming("x", 2)}, r"(?s)only the batch may vary.*--shape.*x: float32"),
    ],
)
def test_an_application_that_cannot_run_is_refused_before_it_deploys(args, words):
    with pytest.raises(revenant.Error, match=words):
        application(args)

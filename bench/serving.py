#!/usr/bin/env python3
"""Holds live streams of a model in real time on revenant-serve, which it starts on this machine.

A frame's latency runs from when it was due to when its outputs arrive, so a client that falls behind counts too.
Half-way through, it asks for more streams than the server may hold. Exits with 1 if a target is missed.
"""

import argparse
import array
import asyncio
import functools
import gc
import subprocess
import sys
import time
from typing import Any

import numpy as np
import psutil

import revenant
from revenant.serve import Client, Stream

WARM_UP_SECONDS = 5
PARTS = 10
# The streams' frames fall due at this many different moments of a period.
PHASES = 16
TARGET_MS = 100
MOST_GROWTH = 0.05


def random_frames(client: Client, count: int) -> list[list[np.ndarray]]:
    rng = np.random.default_rng(0)
    return [[rng.normal(0, 0.1, port.shape or ()).astype(port.dtype) for port in client.inputs] for _ in range(count)]


class Load:
    def __init__(self, streams: list[Stream], frames: list[list[np.ndarray]], period: float) -> None:
        self._streams, self._frames, self._period = streams, frames, period
        self._latencies = array.array("d")  # The garbage collector would walk a list.
        self.failures = 0

    async def play(self) -> None:
        start = time.perf_counter()
        for tick in range(sys.maxsize):
            due = start + tick * self._period / PHASES
            await asyncio.sleep(due - time.perf_counter())
            arrived = functools.partial(self._arrived, due)
            for number, stream in enumerate(self._streams[tick % PHASES :: PHASES], tick):
                stream.step(*self._frames[number % len(self._frames)]).add_done_callback(arrived)

    def _arrived(self, due: float, result: "asyncio.Future[Any]") -> None:
        self._latencies.append(time.perf_counter() - due)
        self.failures += result.exception() is not None

    def take_milliseconds(self) -> np.ndarray:
        taken, self._latencies = self._latencies, array.array("d")
        return np.array(taken) * 1000


def usage(processes: list[psutil.Process]) -> tuple[float, float]:
    """Resident megabytes, and seconds of processor time."""
    alive = [process for process in processes if process.is_running()]
    return sum(p.memory_info().rss for p in alive) / 1e6, sum(sum(p.cpu_times()[:2]) for p in alive)


async def count_refusals(url: str, count: int, seconds: float) -> int:
    refused = 0
    async with Client(url) as client:
        for _ in range(count):
            try:
                await client.open()
            except revenant.Error as error:
                refused += error.kind == "limit"
            await asyncio.sleep(seconds / count)
    return refused


async def measure(url: str, options: argparse.Namespace) -> bool:
    part_seconds, extra = options.seconds / PARTS, options.streams // 5
    async with Client(url) as client:
        streams = await asyncio.gather(*(client.open() for _ in range(options.streams)))
        load = Load(streams, random_frames(client, 64), options.frame_ms / 1000)
        # A full collection would otherwise stop the client for as long as it takes to walk every imported module.
        gc.freeze()
        player = asyncio.create_task(load.play())
        await asyncio.sleep(WARM_UP_SECONDS)
        me = psutil.Process()
        server = await asyncio.to_thread(me.children, recursive=True)
        load.take_milliseconds()
        print("part   frames  median ms  99% ms  most ms  server MB  cores  client MB  cores")
        tails, memory, before = [], [], (usage(server), usage([me]))
        for part in range(PARTS):
            if part == PARTS // 2:
                refusals = asyncio.create_task(count_refusals(url, extra, part_seconds))
            await asyncio.sleep(part_seconds)
            times, now = load.take_milliseconds(), (usage(server), usage([me]))
            median, tail, most = np.percentile(times, [50, 99, 100])
            used = "".join(
                f"{new[0]:11.0f}{(new[1] - old[1]) / part_seconds:7.2f}" for old, new in zip(before, now, strict=True)
            )
            print(f"{part + 1:4}{len(times):9}{median:11.1f}{tail:8.1f}{most:9.1f}{used}", flush=True)
            tails.append(tail)
            memory.append(now[0][0] + now[1][0])
            before = now
        refused = await refusals
        player.cancel()
        failures = load.failures
    growth = memory[-1] / memory[0] - 1
    print(
        f"{options.streams} streams: the worst part's 99th percentile is {max(tails):.1f} ms; {failures} frames failed"
    )
    print(f"{refused} of {extra} streams past capacity were refused, in part {PARTS // 2 + 1}")
    print(f"memory changed by {growth:+.1%} after the first part")
    return max(tails) < TARGET_MS and failures == 0 and refused == extra and growth < MOST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments go to revenant-serve.")
    parser.add_argument("model")
    parser.add_argument("--frame-ms", type=float, required=True, help="the time that one frame stands for")
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=600)
    options, others = parser.parse_known_args()
    command = [sys.executable, "-m", "revenant.serve", options.model, f"--max-streams={options.streams}", *others]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ready = next((line for line in server.stdout or () if line.startswith("Serving ")), None)
            return 0 if ready and asyncio.run(measure(ready.split()[-1], options)) else 1
        finally:
            server.terminate()


if __name__ == "__main__":
    sys.exit(main())

"""Steps together the frames that all connections have ready."""

import asyncio
import time
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from revenant._error import Error
from revenant.serve._engine import Engine
from revenant.serve._protocol import Code


class Observer(Protocol):
    """Whoever keeps a replica's metrics."""

    def streams(self, count: int) -> None: ...
    def step(self, batch: int, seconds: float) -> None: ...
    def refusal(self, code: Code) -> None: ...


@dataclass
class Round:
    """At most one frame for each of some streams, and once they have been stepped, what came of each."""

    streams: list[int]
    inputs: list[np.ndarray]
    results: np.ndarray
    errors: dict[int, Error]

    @staticmethod
    def of(streams: list[int], inputs: list[np.ndarray], result: np.dtype) -> "Round":
        return Round(streams, inputs, np.zeros(len(streams), result), {})


class Batcher:
    """A connection has one round waiting at a time, so none can hold the others up for long."""

    def __init__(self, engine: Engine, observer: Observer) -> None:
        self._engine = engine
        self._observer = observer
        self._waiting: list[tuple[Round, asyncio.Future[None]]] = []

    async def step(self, round: Round) -> None:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            # By then every connection that has been woken has had its turn.
            loop.call_later(0, self._step_waiting)
        done = loop.create_future()
        self._waiting.append((round, done))
        await done

    def _step_waiting(self) -> None:
        # A connection that has ended has closed its streams.
        waiting = [(round, done) for round, done in self._waiting if not done.cancelled()]
        self._waiting = []
        try:
            self._step_rounds([round for round, _ in waiting])
        except Exception as error:
            for _, done in waiting:
                done.set_exception(error)
        else:
            for _, done in waiting:
                done.set_result(None)

    def _step_rounds(self, rounds: list[Round]) -> None:
        if not rounds:
            return
        joined = Round.of(
            [stream for round in rounds for stream in round.streams],
            [np.concatenate(parts) for parts in zip(*(round.inputs for round in rounds), strict=True)],
            self._engine.hello.result,
        )
        most = self._engine.pool.max_batch
        for first in range(0, len(joined.streams), most):
            self._step_rows(joined, first, min(first + most, len(joined.streams)))
        first = 0
        for round in rounds:
            end = first + len(round.streams)
            round.results = joined.results[first:end]
            round.errors = {row - first: error for row, error in joined.errors.items() if first <= row < end}
            first = end

    def _step_rows(self, round: Round, first: int, end: int) -> None:
        start = time.perf_counter()
        try:
            outputs = self._engine.step(round.streams[first:end], [frames[first:end] for frames in round.inputs])
        except Error as error:
            if error.kind == "device":
                raise
            # One bad value fails its whole batch, and changes no state. Halving finds whose it is.
            if end - first == 1:
                round.errors[first] = error
            else:
                self._step_rows(round, first, (first + end) // 2)
                self._step_rows(round, (first + end) // 2, end)
            return
        self._observer.step(end - first, time.perf_counter() - start)
        for position, output in enumerate(outputs):
            round.results[str(position)][first:end] = output

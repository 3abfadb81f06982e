"""What a replica does for each kind of message, on the streams of one connection."""

from collections.abc import Iterator, Sequence

import numpy as np

from revenant._error import Error
from revenant.serve._batcher import Batcher, Observer, Round
from revenant.serve._engine import MAX_REASON_BYTES, Engine
from revenant.serve._protocol import WANTS_CHECKPOINT, Code, Note, Refusal, clean_copy, encode_arrays


def _rounds(numbers: Sequence[int], most: int) -> Iterator[slice]:
    """Cuts a list into runs of at most `most` in which no number comes twice."""
    first, seen = 0, set[int]()
    for row, number in enumerate(numbers):
        if number in seen or row - first == most:
            yield slice(first, row)
            first, seen = row, set()
        seen.add(number)
    yield slice(first, len(numbers))


class Streams:
    """A client numbers its own streams, so no message can name another connection's."""

    def __init__(self, engine: Engine, batcher: Batcher, observer: Observer, max_streams: int) -> None:
        self._engine = engine
        self._batcher = batcher
        self._observer = observer
        self._max_streams = max_streams
        self._in_pool: dict[int, int] = {}

    def _refuse(self, row: int, code: Code, why: str) -> Note:
        self._observer.refusal(code)
        return row, code, why.encode(errors="backslashreplace")[:MAX_REASON_BYTES]

    def _not_open(self, row: int, number: int) -> Note:
        return self._refuse(row, Code.BAD_STREAM, f"stream {number} is not open on this connection")

    def open(self, entries: Sequence[tuple[int, bytes]]) -> list[Note]:
        notes = []
        for row, (number, checkpoint) in enumerate(entries):
            try:
                self._open(number, checkpoint)
            except Refusal as refusal:
                notes.append(self._refuse(row, refusal.code, str(refusal)))
        self._observer.streams(len(self._engine.pool))
        return notes

    def _open(self, number: int, checkpoint: bytes) -> None:
        pool = self._engine.pool
        if number in self._in_pool or number >= WANTS_CHECKPOINT:
            raise Refusal(Code.BAD_STREAM, f"stream {number} is open already, or is not below {WANTS_CHECKPOINT}")
        if len(pool) >= self._max_streams:
            raise Refusal(Code.FULL, f"the replica is full: it holds its limit of {self._max_streams} streams")
        stream = pool.open()
        try:
            if checkpoint:
                self._engine.restore(stream, checkpoint)
        except Refusal:
            pool.close(stream)
            raise
        self._in_pool[number] = stream

    def close(self, numbers: Sequence[int]) -> list[Note]:
        notes = []
        for row, number in enumerate(numbers):
            if number in self._in_pool:
                self._engine.pool.close(self._in_pool.pop(number))
            else:
                notes.append(self._not_open(row, number))
        self._observer.streams(len(self._engine.pool))
        return notes

    def close_all(self) -> None:
        self.close(list(self._in_pool))

    def finish(self, numbers: Sequence[int]) -> list[Note]:
        notes: list[Note] = []
        for row, number in enumerate(numbers):
            if number not in self._in_pool:
                notes.append(self._not_open(row, number))
                continue
            try:
                notes.append((row, Code.OUTPUTS, encode_arrays(self._engine.pool.finish(self._in_pool[number]))))
            except Error as error:
                notes.append(self._refuse(row, Code.BAD_VALUE, str(error)))
        return notes

    async def step(self, frames: np.ndarray) -> tuple[np.ndarray, list[Note]]:
        """The frames' results, in which those of a refused one are zeros, and the notes on them."""
        hello = self._engine.hello
        inputs = [clean_copy(frames[str(position)]) for position in range(len(hello.inputs))]
        numbers = (frames["stream"] % WANTS_CHECKPOINT).tolist()
        refused = self._check(numbers, inputs)
        notes = list(refused.values())
        results = np.zeros(len(frames), hello.result)
        for part in _rounds(numbers, self._engine.pool.max_batch):
            rows = [row for row in range(part.start, part.stop) if row not in refused]
            round = Round.of([self._in_pool[numbers[row]] for row in rows], [x[rows] for x in inputs], hello.result)
            await self._batcher.step(round)
            results[rows] = round.results
            notes += [self._refuse(rows[index], Code.BAD_VALUE, str(error)) for index, error in round.errors.items()]
            for row in (part.start + np.flatnonzero(frames["stream"][part] >= WANTS_CHECKPOINT)).tolist():
                if numbers[row] in self._in_pool:
                    notes.append((row, Code.CHECKPOINT, self._engine.checkpoint(self._in_pool[numbers[row]])))
        return results, notes

    def _check(self, numbers: Sequence[int], inputs: Sequence[np.ndarray]) -> dict[int, Note]:
        refused = {row: self._not_open(row, n) for row, n in enumerate(numbers) if n not in self._in_pool}
        for port, frames in zip(self._engine.hello.inputs, inputs, strict=True):
            if frames.dtype.kind != "f":
                continue
            # It would stay in the stream's state for good.
            for row in np.flatnonzero(np.isnan(frames).any(axis=tuple(range(1, frames.ndim)))).tolist():
                if row not in refused:
                    refused[row] = self._refuse(row, Code.BAD_VALUE, f"input {port.name!r} holds a NaN")
        return refused

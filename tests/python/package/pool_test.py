import numpy as np
import pytest
from programs import BATCH, call, recorded, stateful

import revenant


def rows(*values):
    return np.array(values, np.float32)[:, None].repeat(3, 1)


@pytest.mark.parametrize("batch", [BATCH, 1])
def test_each_stream_has_its_own_state(batch):
    pool = revenant.StreamPool(stateful(batch), max_batch=4)
    assert bool(pool.why_in_turn) == (batch == 1)
    a, b, c = (pool.open() for _ in range(3))
    first = pool.step([a, b, c], rows(1, 2, 3))
    assert pool.step([c, a], x=rows(1, np.inf))["y"].tolist() == [24, np.inf]
    assert first[0].tolist() == [6, 12, 18]
    assert [pool.is_finite(stream) for stream in (a, b)] == [False, True]
    pool.reset(a)
    pool.set_state(b, pool.state(c))
    pool.close(c)
    assert pool.step([a, b], rows(0, 0))[0].tolist() == [0, 24]
    assert len(pool) == 2 and pool.max_batch == 4 and pool.bytes_per_stream >= 12


def test_misuse_changes_no_state():
    pool = revenant.StreamPool(stateful(), {"x": ("streams", 3)}, max_batch=2)
    a, b, closed = (pool.open() for _ in range(3))
    pool.close(closed)
    for attempt, words in [
        (lambda: pool.step([a, b], rows(1, 2).T), r"expected float32\[2, 3\]"),
        (lambda: pool.step([a], rows(1, 2)), "for 1 streams"),
        (lambda: pool.step([a, a], rows(1, 2)), "stream"),
        (lambda: pool.step([a, closed], rows(1, 2)), "stream"),
        (lambda: pool.step([a, b, a], rows(1, 2, 3)), "1 to 2"),
        (lambda: pool.step(a, rows(1)), "list of streams"),
        (lambda: pool.close(closed), "not open"),
        (lambda: pool.reset(-1), "at least 0"),
        (lambda: pool.set_state(a, {"total": rows(1, 2)}), "total"),
    ]:
        with pytest.raises(revenant.Error, match=words):
            attempt()
    assert pool.step([a, b], rows(0, 0))[0].tolist() == [0, 0]


def test_bad_sizes():
    for sizes, words in [({"y": (1, 3)}, "no input 'y'"), ({"x": ("batch", "width")}, "only the batch may vary")]:
        with pytest.raises(revenant.Error, match=words):
            revenant.StreamPool(stateful(), sizes)


def test_refuses_a_model_that_mixes_streams():
    def body(recording):
        recording.output("y", call("cumsum", recording.input("x", "float32", (BATCH, 3)), 0))

    with pytest.raises(revenant.Error, match="mixes the rows"):
        revenant.StreamPool(recorded(body))

import array
import gc
import threading

import numpy as np
import pytest
from programs import accumulator, doubler, slow, stateful

import revenant

X = np.ones((2, 3), np.float32)


def test_inputs_and_outputs_by_position_or_name():
    session = revenant.Session(accumulator())
    for outputs in session.run(X, 2 * X), session.run(X, total=2 * X), session.run(total=2 * X, x=X):
        y, total = outputs
        assert isinstance(outputs, list) and outputs["y"] is y and outputs[-1] is total
        assert y.tolist() == [12, 12]
    with pytest.raises(revenant.Error, match="no output 'z'; there are 'y', 'next_total'"):
        outputs["z"]


def test_state_is_carried_copied_and_reset():
    session = revenant.Session(stateful())
    assert [session.run(X)[0][0] for _ in range(3)] == [6, 12, 18]
    saved = session.state()
    session.state()["total"][:] = 0
    assert session.run(X)[0][0] == 24
    session.set_state(saved)
    saved["total"][:] = 0
    assert session.run(X)[0][0] == 24
    session.reset()
    assert session.run(X)[0][0] == 6


class OnlyDlpack:
    def __init__(self, held):
        self.__dlpack__, self.__dlpack_device__ = held.__dlpack__, held.__dlpack_device__


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), np.float32, offset=1)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.repeat(x, 2)[::2],
        lambda x: x.astype(">f4"),
        lambda x: np.frombuffer(x.tobytes(), np.float32),
        lambda x: array.array("f", x),
        lambda x: x.tolist(),
        memoryview,
        unaligned,
        OnlyDlpack,
    ],
)
def test_takes_any_kind_of_array(convert):
    assert revenant.Session(doubler("float32")).run(convert(np.arange(4, dtype=np.float32)))[0].tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint8", "int16", "int32", "int64"])
def test_keeps_each_dtype(dtype):
    (y,) = revenant.Session(doubler(dtype, ())).run(np.dtype(dtype).type(3))
    assert (y.dtype, y.shape, y) == (dtype, (), 6)


def test_bfloat16_passes_as_float32():
    (y,) = revenant.Session(doubler("bfloat16")).run(np.array([1.001], np.float32))
    assert (y.dtype, y.tolist()) == (np.float32, [2])


def test_outputs_outlive_the_session_and_later_calls():
    session = revenant.Session(stateful(), threads=2)
    first = session.run(X)[0]
    session.run(X)
    del session
    gc.collect()
    assert first.tolist() == [6, 6]


@pytest.mark.parametrize(
    ("inputs", "named", "words"),
    [
        ((), {}, "expected the inputs 'x'"),
        ((X, X), {}, "2 by position"),
        ((X,), {"x": X}, "1 by position, 'x'"),
        ((X.astype(np.float64),), {}, "float64"),
        ((X.astype(np.uint32),), {}, "'x'"),
        ((X.T,), {}, "'x'"),
        ((X[:1],), {}, "batch"),
        ((None,), {}, "array of numbers"),
        (("text",), {}, "array of numbers"),
        (([[1], [2, 3]],), {}, "array of numbers"),
    ],
)
def test_a_bad_call_leaves_the_state(inputs, named, words):
    session = revenant.Session(stateful())
    session.run(X)
    with pytest.raises(revenant.Error, match=words):
        session.run(*inputs, **named)
    assert session.run(X)[0].tolist() == [12, 12]


def test_python_numbers_must_fit():
    session = revenant.Session(doubler("int8"))
    for numbers in [1.5], [300]:
        with pytest.raises(revenant.Error, match="cannot hold"):
            session.run(numbers)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"precision": "int4"}, "'int8'"),
        ({"threads": 0}, "from 1 to"),
        ({"threads": 1.5}, "integer"),
        ({"device": "tpu"}, "tpu"),
        ({"tf32": "yes"}, "True or False"),
        ({"cuda_paths": ["fusion", "graph"]}, "'graphs'.*but got 'graph'"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(revenant.Error, match=words):
        revenant.Model(accumulator(), **options)


def test_options_belong_to_the_model():
    with pytest.raises(revenant.Error, match="give its options to Model"):
        revenant.Session(revenant.Model(accumulator()), threads=2)
    with pytest.raises(revenant.Error, match="a Program from"):
        revenant.Session("model.rvn")


def test_profiles():
    session = revenant.Session(slow(64))
    session.set_profiling(True)
    session.run(np.ones((64, 64), np.float32))
    plan = session.plan_info()
    assert plan.is_real_time and sum(call.flops for call in plan.calls) == 2 * 2 * 64**3
    assert all(call.seconds > 0 for call in plan.calls) and "matmul" in str(plan)


def test_sessions_on_many_threads_share_a_model():
    model, results = revenant.Model(stateful(), threads=2), []

    def work():
        session = revenant.Session(model)
        results.append([session.run(X)[0][0] for _ in range(200)][-1])

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [1200] * 4


def test_a_second_thread_gets_in_while_a_call_runs_and_is_refused():
    session, x = revenant.Session(slow()), np.zeros((600, 600), np.float32)
    refusals = []

    def repeat(call, goes_on):
        while not refusals and goes_on():
            try:
                call()
            except revenant.Error as error:
                refusals.append(str(error))

    turns = iter(range(1, 500))
    worker = threading.Thread(target=repeat, args=(lambda: session.run(x), lambda: next(turns, 0)))
    worker.start()
    repeat(session.reset, worker.is_alive)
    worker.join()
    assert "in use by another thread" in refusals[0]

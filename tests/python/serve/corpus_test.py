"""What a worker does with one row. cluster_test.py has the function itself."""

import numpy as np
import pytest
from models import WIDTH, echo, lookup, signals, smoother, unbroken

import revenant
from revenant.serve._corpus import RowRunner
from revenant.serve._shipping import packed


def test_each_row_of_a_stepped_model_starts_afresh():
    run = RowRunner(packed(echo()), ["x"], {})
    for steps in 5, 1, 9:
        frames = signals(steps, 1, WIDTH)
        result = run({"x": frames, "name": "kept"})
        assert list(result) == ["name", "y", "error"] and result["error"] == ""
        np.testing.assert_array_equal(result["y"], unbroken(echo(), frames))


def test_an_offline_model_takes_each_signal_whole():
    run = RowRunner(packed(smoother()), [], {})
    for length in 30, 3:
        x = signals(1, 1, length)
        np.testing.assert_array_equal(run({"x": x})["y"], revenant.Session(smoother()).run(x)[0])


@pytest.mark.parametrize("stored", [np.asarray, np.ndarray.tolist])
def test_floats_of_any_width_are_taken_and_pcm_is_not(stored):
    run = RowRunner(packed(smoother()), [], {})
    x = signals(1, 1, 9)
    np.testing.assert_array_equal(run({"x": stored(x.astype(np.float64))})["y"], run({"x": x})["y"], strict=True)
    assert "Scale PCM" in run({"x": stored(x.astype(np.int16))})["error"]


def test_an_infinity_is_reported_only_where_it_spoils_the_outputs():
    run = RowRunner(packed(smoother()), [], {})
    assert run({"x": [[[np.inf, 0.0]]]})["y"].tolist() == [[[np.inf, np.inf]]]
    assert "'x' holds an infinity" in run({"x": [[[np.inf, -np.inf]]]})["error"]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "no value"),
        ("a path", "index"),
        ([[1], [2, 3]], "index"),
        (np.zeros((0, 1), np.int64), "at least 1"),
        (np.array([[1], [99]]), "99"),
        (np.zeros((2, 1, 1), np.int64), "index"),
    ],
)
def test_a_bad_row_is_reported_and_the_next_is_unharmed(value, words):
    run = RowRunner(packed(lookup()), ["index"], {})
    result = run({"index": value})
    assert words in result["error"] and result["y"].shape == (0, 0)
    assert run({"index": np.array([[1], [2]])})["y"].tolist() == [[2], [6]]

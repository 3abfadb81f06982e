"""Programs to serve, and what a local session gives for them."""

import numpy as np
from programs import BATCH, call, recorded

import revenant
from revenant import _native

WIDTH = 4


def echo(batch=BATCH, decay=0.9):
    """A state that never forgets, so that one frame lost or repeated shows in every later output."""

    def body(recording):
        x, h = (recording.input(name, "float32", (batch, WIDTH)) for name in ("x", "h"))
        factor = _native.copy_of(np.array([1, decay, -1, -decay], np.float32))
        following = call("add", call("mul", h, factor), x)
        recording.output("y", call("mul", following, following))
        recording.output("next_h", following)

    return recorded(body).with_state("next_h", "h")


def time_major():
    """Its batch is the second axis."""

    def body(recording):
        x, h = (recording.input(name, "float32", (2, BATCH, WIDTH)) for name in ("x", "h"))
        recording.output("y", call("sum", call("add", x, h), (2,), False))
        recording.output("next_h", call("add", x, h))

    return recorded(body).with_state("next_h", "h")


def lookup():
    """An index past 9 fails the step."""

    def body(recording):
        index, total = recording.input("index", "int64", (BATCH,)), recording.input("total", "float32", (BATCH,))
        following = call(
            "add",
            total,
            _native.apply("gather", {"axis": 0}, (_native.copy_of(np.arange(10, dtype=np.float32)), index))[0],
        )
        recording.output("y", call("add", following, following))
        recording.output("next_total", following)

    return recorded(body).with_state("next_total", "total")


def smoother(name="x", padding=2):
    """A model of whole signals [batch, 1, time] that looks two frames ahead."""

    def body(recording):
        x = recording.input(name, "float32", (BATCH, 1, _native.symbol("time", 5 - 2 * padding, 1 << 20, None)))
        kernel = _native.copy_of(np.array([[[1, 2, 4, 8, 16]]], np.float32))
        attributes = {"strides": (1,), "dilations": (1,), "pads": (padding, padding), "groups": 1}
        recording.output("y", _native.apply("conv", attributes, (x, kernel))[0])

    return recorded(body)


def signals(*shape):
    """Whole numbers, which sum exactly in any order."""
    return np.random.default_rng(0).integers(-4, 5, shape).astype(np.float32)


def unbroken(program, frames):
    session = revenant.Session(program)
    return np.stack([session.run(frame)[0] for frame in frames])

"""Small programs, made without PyTorch."""

import numpy as np

import revenant
from revenant import _native

BATCH = _native.symbol("batch", 1, 2**63 - 1, None)
GAIN = np.array([1, 2, 3], np.float32)


def call(name, *arguments):
    return _native.call(name, arguments)


def recorded(body):
    return revenant.Program(_native.record(body))


def accumulator(batch=BATCH, gain=None):
    """(x, total) -> (y, next_total), where next_total = total + x * gain and y is its sum."""
    gain = gain or _native.copy_of(GAIN)

    def body(recording):
        x, total = (recording.input(name, "float32", (batch, 3)) for name in ("x", "total"))
        recording.name_weight(gain, ["gain"], True)
        recording.set_origin("<mixer & co>")
        following = call("add", total, call("mul", x, gain))
        recording.output("y", call("sum", following, (1,), False))
        recording.output("next_total", following)

    return recorded(body)


def stateful(batch=BATCH):
    return accumulator(batch).with_state("next_total", "total")


def doubler(dtype, shape=(BATCH,)):
    def body(recording):
        x = recording.input("x", dtype, shape)
        recording.output("y", call("add", x, x))

    return recorded(body)


def slow(size=600):
    """Takes some milliseconds."""

    def body(recording):
        x = recording.input("x", "float32", (size, size))
        recording.output("y", call("matmul", call("matmul", x, x), x))

    return recorded(body)

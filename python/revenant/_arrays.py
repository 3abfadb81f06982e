"""Arrays whose memory the engine cannot use as it is."""

from typing import Any

import numpy as np

from revenant._error import Error


def numpy_dtype(dtype: str) -> str:
    """numpy has no bfloat16, and the package takes and gives float32 in its place."""
    return "float32" if dtype == "bfloat16" else dtype


def as_array(value: Any, name: str, dtype: str) -> Any:
    """A plain copy of `value`. Python's numbers become `dtype`, and complex ones a last axis of 2."""
    if hasattr(value, "detach"):  # PyTorch lends no tensor that needs a gradient, or is lazily conjugated.
        if value.is_meta or type(value).__name__ == "FakeTensor":
            raise Error(f"{name!r}: expected a tensor with values, but got a fake or meta one", "fake")
        value = value.detach().resolve_conj().resolve_neg()
        if not value.is_complex():
            return value.clone()
        value = value.cpu()
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise Error(f"{name!r}: expected an array of numbers, but got a {type(value).__name__}: {error}") from None
    if array.dtype.kind not in "biufc":
        raise Error(f"{name!r}: expected an array of numbers, but got {type(value).__name__} of {array.dtype}")
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], -1)
    if dtype and not hasattr(value, "dtype"):
        converted = array.astype(numpy_dtype(dtype))
        if converted.dtype.kind != "f" and not np.array_equal(converted, array):
            raise Error(f"{name!r}: expected {dtype}, but got numbers that it cannot hold")
        return converted
    return np.array(array, array.dtype.newbyteorder("="), order="C")

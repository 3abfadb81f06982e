"""The tensors that `forward` gets."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from revenant._error import Error
from revenant._export import shadows
from revenant._export.conditions import require
from revenant._export.memory import View
from revenant._export.refusal import refusal
from revenant._export.replay import evaluate, is_constant
from revenant._export.scalars import item, symbolic
from revenant._export.tape import Tape, Value, fn

COMPLEX_OF = {"float32": torch.complex64, "float64": torch.complex128}


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@contextmanager
def plain_torch() -> Iterator[None]:
    """PyTorch really computes in here."""
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def rerouted(name: str) -> Any:
    """A method that the capture computes itself, since PyTorch's would ask for sizes as numbers."""
    return lambda *args, **kwargs: METHODS[name](*args, **kwargs)


METHODS: dict[str, Any] = {}  # interception.py fills it.


class Traced(torch.Tensor):
    """A CPU tensor with symbolic sizes and no values. A complex one has two parts."""

    parts: tuple[View, ...]
    tensors: list[Any]  # Those of its own trace.

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls: type, *parts: View) -> Traced:
        sizes, strides, stride = parts[0].shape, [], 1
        for size in reversed(sizes):
            strides.append(symbolic(stride))
            stride = stride * size
        if len(parts) == 2 and parts[0].dtype not in COMPLEX_OF:
            raise refusal(f"Revenant has no complex numbers of {parts[0].dtype}")
        dtype = COMPLEX_OF[parts[0].dtype] if len(parts) == 2 else getattr(torch, parts[0].dtype)
        with torch._C.DisableTorchFunction():
            tensor = torch.Tensor._make_wrapper_subclass(
                cls, [symbolic(size) for size in sizes], strides=strides[::-1], dtype=dtype, device="cpu"
            )
        tensor.parts, tensor.tensors = parts, Tape.current.tensors
        tensor.tensors.append(weakref.ref(tensor))
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> Any:
        raise Error("a tensor that export() gave to forward() was used afterwards, or on another thread", "fake")

    @staticmethod
    def of(value: Value, is_complex: bool = False) -> Traced:
        """If `is_complex`, the last axis has the two parts."""
        view = View.of(value)
        return Traced(*(view.then("select", value.rank - 1, i) for i in (0, 1))) if is_complex else Traced(view)

    def read(self) -> Value:
        """The value, with a last axis of 2 if it is complex."""
        values = [part.read() for part in self.parts]
        return values[0] if len(values) == 1 else paired(*values)

    def item(self) -> Any:
        value = self.read()
        require(value.numel, "==", 1, "only a tensor of one real element can be a Python number")
        return item(value)

    def numpy(self, *, force: bool = False) -> np.ndarray:
        if not is_constant(value := self.read()):
            raise refusal("this hands a tensor's values to numpy, which a trace cannot follow. Use torch's functions.")
        array = evaluate(value)
        array = array[..., 0] + 1j * array[..., 1] if len(self.parts) == 2 else array
        array.setflags(write=False)  # A write would not reach the tensor.
        return array

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.item() if self.parts[0].dtype == "bool" else self.item() != 0)

    def __index__(self) -> int:
        shadows.provide(["range"])
        return int(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __repr__(self) -> str:
        return f"traced {self.parts[0].dtype}{list(self.parts[0].shape)}"

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.clone()

    __getitem__ = rerouted("__getitem__")
    __setitem__ = rerouted("__setitem__")
    __iter__ = rerouted("__iter__")
    contiguous = rerouted("contiguous")
    tolist = rerouted("tolist")


def paired(real: Value, imaginary: Value) -> Value:
    """The parts along a new last axis."""
    first, second = real.made_by("select"), imaginary.made_by("select")
    if first and second and first[0] is second[0] and first[0].shape[-1] == 2:
        if (first[1:], second[1:]) == ((real.rank, 0), (real.rank, 1)):
            return first[0]
    return fn.stack([real, imaginary], -1)

"""PyTorch's Python functions, before they reach its C++: real tensors get stand-ins, and a few calls are taken over."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from revenant import _native
from revenant._export import shadows
from revenant._export.dispatch import lower_directly
from revenant._export.indexing import get_item, set_item
from revenant._export.joining import join
from revenant._export.lowerings import LOWERINGS
from revenant._export.refusal import TORCH, asking_frame, refusal
from revenant._export.replay import is_constant
from revenant._export.scalars import SYMBOLIC, held_by
from revenant._export.sequences import PLACEHOLDER, Collected, Filling, Lazy, Steps, counted
from revenant._export.tape import Tape, Value, flattened, fn
from revenant._export.traced import METHODS, Traced, dtype_name, plain_torch
from revenant._export.weights import fresh_constant

CPU = torch.device("cpu")
_TAKEN_OVER: dict[str, Callable[..., Any]] = {}


def takes_over(*names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        _TAKEN_OVER.update(dict.fromkeys(names, function))
        return function

    return register


def _is_dynamic(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and size.node.is_symbolic()


def _numbers(data: Any) -> Any:
    """Nested lists of what the numbers and one-element tensors in `data` hold."""
    if isinstance(data, Collected):
        data = data.items()
    if isinstance(data, list | tuple | range):
        return [_numbers(item) for item in data]
    return data.read() if isinstance(data, Traced) else held_by(data)


def _stacked(numbers: Any, dtype: str) -> Value:
    if isinstance(numbers, list):
        rows = [row if isinstance(row, Value) and row.rank == 0 else _stacked(row, dtype) for row in numbers]
        return join(rows, 0, is_stack=True).to(dtype)
    return numbers.reshape(()).to(dtype) if isinstance(numbers, Value) else fn.scalar(numbers, dtype)


@takes_over("tensor")
def _tensor(data: Any, dtype: Any = None, device: Any = None, **ignored: Any) -> Any:
    if isinstance(data, Steps) and data.tensor:
        data = data.tensor()
    if isinstance(data, Traced):
        return data.to(dtype or data.dtype, copy=True)
    numbers = _numbers(data)
    leaves = list(flattened(numbers))
    if not any(isinstance(leaf, Value | _native.Size) for leaf in leaves):
        with plain_torch():
            return fresh_constant(
                torch.tensor(np.array(data) if isinstance(data, np.ndarray) else numbers, dtype=dtype, device=CPU)
            )
    if dtype is None:
        kinds = {leaf.dtype if isinstance(leaf, Value) else type(leaf).__name__ for leaf in leaves}
        is_floating = any("float" in kind for kind in kinds)
        dtype = torch.get_default_dtype() if is_floating else torch.bool if kinds == {"bool"} else torch.int64
    return Traced.of(_stacked(numbers, dtype_name(dtype)))


@takes_over("as_tensor", "asarray")
def _as_tensor(data: Any, dtype: Any = None, device: Any = None, copy: Any = None, **ignored: Any) -> Any:
    return data.to(dtype or data.dtype, copy=bool(copy)) if isinstance(data, Traced) else _tensor(data, dtype)


@takes_over("new_tensor")
def _new_tensor(x: Traced, data: Any, dtype: Any = None, **ignored: Any) -> Any:
    return _tensor(data, dtype or x.dtype)


@takes_over("cuda", "cpu", "pin_memory", "requires_grad_", "detach_")
def _unchanged(x: Traced, *args: Any, **kwargs: Any) -> Traced:
    return x


@takes_over("unbind")
def _unbind(input: Traced, dim: int = 0) -> Any:
    size = input.shape[dim]
    if _is_dynamic(size):
        return Steps(held_by(size), lambda i: input.select(dim, i))
    return tuple(input.select(dim, i) for i in range(size))


@takes_over("split")
def _split(tensor: Traced, split_size: Any = None, dim: int = 0, split_size_or_sections: Any = None) -> Any:
    length = split_size_or_sections if split_size is None else split_size
    if not isinstance(length, int) or not _is_dynamic(tensor.shape[dim]):
        return tuple(
            (torch.ops.aten.split_with_sizes if isinstance(length, list | tuple) else torch.ops.aten.split)(
                tensor, length, dim
            )
        )
    starts = counted(0, tensor.shape[dim], length)
    before = (slice(None),) * (dim % tensor.dim())
    return Steps(starts.length, lambda i: tensor[*before, (start := starts.item(i)) : start + length])


@takes_over("chunk")
def _chunk(input: Traced, chunks: Any, dim: int = 0) -> Any:
    if not _is_dynamic(chunks):
        return tuple(torch.ops.aten.chunk(input, chunks, dim))
    if held_by(chunks) != held_by(input.shape[dim]):
        raise refusal("a dynamic number of chunks must be the size of the axis. Use split() with a fixed length.")
    return _split(input, 1, dim)


def _reshape_in_place(name: str, x: Traced, *args: Any, **kwargs: Any) -> Traced:
    return _become(x, getattr(x, name)(*args, **kwargs))


_TAKEN_OVER.update(
    {f"{name}_": partial(_reshape_in_place, name) for name in ("unsqueeze", "squeeze", "transpose", "t")}
)


def _become(x: Traced, other: Traced) -> Traced:
    """Makes the object `x` the view that `other` is."""
    other = Traced(*other.parts)
    torch._C._swap_tensor_impl(x, other)
    x.parts = other.parts
    return x


def _set_data(x: Traced, other: Traced) -> None:
    if any(x is stand_in for stand_in in Tape.current.loops.lifted.stand_ins.values()):
        if x.parts[0].shape != other.parts[0].shape and not all(
            a == b for a, b in zip(x.shape, other.shape, strict=True)
        ):
            raise refusal("this gives a tensor of the module another size, but state must keep its sizes")
        x.copy_(other)
    else:
        _become(x, other)


def _to_list(x: Traced) -> Any:
    if is_constant(x.read()):
        return x.numpy().tolist()
    if x.dim() == 0:
        return x.item()
    if _is_dynamic(x.shape[0]):
        return Steps(held_by(x.shape[0]), lambda i: x[i].tolist(), lambda: x)
    return [row.tolist() for row in x]


METHODS.update(
    __getitem__=get_item,
    __setitem__=set_item,
    __iter__=lambda x: iter(_unbind(x)),
    contiguous=lambda x, memory_format=None: lower_directly("contiguous", (x,), {}),
    tolist=_to_list,
)


def _lifted(argument: Any, keeps_lazy: bool) -> Any:
    if argument is PLACEHOLDER:
        raise refusal("this reads a sequence of dynamic length as a plain list. Use torch.stack.")
    if isinstance(argument, torch.Tensor):
        return Tape.current.loops.lifted(argument)
    if isinstance(argument, Lazy):
        return argument if keeps_lazy else _lifted(argument.items(), keeps_lazy)
    if isinstance(argument, Filling):
        return _lifted(list(argument), keeps_lazy)
    if type(argument) in (list, tuple):
        return type(argument)(_lifted(item, keeps_lazy) for item in argument)
    if isinstance(argument, type) and hasattr(argument, "original"):  # As in `dtype=float`.
        return argument.original
    return CPU if isinstance(argument, torch.device) else argument


class Interception(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if func is torch.device or name == "__get__" and func.__self__ is torch._C.TensorBase.requires_grad:
            return func(*args, **(kwargs or {}))
        if name in ("size", "__get__") and (frame := asking_frame()) and not frame.f_code.co_filename.startswith(TORCH):
            shadows.provide(["isinstance"])  # Nothing would tell that it was asked about a size.
        is_op = isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
        keeps_lazy = name in ("tensor", "as_tensor", "new_tensor", "__getitem__", "__setitem__")
        args = _lifted(tuple(args), keeps_lazy)
        kwargs = {key: CPU if key == "device" else _lifted(item, keeps_lazy) for key, item in (kwargs or {}).items()}
        kwargs.pop("pin_memory", None)
        if name == "to" and isinstance(args[1] if args[1:] else None, str | int):
            args = (args[0], CPU, *args[2:])
        if name == "type" and args[1:] and "cuda" in (kind := getattr(args[1], "__module__", args[1])):
            args = (args[0], kind.replace(".cuda", "") if kind is args[1] else args[1].dtype)
        if is_op or not (getattr(func, "__module__", None) or "torch").startswith("torch"):
            return func(*args, **kwargs)
        if name == "__set__" and func.__self__ is torch._C.TensorBase.data:
            return _set_data(*args)
        if name in vars(Traced) and name != "__new__":
            with self:
                return getattr(Traced, name)(*args, **kwargs)
        if name in _TAKEN_OVER:
            return _TAKEN_OVER[name](*args, **kwargs)
        lowering = LOWERINGS.get(name)
        if (
            lowering
            and lowering.is_direct
            and any(isinstance(a, SYMBOLIC) for a in flattened((args, tuple(kwargs.values()))))
        ):
            return lower_directly(name, args, kwargs)
        return func(*args, **kwargs)

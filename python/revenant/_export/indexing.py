"""x[...] and x[...] = y. PyTorch's own indexing would guard on every size that it meets."""

from typing import Any

import numpy as np
import torch

from revenant._export.scalars import SYMBOLIC
from revenant._export.sequences import Steps
from revenant._export.traced import Traced

aten = torch.ops.aten


def _as_list(x: Traced, index: Any) -> list[Any]:
    """One entry for each index, with the ellipsis spelt out, and tensors for sequences."""
    # PyTorch still reads a short list that holds slices or sequences as a tuple.
    if type(index) is list and any(
        isinstance(i, slice | list | tuple | None) or i is ... or torch.is_tensor(i) for i in index
    ):
        index = tuple(index)
    entries = []
    for entry in index if isinstance(index, tuple) else (index,):
        if isinstance(entry, Steps | list | tuple | range | np.ndarray):
            entry = torch.tensor(entry) if isinstance(entry, Steps) or len(entry) else torch.zeros(0, dtype=torch.long)
        if isinstance(entry, torch.Tensor) and entry.dtype == torch.uint8:
            entry = entry.bool()
        if isinstance(entry, torch.Tensor) and entry.dim() == 0 and entry.dtype != torch.bool:
            entry = entry.item()
        entries.append(entry)
    used = sum(_width(entry) for entry in entries)
    if used > x.dim():
        raise IndexError(f"too many indices for a tensor of {x.dim()} axes")
    return [item for entry in entries for item in ([slice(None)] * (x.dim() - used) if entry is ... else [entry])]


def _width(entry: Any) -> int:
    """How many axes it takes."""
    if entry is None or entry is ... or isinstance(entry, bool):
        return 0
    return entry.dim() if isinstance(entry, torch.Tensor) and entry.dtype == torch.bool else 1


def _bound(bound: Any) -> Any:
    if isinstance(bound, torch.Tensor):
        return bound.item()
    return bound if bound is None or isinstance(bound, SYMBOLIC) else int(bound)


def _split(x: Any, index: Any) -> tuple[Any, list[Any]]:
    """The view that numbers and slices choose, and the tensors that index it further."""
    axis = 0
    tensors: list[Any] = []
    for entry in _as_list(x, index):
        if isinstance(entry, slice):
            if not (entry.start is entry.stop is entry.step is None):
                x = aten.slice.Tensor(x, axis, _bound(entry.start), _bound(entry.stop), int(entry.step or 1))
            tensors.append(None)
        elif entry is None:
            x = aten.unsqueeze.default(x, axis)
            tensors.append(None)
        elif _width(entry) == 0:  # One bool adds an axis, of length 1 or 0.
            x = aten.unsqueeze.default(x, axis)
            tensors.append(torch.as_tensor(entry).reshape(1))
        elif isinstance(entry, torch.Tensor):
            tensors.append(entry)
            axis += _width(entry) - 1
        else:
            x = aten.select.int(x, axis, _bound(entry))
            continue
        axis += 1
    while tensors and tensors[-1] is None:
        tensors.pop()
    return x, tensors


def get_item(x: Traced, index: Any) -> Any:
    view, tensors = _split(x, index)
    return aten.index.Tensor(view, tensors) if tensors else aten.alias.default(view)


def set_item(x: Traced, index: Any, value: Any) -> None:
    view, tensors = _split(x, index)
    if not isinstance(value, torch.Tensor):
        value = torch.tensor(value, dtype=x.dtype)
    while not tensors and value.dim() > view.dim():
        value = value.squeeze(0)
    if tensors:
        aten.index_put_.default(view, tensors, value)
    else:
        aten.copy_.default(view, value)

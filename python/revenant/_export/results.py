"""What a module gives, as a flat list with names."""

import dataclasses
from collections import Counter
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils import _pytree as pytree

from revenant._export.signature import key_name


def leaves_of(result: Any, name: str = "") -> list[tuple[str, Any]]:
    """In pytree order, without None. A leaf under a key or a field has its name."""
    leaves = []
    for path, leaf in pytree.tree_flatten_with_path(result)[0]:
        is_named = name or any(not isinstance(key, pytree.SequenceKey) for key in path)
        full = ".".join(filter(None, [name, *map(key_name, path)])) if is_named else ""
        if dataclasses.is_dataclass(leaf):
            for field in dataclasses.fields(leaf):
                leaves += leaves_of(getattr(leaf, field.name), f"{full}.{field.name}".lstrip("."))
        elif leaf is not None:
            leaves.append((full, leaf))
    return leaves


class Labels:
    """Names the outputs of modules in the same way while tracing and while running for real."""

    def __init__(self) -> None:
        self._calls: Counter[str] = Counter()

    def name(self, path: str, result: Any) -> list[tuple[str, torch.Tensor]]:
        self._calls[path] += 1
        label = path if self._calls[path] == 1 else f"{path}#{self._calls[path]}"
        parts = pytree.tree_leaves(result, is_leaf=lambda part: isinstance(part, PackedSequence))
        tensors = [part for part in parts if isinstance(part, torch.Tensor)]
        return [(label if len(tensors) == 1 else f"{label}.{i}", tensor) for i, tensor in enumerate(tensors)]

"""Everything that some Python objects hold, by path, so that a change can be found and undone."""

import logging
import types
from collections import deque
from typing import Any

import numpy as np
import torch

Path = tuple[Any, ...]

_OPAQUE = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool, type, types.ModuleType, logging.Logger)
_FUNCTIONS = (types.FunctionType, types.MethodType)
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_PLAIN = (bool, int, float, complex, str, bytes, np.generic, type(None))


def name_of(path: Path) -> str:
    return ".".join(map(str, path))


def is_same(a: Any, b: Any) -> bool:
    """For two leaves that are not tensors."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.shape == b.shape and a.tobytes() == b.tobytes()
    return a is b or type(a) is type(b) and isinstance(a, _PLAIN) and repr(a) == repr(b)


def is_data(leaf: Any) -> bool:
    return isinstance(leaf, (*_PLAIN, np.ndarray))


def _members(container: Any) -> list[Any]:
    if isinstance(container, list):
        return list.copy(container)  # Past the methods of the capture's own lists.
    return [part for pair in container.items() for part in pair] if isinstance(container, dict) else list(container)


class Contents:
    def __init__(self, root: Any) -> None:
        self.leaves: dict[Path, Any] = {}
        self.sequences: dict[Path, tuple[Any, int]] = {}  # Each list, deque and set, with its length.
        self._saved: dict[int, tuple[Any, Any]] = {}
        pending: deque[tuple[Path, Any]] = deque([((), root)])
        while pending:
            path, item = pending.popleft()
            pending += self._visit(path, item)

    def _is_new(self, container: Any) -> bool:
        if id(container) in self._saved:
            return False
        self._saved[id(container)] = (
            container,
            container.copy() if isinstance(container, np.ndarray) else _members(container),
        )
        return True

    def _visit(self, path: Path, item: Any) -> list[tuple[Path, Any]]:
        if isinstance(item, np.ndarray):
            self._is_new(item)
            self.leaves[path] = self._saved[id(item)][1]
        elif isinstance(item, tuple):
            return [((*path, i), member) for i, member in enumerate(item)]
        elif isinstance(item, list | deque | set):
            self.sequences[path] = item, len(members := _members(item))
            if self._is_new(item) and not isinstance(item, set):
                return [((*path, i), member) for i, member in enumerate(members)]
        elif isinstance(item, dict):
            if self._is_new(item):
                return [((*path, key if is_data(key) else id(key)), member) for key, member in item.items()]
        elif isinstance(item, _OPAQUE + _FUNCTIONS) or not isinstance(getattr(item, "__dict__", None), dict):
            self.leaves[path] = item
        elif self._is_new(item.__dict__):
            tables = _MODULE_TABLES if isinstance(item, torch.nn.Module) else ()
            return [(path if name in tables else (*path, name), member) for name, member in item.__dict__.items()]
        return []

    def restore(self) -> None:
        for container, saved in self._saved.values():
            if isinstance(container, np.ndarray):
                if not is_same(container, saved):
                    container[...] = saved
                continue
            now = _members(container)
            if len(now) == len(saved) and all(a is b for a, b in zip(now, saved, strict=True)):
                continue
            container.clear()
            if isinstance(container, dict):
                for key, member in zip(saved[::2], saved[1::2], strict=True):
                    container[key] = member
            else:
                (container.update if isinstance(container, set) else container.extend)(saved)

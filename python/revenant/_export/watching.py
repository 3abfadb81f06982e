"""Sees each call of a module's parts, and changes none of them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules import module as hooks


@contextmanager
def watching(
    root: torch.nn.Module, on_entry: Callable[[str, torch.nn.Module], None], on_exit: Callable[[str, Any], None]
) -> Iterator[None]:
    paths = {id(module): path for path, module in root.named_modules() if path}
    thread = threading.get_ident()

    def enter(module: torch.nn.Module, args: Any) -> None:
        if id(module) in paths and threading.get_ident() == thread:
            on_entry(paths[id(module)], module)

    def leave(module: torch.nn.Module, args: Any, result: Any) -> None:
        if id(module) in paths and threading.get_ident() == thread:
            on_exit(paths[id(module)], result)

    with hooks.register_module_forward_pre_hook(enter), hooks.register_module_forward_hook(leave):
        yield

"""Stand-ins for Python's builtins, which insist on real numbers.

When a symbolic size reaches one of them, the file that called it gets a global of the same name, and the trace starts
again. A stand-in does what the builtin does for every other argument, and goes when the trace ends.
"""

import builtins
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from revenant._export.refusal import Restart, asking_frame

# By the id of what each stands for. stand_ins.py fills it.
STAND_INS: dict[int, Any] = {}

_undoing = ExitStack()


class _ClassStandIn(type):
    """Can be called, and otherwise passes for the class."""

    original: Any
    function: Callable[..., Any]

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls.function(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.original)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, cls.original)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.original

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.original, name)

    def __hash__(cls) -> int:
        return hash(cls.original)


def class_stand_in(original: type, function: Callable[..., Any]) -> type:
    bases = (original,) if original in (int, float, list, tuple) else ()
    return _ClassStandIn(original.__name__, bases, {"original": original, "function": staticmethod(function)})


def stands_in_for(original: Any) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        STAND_INS[id(original)] = class_stand_in(original, function) if isinstance(original, type) else function
        return function

    return register


def provide(names: Iterable[str] | None = None) -> None:
    """Restarts the trace if the asking code uses any of these builtins; or, with no names, a function of `math`."""
    frame = asking_frame()
    if frame is None:
        return
    scope, used = frame.f_globals, frame.f_code.co_names
    if names is None:
        wanted = {name: scope[name] for name in used if name in scope}
    else:
        wanted = {name: getattr(builtins, name) for name in names if name in used and name not in scope}
    wanted = {name: STAND_INS[id(original)] for name, original in wanted.items() if id(original) in STAND_INS}
    for name, stand_in in wanted.items():
        if name in scope:
            _undoing.callback(scope.__setitem__, name, scope[name])
        else:
            _undoing.callback(scope.pop, name, None)
        scope[name] = stand_in
    if wanted:
        raise Restart


def replace(owner: Any, name: str, stand_in: Any) -> None:
    if name in vars(owner):
        _undoing.callback(setattr, owner, name, vars(owner)[name])
    else:
        _undoing.callback(delattr, owner, name)
    setattr(owner, name, stand_in)


def removed_afterwards() -> ExitStack:
    return _undoing

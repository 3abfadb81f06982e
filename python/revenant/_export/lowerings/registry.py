"""How a lowering is declared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class Unsupported(Exception):
    """Raised by a lowering for options that it lacks. The message continues "the op cannot be exported"."""


@dataclass(frozen=True)
class Lowering:
    """Computes an ATen op with the engine's functions. It has the op's parameters, with values for tensors."""

    function: Callable[..., Any]
    is_view: bool = False  # It takes a View first, and gives one or a list of them.
    is_dense: bool | None = None  # Whether PyTorch's result is row-major. By default, if the operands are.
    is_direct: bool = False  # PyTorch's function of this name takes no symbolic size, so it is bypassed.
    is_per_part: bool = False  # It treats the real and imaginary parts of a complex tensor alike.
    takes_values: bool = False  # An integer that only running tells comes as a value, and not as a size.
    takes_tensors: bool = False  # It takes PyTorch's tensors as they are.


# By an op's name, or its name and overload. One for `add` also serves `add_` and `add.out`.
LOWERINGS: dict[str, Lowering] = {}


def lowers(names: str, **traits: bool) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        LOWERINGS.update(dict.fromkeys(names.split(), Lowering(function, **traits)))
        return function

    return register


def axis_of(dim: int, rank: int) -> int:
    if not -max(rank, 1) <= dim < max(rank, 1):
        raise IndexError(f"axis {dim} is out of range for a tensor of {rank} axes")
    return dim % max(rank, 1)


def per_axis(values: Any, count: int) -> list[Any]:
    """PyTorch lets one number stand for every axis's."""
    values = list(values) if isinstance(values, list | tuple) else [values]
    return values * count if len(values) == 1 else values

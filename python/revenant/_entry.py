"""`export`, which imports PyTorch only when it is called."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from revenant._error import Error
from revenant._program import Program


def export(
    module: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    output_names: Sequence[str] | None = None,
    check: bool = True,
    tolerance: float = 1e-4,
) -> Program:
    """The program that computes what `module(*args, **kwargs)` does. It is for the CPU, wherever the module is.

    Args:
        module: A `torch.nn.Module`. It is left as it was found.
        args: Example arguments. Tensors become inputs, in the order of `forward`'s parameters. The rest are fixed.
        kwargs: More of them, by name.
        dynamic_shapes: The axes that may vary, as `torch.export` takes them. A string may stand for a `Dim`, as in
            `{"x": {0: "batch", 1: "time"}}`. Axes of one name are equal.
        output_names: One name for each tensor in the result.
        check: Whether to run the program beside the module, at several sizes, and raise if they differ.
        tolerance: The difference that the check allows, as a fraction of an output's largest value.

    Raises:
        Error: The module cannot be captured, or the check failed.
    """
    if find_spec("torch") is None:
        raise Error("export needs PyTorch 2.10 or later: pip install torch", "unsupported")
    from revenant._export.driver import export_module

    return export_module(module, args, kwargs or {}, dynamic_shapes, output_names, check, tolerance)

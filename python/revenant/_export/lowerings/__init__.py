"""ATen's ops in the engine's functions, one family to a file."""

from revenant._export.lowerings import (  # noqa: F401
    creation,
    elementwise,
    indexing,
    layers,
    products,
    random,
    recurrent,
    reductions,
    shaping,
    signals,
    solving,
    views,
    windows,
)
from revenant._export.lowerings.registry import LOWERINGS, Lowering, Unsupported

__all__ = ["LOWERINGS", "Lowering", "Unsupported"]

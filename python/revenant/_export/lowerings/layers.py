"""Normalisation and resampling."""

import math
from functools import partial
from typing import Any

from revenant._export.conditions import OnSizes
from revenant._export.lowerings.reductions import norm, reduce, variance
from revenant._export.lowerings.registry import axis_of, lowers
from revenant._export.refusal import refusal
from revenant._export.replay import as_dim
from revenant._export.tape import Value, fn

TRAINING = "The module is in training mode: call .eval() before you export it."


@lowers("layer_norm", is_dense=True)
def layer_norm(
    x: Value, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, cudnn: bool = True
) -> Value:
    return fn.layer_norm(x, shape, weight, bias, eps)


lowers("rms_norm")(lambda x, shape, weight=None, eps=None: fn.rms_norm(x, shape, weight, eps))


@lowers("group_norm")
def group_norm(
    x: Value, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, cudnn: bool = True
) -> Value:
    return fn.group_norm(x, groups, weight, bias, eps)


def _normalized(
    own_statistics: Any,
    x: Value,
    weight: Any,
    bias: Any,
    mean: Any,
    var: Any,
    uses_own: bool,
    momentum: float,
    eps: float,
    cudnn: bool,
) -> Value:
    if uses_own and mean is not None:
        raise refusal(f"this normalisation would update its running statistics. {TRAINING}")
    return own_statistics(x, weight, bias, eps) if uses_own else fn.batch_norm(x, mean, var, weight, bias, eps)


def _by_batch(x: Value, weight: Any, bias: Any, eps: float) -> Value:
    axes = [0, *range(2, x.rank)]
    return fn.batch_norm(x, reduce("mean", x, axes), variance(x, axes, unbiased=False), weight, bias, eps)


lowers("batch_norm")(partial(_normalized, _by_batch))
lowers("instance_norm")(partial(_normalized, fn.instance_norm))


@lowers("norm_except_dim")
def norm_except_dim(v: Value, power: int = 2, dim: int = 0) -> Value:
    if dim == -1:
        return norm(v, power)
    others = [axis for axis in range(v.rank) if axis != axis_of(dim, v.rank)]
    return norm(v, power, others, True) if others else fn.abs(v)


lowers("_weight_norm")(lambda v, g, dim=0: v * (g / norm_except_dim(v, 2, dim)))


def _resized(mode: str, antialias: bool, x: Value, size: Any, *options: Any) -> Value:
    """`options` are align_corners, but not for the nearest, and the scales: in a list, or one by one."""
    align_corners, *scales = (False, *options) if mode.startswith("nearest") else options
    scales = scales[0] if scales and isinstance(scales[0], list) else scales
    if size is not None and not (scales and all(scales)):
        return fn.interpolate(x, size, [], mode, align_corners, antialias)
    # PyTorch copies an axis that is too short to grow.
    scales = [
        1.0 if 1 < s < 2 and not OnSizes(n, ">=", math.ceil(1 / (s - 1))).decide() else float(s)
        for n, s in zip(x.shape[2:], scales, strict=True)
    ]
    if all(isinstance(n, int) or (s * 1024).is_integer() for n, s in zip(x.shape[2:], scales, strict=True)):
        return fn.interpolate(x, [], scales, mode, align_corners, antialias)
    # No expression in integers gives these sizes, so the program works them out.
    sizes = [
        int(n * s) if isinstance(n, int) else as_dim((fn.scalar(n, "float64") * s).to("int64"))
        for n, s in zip(x.shape[2:], scales, strict=True)
    ]
    return fn.interpolate(x, sizes, scales, mode, align_corners, antialias)


for _names, _mode, _antialias in [
    ("upsample_nearest1d upsample_nearest2d upsample_nearest3d", "nearest", False),
    ("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", "nearest-exact", False),
    ("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", "linear", False),
    ("upsample_bicubic2d", "cubic", False),
    ("_upsample_bilinear2d_aa", "linear", True),
    ("_upsample_bicubic2d_aa", "cubic", True),
]:
    lowers(_names)(partial(_resized, _mode, _antialias))

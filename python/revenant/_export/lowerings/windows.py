"""Convolution, pooling, and other ops on sliding windows."""

import math
from functools import partial
from typing import Any

from revenant._export.lowerings.registry import Unsupported, lowers, per_axis
from revenant._export.tape import Dim, Value, apply, emit, fn


def _batched(name: str, count: int, x: Value, *operands: Any, **attributes: Any) -> list[Value]:
    """An op over `count` spatial axes, where x may lack its batch axis."""
    if x.rank > count + 1:
        return apply(name, x, *operands, **attributes)
    return [fn.squeeze(y, 0) for y in apply(name, fn.unsqueeze(x, 0), *operands, **attributes)]


@lowers("conv1d conv2d conv3d")
def conv(
    x: Value, weight: Value, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: Dim = 1
) -> Value:
    count = weight.rank - 2
    dilations = per_axis(dilation, count)
    if padding == "same":
        spans = [step * (size - 1) for step, size in zip(dilations, weight.shape[2:], strict=True)]
        pads = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    else:
        pads = per_axis(0 if padding == "valid" else padding, count) * 2
    if not all(isinstance(size, int) for size in pads):
        x, pads = fn.pad(x, [pads[i + end] for i in reversed(range(count)) for end in (0, count)], "constant", 0.0), []
    if not isinstance(groups, int):
        if (count, x.rank, weight.shape[:2], dilations) != (1, 3, (groups, 1), [1]):
            raise Unsupported("with a dynamic number of groups")
        windows = fn.unfold(fn.pad(x, pads, "constant", 0.0), 2, weight.shape[2], per_axis(stride, 1)[0])
        y = fn.sum(windows * weight, [-1], False)
        return y if bias is None else y + fn.unsqueeze(bias, 1)
    return _batched(
        "conv", count, x, weight, bias, strides=per_axis(stride, count), dilations=dilations, pads=pads, groups=groups
    )[0]


@lowers("conv_transpose1d conv_transpose2d conv_transpose3d")
def conv_transpose(
    x: Value,
    weight: Value,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Value:
    count = weight.rank - 2
    pads, extra = per_axis(padding, count), per_axis(output_padding, count)
    window = {"strides": per_axis(stride, count), "dilations": per_axis(dilation, count), "groups": groups}
    if all(isinstance(size, int) for size in pads + extra):
        return _batched("conv_transpose", count, x, weight, bias, pads=pads * 2, output_padding=extra, **window)[0]
    whole = _batched("conv_transpose", count, x, weight, None, **window)[0]
    y = fn.pad(
        whole, [size for i in reversed(range(count)) for size in (-pads[i], extra[i] - pads[i])], "constant", 0.0
    )
    return y if bias is None else y + bias.reshape([-1] + [1] * count)


@lowers("convolution _convolution")
def convolution(
    x: Value,
    weight: Value,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
    *hints: bool,
) -> Value:
    if transposed:
        return conv_transpose(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return conv(x, weight, bias, stride, padding, dilation, groups)


def _pool(kind: str, count: int, x: Value, kernel: Any, stride: Any, padding: Any, **attributes: Any) -> list[Value]:
    kernel, pads = per_axis(kernel, count), per_axis(padding, count)
    strides = per_axis(stride, count) if stride else kernel
    # A window as long as a dynamic axis is a reduction.
    for i, size in enumerate(kernel):
        if not isinstance(size, int):
            if size != x.shape[i - count] or pads[i] or "indices" in attributes:
                raise Unsupported("with a dynamic window that is not the whole axis")
            x, kernel[i], strides[i] = emit("amax" if kind == "max" else "mean", x, [i - count], True), 1, 1
    if not all(isinstance(size, int) for size in strides + pads):
        raise Unsupported("with a dynamic stride or padding")
    return _batched("pool", count, x, kind=kind, kernel=kernel, strides=strides, pads=pads * 2, **attributes)


def max_pool(
    count: int,
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    options = {"dilations": per_axis(dilation, count), "ceil_mode": ceil_mode}
    if not return_indices:
        return _pool("max", count, x, kernel_size, stride, padding, **options)[0]
    values, places = _pool("max", count, x, kernel_size, stride, padding, indices="row_major", **options)
    return values, fn.remainder(places, math.prod(x.shape[-count:]))


def avg_pool(
    count: int,
    x: Value,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Value:
    if divisor_override and (ceil_mode or not count_include_pad):
        raise Unsupported("with divisor_override and windows of several sizes")
    y = _pool(
        "average", count, x, kernel_size, stride, padding, ceil_mode=ceil_mode, count_include_pad=count_include_pad
    )[0]
    return y * math.prod(per_axis(kernel_size, count)) / divisor_override if divisor_override else y


def _adaptive_windows(x: Value, axis: int, count: Dim) -> tuple[Value, Value]:
    """The start and end of each window."""
    places, size, divisor = fn.arange(0, count, 1), x.shape[axis], fn.scalar(count, "int64")
    starts, ends = (
        apply("binary", n, divisor, kind="div")[0] for n in (places * size, (places + 1) * size + (count - 1))
    )
    return starts, ends


def _adaptive(kind: str, x: Value, axis: int, count: Dim) -> tuple[Value, Value]:
    """Along one axis: the pooled values, and for a maximum the place of each."""
    size = x.shape[axis]
    if count == 1:
        return emit(kind, x, [axis], True), fn.argmax(x, axis, True)
    starts, ends = _adaptive_windows(x, axis, count)
    # Every window is read at the length of the longest, and repeats its last element.
    reach = fn.unsqueeze(starts, 1) + fn.arange(0, (size + count - 1) // count + 1, 1)
    windows = apply("gather", x.move(axis, -1), fn.minimum(reach, fn.unsqueeze(ends, 1) - 1), axis=-1)[0]
    if kind == "amax":
        pooled = fn.amax(windows, [-1], False)
    else:
        pooled = fn.sum(fn.where(reach < fn.unsqueeze(ends, 1), windows, 0.0), [-1], False) / (ends - starts)
    return pooled.move(-1, axis), (fn.argmax(windows, -1, False) + starts).move(-1, axis)


def adaptive_avg_pool(count: int, x: Value, output_size: Any) -> Value:
    sizes = [x.shape[i - count] if size is None else size for i, size in enumerate(per_axis(output_size, count))]
    if all(isinstance(size, int) for size in (*sizes, *x.shape[-count:])):
        return fn.adaptive_avg_pool(x, sizes)
    for axis, size in enumerate(sizes, -count):
        x = x if size == x.shape[axis] else _adaptive("mean", x, axis, size)[0]
    return x


def adaptive_max_pool(count: int, x: Value, output_size: list[Dim]) -> tuple[Value, Value]:
    places, stride = None, 1
    for axis, size in reversed(list(enumerate(per_axis(output_size, count), -count))):
        length = x.shape[axis]
        x, chosen = _adaptive("amax", x, axis, size)
        places = chosen if places is None else fn.gather(places, axis, chosen) + chosen * stride
        stride *= length
    assert places
    return x, places


for _count in 1, 2, 3:
    lowers(f"max_pool{_count}d", is_direct=True)(partial(max_pool, _count))
    lowers(f"max_pool{_count}d_with_indices")(partial(max_pool, _count, return_indices=True))
    lowers(f"avg_pool{_count}d", is_direct=True)(partial(avg_pool, _count))
    lowers(f"adaptive_avg_pool{_count}d _adaptive_avg_pool{_count}d", is_direct=True)(
        partial(adaptive_avg_pool, _count)
    )
    lowers(f"adaptive_max_pool{_count}d")(partial(adaptive_max_pool, _count))


@lowers("im2col")
def im2col(x: Value, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Value:
    """As windows and not as a gather, so that an axis of the image can stream."""
    kernel, dilation, (rows, columns), stride = (per_axis(given, 2) for given in (kernel, dilation, padding, stride))
    channel = x.rank - 3
    x = fn.pad(x, [columns, columns, rows, rows], "constant", 0.0)
    for axis, taps, apart, step in zip((channel + 1, channel + 2), kernel, dilation, stride, strict=True):
        span = (taps - 1) * apart + 1
        x = fn.slice(fn.unfold(x, axis, span, step), x.rank, 0, span, apart)
    # [..., channels, rows, columns, taps, taps] -> [..., channels * taps * taps, rows * columns]
    x = fn.permute(x, [*range(channel + 1), channel + 3, channel + 4, channel + 1, channel + 2])
    return x.reshape((*x.shape[:channel], math.prod(x.shape[channel:-2]), math.prod(x.shape[-2:])))


@lowers("col2im")
def col2im(x: Value, sizes: list[Dim], kernel: Any, dilation: Any, padding: Any, stride: Any) -> Value:
    """As an overlap-add along each axis, so that either can stream."""
    kernel, dilation, padding, stride = (per_axis(given, 2) for given in (kernel, dilation, padding, stride))
    spans = [(taps - 1) * apart + 1 for taps, apart in zip(kernel, dilation, strict=True)]
    counts = [(sizes[i] + 2 * padding[i] - spans[i]) // stride[i] + 1 for i in range(2)]
    first = x.rank - 1
    x = x.reshape((*x.shape[:-2], x.shape[-2] // math.prod(kernel), *kernel, *counts))
    # [..., rows, taps, columns, taps]. Each turn makes one axis of the last two, and moves it in front of the rest.
    x = fn.permute(x, [*range(first), first + 2, first, first + 3, first + 1])
    for i in (1, 0):
        if dilation[i] > 1:
            spaced = fn.pad(x.reshape((*x.shape, 1)), [0, dilation[i] - 1], "constant", 0.0)
            x = fn.slice(spaced.reshape((*x.shape[:-1], kernel[i] * dilation[i])), x.rank - 1, 0, spans[i], 1)
        x = apply("overlap_add", x, hop=stride[i])[0]
        x = fn.pad(x, [-padding[i], sizes[i] + padding[i] - x.shape[-1]], "constant", 0.0)
        x = fn.permute(x, [*range(first), x.rank - 1, *range(first, x.rank - 1)])
    return x

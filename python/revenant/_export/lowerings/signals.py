"""Fourier transforms."""

from functools import partial
from typing import Any

from revenant._export.lowerings.complex import Complex, on_complex
from revenant._export.lowerings.elementwise import floating
from revenant._export.lowerings.registry import Unsupported, axis_of, lowers
from revenant._export.lowerings.shaping import roll
from revenant._export.tape import Dim, Value, apply, fn
from revenant._export.traced import paired


def transform(name: str) -> Any:
    """Registers a function that takes real and complex operands alike."""
    return lambda function: on_complex(name)(lowers(name, is_dense=False, is_direct=True)(function))


def _pairs(x: Value | Complex) -> Value:
    return paired(x.real, x.imag) if isinstance(x, Complex) else fn.unsqueeze(floating(x), -1)


def _dft(inverse: bool, onesided: bool, x: Any, n: Dim = None, dim: int = -1, norm: str | None = None) -> Any:
    axis = axis_of(dim, len(x.shape))
    to_real = inverse and onesided
    if n is None:
        n = 2 * (x.shape[axis] - 1) if to_real else x.shape[axis]
    if to_real and isinstance(x, Value):
        x = Complex.of(floating(x), 0.0)
    y = apply("dft", _pairs(x), (n,), (axis,), inverse=inverse, onesided=onesided)[0]
    if norm in ("ortho", "forward"):
        factor = fn.sqrt(fn.scalar(n, y.dtype)) if norm == "ortho" else n
        y = y * factor if inverse else y / factor
    return fn.squeeze(y, -1) if to_real else Complex.unpaired(y)


def _dft_n(inverse: bool, onesided: bool, count: Any, x: Any, s: Any = None, dim: Any = None, norm: Any = None) -> Any:
    """The last of the axes is the one-sided one: it goes first, or for the inverse last."""
    axes = list(range(-(count or len(s or x.shape)), 0)) if dim is None else dim if isinstance(dim, list) else [dim]
    sizes = [None if size == -1 else size for size in s or [None] * len(axes)]
    steps = [(onesided and axis == axes[-1], size, axis) for size, axis in zip(sizes, axes, strict=True)]
    for is_onesided, size, axis in steps if inverse else reversed(steps):
        x = _dft(inverse, is_onesided, x, size, axis, norm)
    return x


for _name, _inverse, _onesided in (
    ("fft", False, False),
    ("ifft", True, False),
    ("rfft", False, True),
    ("irfft", True, True),
):
    transform(f"fft_{_name}")(partial(_dft, _inverse, _onesided))
    transform(f"fft_{_name}2")(partial(_dft_n, _inverse, _onesided, 2))
    transform(f"fft_{_name}n")(partial(_dft_n, _inverse, _onesided, None))


def _shift(sign: int, x: Value, dim: Any = None) -> Value:
    axes = list(range(x.rank)) if dim is None else dim
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


lowers("fft_fftshift", is_per_part=True)(partial(_shift, 1))
lowers("fft_ifftshift", is_per_part=True)(partial(_shift, -1))


@lowers("fft_rfftfreq", is_direct=True)
def rfftfreq(n: Dim, d: float = 1.0, dtype: str | None = None) -> Value:
    return floating(fn.arange(0, n // 2 + 1, 1)).to(dtype) / n / d


@lowers("fft_fftfreq", is_direct=True)
def fftfreq(n: Dim, d: float = 1.0, dtype: str | None = None) -> Value:
    return floating(fn.remainder(fn.arange(0, n, 1) + n // 2, n) - n // 2).to(dtype) / n / d


def _window(window: Any, n_fft: int, win_length: int | None, dtype: str) -> Value | None:
    if isinstance(window, Complex):
        raise Unsupported("with a complex window")
    return fn.full([win_length], 1, dtype) if window is None and win_length not in (None, n_fft) else window


@lowers("stft.default", is_dense=False)
def stft(
    x: Value,
    n_fft: int,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    normalized: bool = False,
    onesided: Any = None,
    return_complex: Any = None,
    align_to_window: Any = None,
) -> Any:
    if align_to_window:
        raise Unsupported("with align_to_window")
    window = _window(window, n_fft, win_length, x.dtype)
    pairs = fn.stft(x, n_fft, hop_length or n_fft // 4, window, normalized, onesided is not False)
    return Complex.unpaired(pairs) if return_complex else pairs


@transform("istft")
def istft(
    input: Complex,
    n_fft: int,
    hop_length: Any = None,
    win_length: Any = None,
    window: Any = None,
    center: bool = True,
    normalized: bool = False,
    onesided: Any = None,
    length: Dim = None,
    return_complex: bool = False,
) -> Value:
    if return_complex:
        raise Unsupported("with a complex result")
    if not isinstance(input, Complex):
        raise TypeError("istft takes a complex tensor")
    window = _window(window, n_fft, win_length, input.real.dtype)
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    return fn.istft(_pairs(input), n_fft, hop_length or n_fft // 4, window, center, normalized, onesided, length)

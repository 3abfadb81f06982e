"""ATen's ops, at symbolic sizes. Each function gets float32[batch, time, 6]."""

import math
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import Function, assert_same, export
from torch import nn

import revenant

WINDOW = torch.hann_window(16)
EDGES = torch.linspace(-2, 2, 9)
WEIGHT = torch.linspace(-1, 1, 72).reshape(4, 6, 3).sin()

UNARY = """abs neg sign floor ceil round trunc frac exp exp2 expm1 sin cos atan sinh cosh asinh erf erfc sigmoid tanh
square sinc deg2rad isnan isinf isfinite signbit nan_to_num logical_not angle""".split()
POSITIVE = "log log2 log10 log1p sqrt rsqrt reciprocal asin acos atanh tan logit".split()
ACTIVATIONS = """relu relu6 elu selu celu gelu silu mish leaky_relu softplus softsign logsigmoid hardtanh hardsigmoid
hardswish hardshrink softshrink tanhshrink glu normalize rrelu""".split()
BINARY = """add sub mul div remainder fmod floor_divide maximum minimum fmax fmin atan2 hypot copysign logaddexp eq ne
lt le gt ge logical_and logical_or logical_xor isclose heaviside""".split()
ALONG = """sum mean prod amax amin max min argmax argmin std var std_mean var_mean logsumexp softmax log_softmax cumsum
cumprod logcumsumexp cummax cummin sort argsort median nanmedian nansum nanmean count_nonzero any all""".split()


def audio(x):
    return x.flatten(1)


def spectrum(x):
    return torch.stft(audio(x), 16, 4, window=WINDOW, return_complex=True)


def channels(x):
    return x.transpose(1, 2)


def whole(x):
    return (x * 4).long()


def square(x):
    return x[:, :6] + 4 * torch.eye(6)


with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated.

    @torch.jit.script
    def scripted(x):
        return x.view(x.size(0), -1).tanh()


def written(x, index, value):
    x = x.clone()
    x[index] = value
    return x


CASES = {
    **{name: getattr(torch, name) for name in UNARY},
    **{name: lambda x, name=name: getattr(torch, name)(x.sigmoid()) for name in POSITIVE},
    **{name: getattr(F, name) for name in ACTIVATIONS},
    **{name: lambda x, name=name: getattr(torch, name)(x, x[:1, :, :1].cos() + 2) for name in BINARY},
    **{f"{name}_along": lambda x, name=name: getattr(torch, name)(x, dim=1) for name in ALONG},
    "small_log1p": lambda x: (torch.log1p(x * 1e-7) * 1e7, torch.expm1(x * 1e-7) * 1e7),
    "softplus_options": lambda x: F.softplus(x * 3, 2, 1),
    "clamps": lambda x: (x.clamp(-1, 0.5), x.clamp(min=x[:1] * 0.5), x.clip(max=0), F.threshold(x, 0.1, 9)),
    "fused": lambda x: (x.addcmul(x, x, value=2), x.addcdiv(x, x.exp()), x.lerp(x * x, 0.3), x.add(x, alpha=3)),
    "integers": lambda x: (whole(x) // 3, whole(x) % -3, whole(x).div(3, rounding_mode="trunc"), whole(x) / 2),
    "bits": lambda x: (whole(x) & 5, whole(x) | 2, ~whole(x), whole(x) << 2, whole(x) >> 1, (x > 0) ^ (x < 1)),
    "promotion": lambda x: (whole(x) * 0.5, whole(x).int() + 1, x.double() * x, (x > 0) * 2, x.half().float()),
    "norms": lambda x: (x.norm(), x.norm(1, 1), x.norm(math.inf, -1), torch.linalg.vector_norm(x, 3, (0, 1))),
    "order": lambda x: (x.topk(3, 1), x.kthvalue(2, 1), x.quantile(0.3, 1), x.quantile(torch.tensor([0.1, 0.5]))),
    "buckets": lambda x: (torch.bucketize(x, EDGES), torch.searchsorted(EDGES, x.contiguous(), right=True)),
    "views": lambda x: (
        x.view(-1, 3),
        x.permute(2, 0, 1),
        x.mT,
        x.flatten(),
        x.unflatten(2, (2, -1)),
        x[None].squeeze(0),
    ),
    "slices": lambda x: (
        x[:, 1:-2],
        x[:, -3:],
        x[:, ::3],
        x[:, : x.shape[1] // 2],
        x[:, 5:999],
        x[-1, -2],
        x[..., None],
    ),
    "pieces": lambda x: (x.chunk(2, 1), x.split([2, 4], 2), x.tensor_split(3, 1), x.unbind(2), x.narrow(1, -4, 3)),
    "joins": lambda x: (
        torch.cat([x, x[:, :2]], 1),
        torch.stack([x, -x], -1),
        torch.hstack([x, x]),
        torch.dstack([x, x]),
    ),
    "repeats": lambda x: (x.repeat(2, 1, 2), x.repeat_interleave(2, 1), x[:, :1].expand(-1, x.shape[1], -1)),
    "moves": lambda x: (
        x.flip(1),
        x.roll(3, 1),
        x.roll(x.shape[1] // 2, 1),
        x.diff(dim=1),
        x.unfold(1, 4, 2),
        x.tril(1),
    ),
    "diagonals": lambda x: (square(x).diagonal(1, 1, 2), torch.diag_embed(x), torch.eye(x.shape[1])),
    "shuffles": lambda x: F.pixel_shuffle(F.pixel_unshuffle(x[:, None, :8], 2) * 2, 2),
    "strided": lambda x: audio(x).as_strided((x.shape[0], x.shape[1] - 1, 12), (audio(x).stride(0), 6, 1)),
    "pads": lambda x: [F.pad(channels(x), (3, 2), mode) for mode in ("constant", "reflect", "replicate", "circular")],
    "crops": lambda x: F.pad(x, (1, -2, -1, x.shape[1] % 4), value=3.0),
    "gathers": lambda x: (
        x.gather(2, x.argsort(2)),
        x.index_select(2, torch.tensor([4, 0])),
        x.take_along_dim(x[:1].argsort(1), 1),
    ),
    "index": lambda x: (
        x[:, [0, -1]],
        x[torch.arange(len(x)), x[..., 0].argmax(1)],
        x[range(len(x)), :, whole(x)[:, 0, 0] % 6],
    ),
    "masks": lambda x: (x[x > 0], x[x[..., 0] > 0], x.masked_select(x > 1), (x > 1).nonzero(), torch.where(x > 1)),
    "assign": lambda x: (written(x, x > 0, 2), written(x, (..., [1, 3]), x[..., :2]), written(x, x > 0, -x[x > 0])),
    "assign_slices": lambda x: (written(x, np.s_[:, 1::2, -1], 7), written(x, np.s_[-1, -2], EDGES[:6])),
    "scatters": lambda x: (
        x.scatter(2, x.argsort(2), x),
        x.scatter_add(2, whole(x) % 6, x),
        x.scatter(2, whole(x) % 6, 1.0),
    ),
    "scatter_reduce": lambda x: [
        x.scatter_reduce(2, whole(x) % 6, x, how, include_self=False) for how in ("amax", "mean")
    ],
    "index_add": lambda x: (x.index_add(2, torch.tensor([1, 1]), x[..., :2]), x.index_fill(2, torch.tensor([3]), 2)),
    "counts": lambda x: (whole(x).unique(return_inverse=True, return_counts=True), whole(x).abs().flatten().bincount()),
    "collapse": lambda x: x[0].argmax(-1).unique_consecutive(return_counts=True),
    "durations": lambda x: x[0].repeat_interleave(whole(x)[0, :, 0].abs(), 0),
    "one_hot": lambda x: (F.one_hot(x.argmax(-1), 6), torch.isin(whole(x), torch.tensor([1, -2]))),
    "bags": lambda x: F.embedding_bag(whole(x)[..., 0] % 4, WEIGHT[..., 0], mode="mean"),
    "factories": lambda x: (torch.ones(len(x), 2), x.new_full((x.shape[1],), 3), torch.full_like(x, x.shape[1])),
    "ranges": lambda x: (torch.arange(x.shape[1]), torch.arange(0, x.shape[1], 0.5), torch.linspace(0, 1, x.shape[1])),
    "windows": lambda x: (
        torch.hann_window(x.shape[1]),
        torch.hamming_window(x.shape[1], False),
        torch.kaiser_window(5),
    ),
    "tensor_of_sizes": lambda x: (torch.tensor(x.shape), torch.tensor([x.shape[1]] * 2).float(), x.shape[1] + 1),
    "legacy": lambda x: x + torch.FloatTensor([1, 2, 3, 4, 5, 6]) + torch.from_numpy(np.ones(6, np.float32)).type_as(x),
    "math_on_sizes": lambda x: x / math.sqrt(x.shape[1]) + float(len(x)) * x.shape[1] ** -0.5 + math.log(x.numel()),
    "rounded_sizes": lambda x: (
        x[:, : math.ceil(x.shape[1] / 4)],
        x[:, : int(x.shape[1] * 0.3)],
        x[:, : min(x.shape[1], 11)],
    ),
    "from_the_end": lambda x: (x[:, -int(x.shape[1] * 0.3) :], x[:, : -x[0, :5, 0].argmax() - 1]),
    "float_ranges": lambda x: (torch.arange(0, x.shape[1] * 0.1, 0.1), torch.tensor(x.shape[1] // 0.1)),
    "type_of_a_size": lambda x: x if isinstance(x.shape[1], int) else -x,
    "numpy_on_sizes": lambda x: x / np.sqrt(x.shape[1]) + np.log(x.shape[1] / 3),
    "repeated_list": lambda x: (torch.tensor([[3]] * len(x)), torch.LongTensor([2] * len(x))),
    "legacy_sizes": lambda x: (
        torch.FloatTensor(len(x), 2).zero_(),
        x.type(torch.LongTensor),
        x.new(len(x), 3).fill_(1),
        torch.Tensor(len(x), 3).zero_(),
        torch.autograd.Variable(x.data),
    ),
    "scripted": lambda x: scripted(x),
    "dynamic_groups": lambda x: F.conv1d(x.mT.flatten(0, 1)[None], EDGES.repeat(len(x) * 6, 1, 1), groups=len(x) * 6),
    "power_of_two": lambda x: F.pad(x, (0, 0, 0, 2 ** math.ceil(math.log2(x.shape[1] + 4)) - x.shape[1])),
    "item": lambda x: (x / x.abs().max().item(), x[:, : int(x[0, :5, 0].argmax()) + 1], torch.arange(whole(x).max())),
    "products": lambda x: (
        x @ x.mT,
        torch.baddbmm(x[..., :1], x, x.mT, beta=2),
        torch.tensordot(x, WEIGHT, ([2], [1])),
    ),
    "einsum": lambda x: (torch.einsum("bti, bsi -> bts", x, x), torch.outer(x[0, :, 0], EDGES), torch.inner(x, x[0])),
    "distances": lambda x: (
        F.cosine_similarity(x, x[:1].cos(), -1),
        torch.cdist(x, x[:, :3] + 3),
        torch.cdist(x, x, 1),
    ),
    "solve": lambda x: (torch.linalg.solve(square(x), x.mT), square(x).inverse(), torch.linalg.inv(square(x) + 1j)),
    "attention": lambda x: F.scaled_dot_product_attention(x, x.cos(), x.sin(), is_causal=True, scale=0.3),
    "masked_attention": lambda x: F.scaled_dot_product_attention(x, x, x, x[..., :1] > x[..., :1].mT),
    "grouped_attention": lambda x: F.scaled_dot_product_attention(
        x[:, None].repeat(1, 4, 1, 1), kv := torch.stack([x, -x], 1), kv, enable_gqa=True
    ),
    "normalisation": lambda x: (F.layer_norm(x, (6,)), F.group_norm(channels(x), 2), F.instance_norm(channels(x))),
    "whole_layer_norm": lambda x: (F.layer_norm(x, x.shape[1:]), F.batch_norm(channels(x), None, None, training=True)),
    "conv": lambda x: (
        F.conv1d(channels(x), WEIGHT, None, 2, 1, 2),
        F.conv1d(channels(x), WEIGHT[..., :2], padding="same"),
    ),
    "conv_unbatched": lambda x: (F.conv1d(x[0].T, WEIGHT), F.conv2d(x[:, None], WEIGHT[:, None, :3], padding=(2, 0))),
    "conv_transpose": lambda x: F.conv_transpose1d(channels(x), WEIGHT.transpose(0, 1), None, 3, 1, 2, groups=2),
    "pools": lambda x: (
        F.max_pool1d(channels(x), 3, 2, 1, ceil_mode=True),
        F.avg_pool1d(channels(x), 3, 2, 1, False, False),
    ),
    "pool_places": lambda x: (F.max_pool2d(x, 2, return_indices=True), F.lp_pool1d(channels(x), 2, 3)),
    "whole_pools": lambda x: (F.max_pool1d(channels(x), x.size(1)), F.avg_pool2d(x, (x.shape[1], 2))),
    "adaptive_pools": lambda x: (F.adaptive_avg_pool1d(channels(x), 5), F.adaptive_max_pool2d(x, (4, 4), True)),
    "interpolate": lambda x: [
        F.interpolate(channels(x), scale_factor=2.5, mode=mode) for mode in ("nearest", "linear")
    ],
    "resample": lambda x: [F.interpolate(channels(x), scale_factor=160 / 441, mode=m) for m in ("nearest", "linear")],
    "resize": lambda x: F.interpolate(x[:, None], (x.shape[1] + 3, 4), mode="bicubic", align_corners=True),
    "patches": lambda x: F.fold(F.unfold(x[:, None], (4, 3), 1, 1, 2), (x.shape[1], 6), (4, 3), 1, 1, 2),
    "dilated_fold": lambda x: F.fold(F.unfold(x, (2, 3), (3, 2), 1, 2), x.shape[1:], (2, 3), (3, 2), 1, 2),
    "dilated_patches": lambda x: F.unfold(x, (2, 3), (3, 2), (0, 1), (1, 2)),
    "stft": lambda x: (
        spectrum(x),
        torch.stft(audio(x), 16, 5, 12, WINDOW[:12], False, normalized=True, return_complex=True),
    ),
    "istft": lambda x: torch.istft(
        spectrum(x) * 0.5j.real + spectrum(x), 16, 4, window=WINDOW, length=audio(x).shape[1]
    ),
    "fft": lambda x: (torch.fft.rfft(x, dim=1), torch.fft.ifft(torch.fft.fft(x, 8), norm="ortho"), torch.fft.fft2(x)),
    "fft_convolution": lambda x: torch.fft.irfft(torch.fft.rfft(x, 2 * x.shape[1], 1) ** 2, 2 * x.shape[1], 1),
    "frequencies": lambda x: (
        torch.fft.fftshift(x, 1),
        torch.fft.fftfreq(x.shape[1]),
        torch.fft.rfftfreq(x.shape[1], 2),
    ),
    "polar": lambda x: torch.polar((z := torch.complex(x, x.cos())).abs() ** 0.3, z.angle()),
    "complex_arithmetic": lambda x: ((z := x + 1j * x.cos()) * z.conj() / (z + 3) - 2, z.exp(), z.log(), z.sqrt(), -z),
    "complex_products": lambda x: ((z := spectrum(x)) @ z.mH, torch.einsum("bft,bgt->bfg", z, z), z.mean(-1), z.sum()),
    "complex_moves": lambda x: (torch.cat([z := spectrum(x), z[:, :1]], 1), F.pad(z, (1, 0)), z.flip(1), z[:, [1, 0]]),
    "complex_parts": lambda x: (torch.view_as_real(z := spectrum(x)), z.real, z.imag, torch.where(z.real > 0, z, 0)),
    "complex_assign": lambda x: written(spectrum(x), np.s_[:, :2], 1j),
    "assertions": lambda x: torch.distributions.Normal(x, x.exp()).log_prob(x.cos()),
}


@pytest.mark.parametrize("suffix", [".rvn", ".onnx"])
@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name, suffix):
    assert_same(Function(lambda x: CASES[name](x)), suffix=suffix)


@pytest.mark.parametrize("suffix", [".rvn", ".onnx"])
def test_nearest_samples_on_a_border(suffix):
    def forward(x):
        return F.interpolate(channels(x), scale_factor=0.3, mode="nearest-exact"), F.interpolate(channels(x), 77)

    assert_same(forward, sizes=[(1, 21), (1, 99), (1, 1001)], suffix=suffix)


LAYERS = {
    "attention": (lambda: nn.MultiheadAttention(6, 2, batch_first=True), lambda m, x: m(x, x, x, x[..., 0] > 9)),
    "encoder": (lambda: nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), lambda m, x: m(x)),
    "padded_encoder": (
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), 2),
        lambda m, x: m(x, src_key_padding_mask=torch.arange(x.shape[1]).expand(len(x), -1) > 5)[:, :6],
    ),
    "transformer": (
        lambda: nn.Transformer(6, 2, 1, 1, 8, batch_first=True),
        lambda m, x: m(x, x[:, 2:], tgt_mask=m.generate_square_subsequent_mask(x.shape[1] - 2)),
    ),
    "bilinear": (lambda: nn.Bilinear(6, 6, 2), lambda m, x: m(x, x)),
    "prelu": (lambda: nn.PReLU(6), lambda m, x: m(channels(x))),
    "reflected_conv": (lambda: nn.Conv1d(6, 2, 3, padding=2, padding_mode="reflect"), lambda m, x: m(channels(x))),
    "output_size": (lambda: nn.ConvTranspose1d(6, 2, 3, 2), lambda m, x: m(channels(x), [2 * x.shape[1] + 2])),
    "local_response": (lambda: nn.LocalResponseNorm(3), lambda m, x: m(channels(x))),
    "complex_linear": (lambda: nn.Linear(6, 2, dtype=torch.complex64), lambda m, x: m(x + 1j)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_match_pytorch(name):
    build, call = LAYERS[name]
    assert_same(Function(lambda self, x: call(self.layer, x), layer=build()))


def test_takes_a_complex_input():
    assert_same(lambda z: z * z.real, lambda b, t: (torch.randn(b, t, dtype=torch.complex64),))


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (torch.rand_like, 0.5, 12**-0.5),
        (lambda x: torch.normal(x + 1, 2.0), 1, 2),
        (lambda x: torch.bernoulli(x + 0.2), 0.2, 0.4),
        (lambda x: torch.randint(2, 4, x.shape), 2.5, 0.5),
        (lambda x: torch.empty_like(x).exponential_(2), 0.5, 0.5),
        (lambda x: F.dropout(x + 1, 0.5, training=True), 1, 1),
        (lambda x: torch.distributions.Categorical(x[..., :2] + torch.tensor([1.0, 4.0])).sample(), 0.8, 0.4),
        (lambda x: torch.distributions.Gamma(x + 0.5, 1).sample(), 0.5, 0.5**0.5),
        (lambda x: torch.distributions.Gamma(x + 4, 2).sample(), 2, 1),
    ],
)
def test_draws_from_the_right_distribution(draw, mean, deviation):
    program = export(lambda x: draw(x * 0))
    (numbers,) = revenant.Session(program).run(torch.zeros(20, 2000, 6))
    assert numbers.mean() == pytest.approx(mean, abs=0.03)
    assert numbers.std() == pytest.approx(deviation, abs=0.03)


def test_lists_every_missing_op_with_its_line():
    def forward(x):
        x = torch.lgamma(x)
        x = torch.linalg.svdvals(x)
        return torch.digamma(x).relu()

    with pytest.raises(revenant.Error) as caught:
        export(forward)
    first = forward.__code__.co_firstlineno
    rows = str(caught.value).splitlines()[1:]
    assert [row.split(",")[0].strip() for row in rows] == ["aten.lgamma", "aten.linalg_svdvals", "aten.digamma"]
    assert [row.rsplit(":")[-1] for row in rows] == [str(first + i) for i in (1, 2, 3)]

"""Matrix products, attention and distances."""

from functools import partial
from string import ascii_letters
from typing import Any

from revenant._export.conditions import is_equal
from revenant._export.lowerings.indexing import repeat_interleave
from revenant._export.lowerings.random import dropout
from revenant._export.lowerings.reductions import norm, reduce
from revenant._export.lowerings.registry import axis_of, lowers
from revenant._export.tape import Value, fn

product = partial(lowers, is_dense=True)

product("matmul mm bmm mv dot vdot linalg_matmul")(fn.matmul)
product("outer ger")(lambda a, b: fn.unsqueeze(a, 1) * b)
lowers("einsum", is_dense=False)(lambda equation, operands, path=None: fn.einsum(equation.replace(" ", ""), operands))
lowers("linalg_vecdot")(lambda a, b, dim=-1: reduce("sum", a * b, dim))


@product("linear")
def linear(x: Value, weight: Value, bias: Value | None = None) -> Value:
    if weight.rank == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return fn.linear(x, weight, bias)
    y = fn.matmul(x, weight.move(0, -1))
    return y if bias is None else y + bias


@product("addmm baddbmm addmv")
def addmm(x: Value, a: Value, b: Value, beta: Any = 1, alpha: Any = 1) -> Value:
    beta, alpha = (beta, alpha) if x.is_floating else (int(beta), int(alpha))
    y = fn.matmul(a, b) if alpha == 1 else fn.matmul(a, b) * alpha
    return y if beta == 0 else y + (x if beta == 1 else x * beta)


@product("bilinear")
def bilinear(a: Value, b: Value, weight: Value, bias: Value | None = None) -> Value:
    y = fn.einsum("...i,oij,...j->...o", [a, weight, b])
    return y if bias is None else y + bias


@product("tensordot")
def tensordot(a: Value, b: Value, of_a: list[int], of_b: list[int]) -> Value:
    left, right = list(ascii_letters[: a.rank]), list(ascii_letters[a.rank : a.rank + b.rank])
    for i, j in zip(of_a, of_b, strict=True):
        right[j] = left[i]
    kept = [letter for letter in left + right if (left + right).count(letter) == 1]
    return fn.einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", [a, b])


lowers("inner")(lambda a, b: tensordot(a, b, [-1], [-1]) if a.rank and b.rank else a * b)


@lowers("scaled_dot_product_attention", is_dense=False)
def attention(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    if enable_gqa:
        key, value = (repeat_interleave(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    if not dropout_p:
        return fn.attention(query, key, value, attn_mask, is_causal, scale)
    places = fn.arange(0, key.shape[-2], 1)
    weights = fn.attention(
        query, key, fn.eq(fn.unsqueeze(places, 1), places).to(value.dtype), attn_mask, is_causal, scale
    )
    return fn.matmul(dropout(weights, dropout_p), value)


@lowers("cosine_similarity")
def cosine_similarity(a: Value, b: Value, dim: int = 1, eps: float = 1e-8) -> Value:
    shape = (a * b).shape
    a, b = (x / fn.maximum(norm(x, 2, dim, True), eps) for x in (a.expand(shape), b.expand(shape)))
    return reduce("sum", a * b, dim)


lowers("pairwise_distance")(lambda a, b, p=2, eps=1e-6, keepdim=False: norm(a - b + eps, p, -1, keepdim))
lowers("dist")(lambda a, b, p=2: norm(a - b, p))


@lowers("cdist")
def cdist(a: Value, b: Value, p: float = 2, compute_mode: Any = None) -> Value:
    # PyTorch's rule for many rows, which needs no [rows, rows, features] tensor.
    if p != 2 or compute_mode == 2 or all(isinstance(x.shape[-2], int) and x.shape[-2] <= 25 for x in (a, b)):
        return norm(fn.unsqueeze(a, -2) - fn.unsqueeze(b, -3), p, -1)
    squares = reduce("sum", a * a, -1, True) + fn.unsqueeze(reduce("sum", b * b, -1), -2)
    return fn.sqrt(fn.relu(squares - fn.matmul(a, b.move(-1, -2)) * 2))


@lowers("linalg_cross cross")
def cross(a: Value, b: Value, dim: int | None = -1) -> Value:
    axis = next(i for i, size in enumerate(a.shape) if is_equal(size, 3)) if dim is None else axis_of(dim, a.rank)
    x, y = ([fn.select(v, axis, i) for i in range(3)] for v in (a, b))
    return fn.stack([x[i - 2] * y[i - 1] - x[i - 1] * y[i - 2] for i in range(3)], axis)


@product("addbmm")
def addbmm(x: Value, a: Value, b: Value, beta: Any = 1, alpha: Any = 1) -> Value:
    inner = a.shape[0] * a.shape[2]
    return addmm(x, a.move(0, 1).reshape([a.shape[1], inner]), b.reshape([inner, b.shape[2]]), beta, alpha)

"""Small linear systems, as Kalman filters and beamformers have. In PyTorch's own ops, which serve complex ones too."""

from typing import Any

import torch

from revenant._export.lowerings.registry import Unsupported, lowers

LARGEST = 32  # The elimination is unrolled.


def _eliminated(a: Any, b: Any) -> Any:
    """The x of a @ x == b, by Gauss-Jordan elimination with partial pivoting."""
    size = a.shape[-1]
    if not isinstance(size, int) or size > LARGEST:
        raise Unsupported(f"on a matrix whose size is dynamic or above {LARGEST}")
    lead = (a[..., 0, 0] * b[..., 0, 0]).shape
    rows = torch.cat([a.expand(*lead, -1, -1), b.expand(*lead, -1, -1)], -1)
    places = torch.arange(size)[:, None]
    for k in range(size):
        best = rows[..., k:, k : k + 1].abs().argmax(-2, keepdim=True) + k
        pivot = rows.gather(-2, best.expand(*lead, 1, rows.shape[-1]))
        rows = torch.where(places == best, rows[..., k : k + 1, :], rows)
        pivot = pivot / pivot[..., k : k + 1]
        rows = torch.where(places == k, pivot, rows - rows[..., k : k + 1] * pivot)
    return rows[..., size:]


@lowers("linalg_solve", takes_tensors=True)
def solve(a: Any, b: Any, left: bool = True) -> Any:
    if not left:
        return _eliminated(a.mT, b.mT).mT
    is_vector = b.dim() == 1 or b.parts[0].shape == a.parts[0].shape[:-1]
    return _eliminated(a, b[..., None])[..., 0] if is_vector else _eliminated(a, b)


@lowers("linalg_inv inverse", takes_tensors=True)
def inverse(a: Any) -> Any:
    return _eliminated(a, torch.eye(a.shape[-1]).to(a.dtype))

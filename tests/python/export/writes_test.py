"""In-place ops, and the views through which they are seen."""

import pytest
import torch
from harness import assert_same, export

import revenant


def through_a_slice(x):
    y = x * 2
    early = y[:, :3]
    y[:, 1:] += 1
    y.transpose(1, 2)[:, 0].zero_()
    return y, early


def through_a_reshape(x):
    y = x + 1
    y.reshape(x.shape[0], -1)[:, 7] = 5
    y.contiguous().relu_()
    return y


def into_a_copy(x):
    y = x + 1
    y.transpose(1, 2).contiguous().zero_()
    y.transpose(1, 2).reshape(x.shape[0], -1).zero_()
    y.double().zero_()
    y.clone().zero_()
    return y


def through_what_returns_itself(x):
    y = x + 1
    y.float().mul_(2)
    y.detach().data.add_(1)
    torch.nn.functional.dropout(y, training=False).neg_()
    return y


def through_chunks(x):
    y = x.clone()
    a, b = y.chunk(2, -1)
    a.copy_(b.sigmoid_())
    return y


def overlapping(x):
    y = x.clone()
    y[:, 1:] = y[:, :-1].clone()
    return y


def with_out(x):
    y = torch.empty_like(x)
    torch.add(x, 1, out=y)
    return y


def of_sizes(x):
    y = x + 1
    same = y
    y.unsqueeze_(0).transpose_(0, 1)
    return same


def of_complex_parts(x):
    pairs = x[..., :2].clone()
    z = torch.view_as_complex(pairs)
    z.real.mul_(2)
    z *= 1j
    return pairs, z


def keeping_the_dtype(x):
    y = x.clone()
    y += x.double()
    counts = torch.zeros_like(x, dtype=torch.int32)
    counts += x > 0
    counts[:, 0] = 2.7
    return y, counts


@pytest.mark.parametrize(
    "function",
    [
        through_a_slice,
        through_a_reshape,
        into_a_copy,
        through_what_returns_itself,
        through_chunks,
        overlapping,
        with_out,
        of_sizes,
        of_complex_parts,
        keeping_the_dtype,
    ],
)
def test_writes(function):
    assert_same(function)


def test_a_copy_that_is_a_view_at_a_size_of_one_is_guarded():
    def forward(x):
        y = x + 1
        y[:, -1].contiguous().mul_(2)
        return y

    assert assert_same(forward, sizes=[(2, 5), (3, 2)]).guards == ["batch >= 2", "time >= 2"]
    with pytest.raises(revenant.Error, match=r"clone\(\) before writing"):
        export(forward, example=(1, 5), check=False)


def test_refuses_a_write_whose_reach_depends_on_the_layout():
    def forward(x):
        y = x.transpose(1, 2) * 2
        y.contiguous().zero_()
        return y

    with pytest.raises(revenant.Error, match=r"clone\(\) before writing"):
        export(forward)


def test_says_that_an_input_is_not_written_back():
    def forward(x):
        x[:, 0] = 0
        return x + 1

    with pytest.warns(revenant.ExportWarning, match="writes to its input"):
        export(forward)
    assert_same(lambda x: x.relu_())

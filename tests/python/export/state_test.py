"""What a module keeps from call to call is carried, or refused by name."""

import functools

import numpy as np
import pytest
import torch
from harness import Function, assert_same, export
from torch import nn

import revenant


def in_place(self, x):
    self.level += x.mean((0, 1))
    return x * self.level


def assigned(self, x):
    self.level = self.level * 0.5 + x.mean((0, 1)).detach()
    return x * self.level


def through_data(self, x):
    self.level.data = self.level * 0.5 + x.mean((0, 1))
    return x * self.level


def shifted(self, x):
    self.level[1:] = self.level[:-1].clone()
    self.level[0] = x.mean()
    return x * self.level


@pytest.mark.parametrize("forward", [in_place, assigned, through_data, shifted])
@pytest.mark.parametrize("kind", [nn.Buffer, lambda x: nn.Buffer(x, persistent=False), lambda x: x])
def test_a_tensor_is_carried_and_the_module_left_alone(forward, kind):
    module = Function(forward, level=kind(torch.ones(6)))
    level, address = module.level, module.level.data_ptr()
    assert [state.name for state in export(module).states] == ["level"]
    assert module.level is level and level.data_ptr() == address and level.tolist() == [1] * 6
    assert_same(module)


def test_a_tuple_of_states_is_carried():
    def forward(self, x):
        y, self.hidden = self.rnn(x[0], self.hidden)
        return y

    module = Function(forward, rnn=nn.LSTM(6, 4), hidden=(torch.zeros(1, 4), torch.ones(1, 4)))
    assert [state.name for state in assert_same(module).states] == ["hidden.0", "hidden.1"]


def test_two_states_swap():
    def forward(self, x):
        self.a, self.b = self.b, self.a + x.mean()
        return x * self.a

    assert_same(Function(forward, a=torch.zeros(()), b=torch.ones(())))


def test_what_is_only_kept_for_looking_at_is_no_state():
    def forward(self, x):
        self.attention = x.softmax(1)
        return self.attention

    module = Function(forward, attention=None)
    assert export(module).states == [] and module.attention is None


def test_a_cache_of_what_follows_from_sizes_is_no_state():
    def forward(self, x):
        if self.table is None or self.length != x.shape[1]:
            self.length, self.table = x.shape[1], torch.arange(x.shape[1]).sin()[:, None]
        return x * self.table

    assert assert_same(Function(forward, table=None, length=0)).states == []


def starts_as_none(self, x):
    self.kept = x.mean() if self.kept is None else self.kept + x.mean()
    return x * self.kept


def is_set_once(self, x):
    self.kept = x.mean() if self.kept is None else self.kept
    return x * self.kept


def is_a_number(self, x):
    self.kept += 1
    return x if self.kept < 100 else -x


def is_an_array(self, x):
    self.kept[0] += 1
    return x


def is_a_list(self, x):
    self.kept.append(x.mean())
    return x * self.kept[-3:][0]


def grows(self, x):
    self.kept = torch.cat([self.kept, x[0]])
    return self.kept


def decides_a_branch(self, x):
    y = x if self.kept > 0 else -x
    self.kept += 1
    return y


@pytest.mark.parametrize(
    ("forward", "kept"),
    [
        (starts_as_none, None),
        (is_set_once, None),
        (is_a_number, 0),
        (is_an_array, np.zeros(1)),
        (is_a_list, []),
        (grows, torch.zeros(0, 6)),
        (decides_a_branch, torch.zeros(())),
    ],
)
def test_other_state_is_refused_by_name_and_put_back(forward, kept):
    module, before = Function(forward, kept=kept), repr(kept)
    with pytest.raises(revenant.Error, match="keeps state in 'kept"):
        export(module, check=False)
    assert module.kept is kept and repr(kept) == before


def test_state_that_shares_memory_is_refused():
    whole = torch.zeros(8)
    module = Function(lambda self, x: in_place(self, x) + self.other, level=whole[:6], other=whole[2:])
    with pytest.raises(revenant.Error, match="'level', which shares memory with 'other'"):
        export(module)


def test_a_weight_that_decides_a_branch_cannot_be_replaced():
    module = Function(lambda self, x: x if self.flag else -x, flag=nn.Buffer(torch.tensor(True)))
    with pytest.raises(revenant.Error, match="flag"):
        assert_same(module).with_weights({"flag": torch.tensor(False)})


def test_a_global_cache_of_constants_holds_real_tensors_afterwards():
    window = functools.cache(lambda size: torch.hann_window(size) + 1)
    assert_same(lambda x: torch.stack([frame * window(6) for frame in x.unbind(1)]))
    assert type(window(6)) is torch.Tensor
    assert torch.equal(window(6), torch.hann_window(6) + 1)


def test_state_outside_the_module_does_not_pass_unnoticed():
    total, kept = torch.zeros(()), {}
    with pytest.raises(revenant.Error, match="writes to a tensor outside the module"):
        export(lambda x: x * total.add_(1), check=False)
    assert total == 0
    with pytest.warns(revenant.ExportWarning, match="kept a tensor outside the module"):
        export(lambda x: x * kept.setdefault("first", x.mean()), check=False)


def test_a_cache_among_the_arguments_must_be_returned():
    class Cached(nn.Module):
        def forward(self, x, cache, returns):
            cache["sum"] = cache["sum"] + x
            return (x, cache) if returns else x

    x = torch.ones(2)
    assert revenant.export(Cached().eval(), (x, {"sum": x}, True)).outputs[1].name == "output1.sum"
    with pytest.warns(revenant.ExportWarning, match="writes to its input 'args.1.sum'"):
        revenant.export(Cached().eval(), (x, {"sum": x}, False))


def test_a_position_that_python_reads():
    def forward(self, x):
        start = int(self.position)
        self.cache[start : start + x.shape[1]] = x[0]
        self.position += x.shape[1]
        return self.cache[: start + x.shape[1]]

    assert_same(Function(forward, cache=nn.Buffer(torch.zeros(99, 6)), position=nn.Buffer(torch.tensor(0))))

"""Arguments, results, dynamic_shapes and guards."""

import collections
import dataclasses

import pytest
import torch
from harness import BATCH_TIME, Function, assert_same, export
from torch import nn
from torch.export import Dim

import revenant

X, Y = torch.randn(2, 5), torch.randn(2, 11)


class Pair(nn.Module):
    def forward(self, x, y, scale=1.0, *, extra=None):
        return x.sum(1) + y.sum(1) * scale


def shapes(dynamic_shapes, args=(X, Y), kwargs=None):
    program = revenant.export(Pair().eval(), args, kwargs, dynamic_shapes=dynamic_shapes)
    return {info.name: info.shape for info in program.inputs}


def test_the_forms_of_dynamic_shapes():
    batch, time = Dim("batch"), Dim("time", max=50)
    wanted = {"x": ("batch", "time"), "y": ("batch", 11)}
    assert shapes({"x": {0: "batch", -1: "time"}, "y": {0: "batch"}}) == wanted
    assert shapes(({0: batch, 1: time}, {0: batch, 1: Dim.STATIC})) == wanted
    assert shapes([("batch", time), (batch, None)]) == wanted
    assert shapes({"x": {1: time}, "y": {1: 2 * time + 1}}) == {"x": (2, "time"), "y": (2, "2*time + 1")}
    assert shapes({"x": {1: Dim.AUTO}, "y": {1: Dim.DYNAMIC}}) == {"x": (2, "x_1"), "y": (2, "y_1")}
    collection = torch.export.ShapesCollection()
    collection[X] = {1: time}
    assert shapes(collection) == {"x": (2, "time"), "y": (2, 11)}


def test_inputs_follow_the_parameters_and_not_the_keywords():
    found = shapes({"extra": {"b": [{0: "n"}]}}, (), {"extra": {"a": X, "b": [Y]}, "y": Y, "scale": 2.0, "x": X})
    assert found == {"x": (2, 5), "y": (2, 11), "extra.a": (2, 5), "extra.b.0": ("n", 11)}
    assert list(found) == ["x", "y", "extra.a", "extra.b.0"]


@pytest.mark.parametrize(
    ("dynamic_shapes", "message"),
    [
        ({"z": {0: "batch"}}, "no argument 'z'"),
        ({"x": {2: "time"}}, "2 axes of 'x'"),
        ({"x": {1: "time"}, "y": {1: "time"}}, "axes of one name are equal"),
        ({"x": {1: "the time"}}, "a name such as 'time'"),
        ({"x": {1: Dim("time", min=8)}}, "must be from 8"),
        (({0: "batch"},), "one entry for each"),
        ("time", "expected a dict"),
    ],
)
def test_bad_dynamic_shapes(dynamic_shapes, message):
    with pytest.raises(revenant.Error, match=message):
        shapes(dynamic_shapes)


def test_bad_arguments():
    with pytest.raises(revenant.Error, match="expected a torch.nn.Module, but got function"):
        revenant.export(lambda x: x, (X,))
    with pytest.raises(revenant.Error, match="do not suit Pair.forward"):
        revenant.export(Pair(), (X,))
    with pytest.raises(revenant.Error, match="expected 1 different names"):
        export(lambda x: x, output_names=["a", "b"])
    with pytest.raises(revenant.Error, match="a result is a str"):
        export(lambda x: (x, "text"))


def test_a_range_is_checked():
    session = revenant.Session(export(lambda x: x, dynamic=({1: Dim("time", max=12)},)))
    with pytest.raises(revenant.Error, match="at most 12"):
        session.run(torch.zeros(2, 13, 6))


@dataclasses.dataclass
class Result:
    scores: torch.Tensor
    absent: None = None


@pytest.mark.parametrize(
    ("forward", "names"),
    [
        (lambda x: x, ["output"]),
        (lambda x: (x, [x, None]), ["output0", "output1"]),
        (lambda x: {"b": x, "a": (x, x)}, ["b", "a.0", "a.1"]),
        (lambda x: collections.namedtuple("Two", "y z")(x, x), ["y", "z"]),
        (Result, ["scores"]),
    ],
)
def test_output_names(forward, names):
    assert [info.name for info in export(forward).outputs] == names


def test_a_branch_on_a_size_is_a_guard():
    program = assert_same(lambda x: x if x.shape[1] % 2 == 0 else -x, sizes=[(2, 12), (1, 2), (3, 30)])
    with pytest.raises(revenant.Error, match="was exported for") as caught:
        revenant.Session(program).run(torch.zeros(1, 7, 6))
    assert caught.value.kind == "guard"


def test_so_is_a_branch_on_what_follows_from_sizes():
    program = assert_same(lambda x: x if torch.arange(x.shape[1]).sum() > 20 else -x)
    with pytest.raises(revenant.Error, match="was exported for"):
        revenant.Session(program).run(torch.zeros(1, 4, 6))


def test_says_when_a_size_is_fixed():
    with pytest.warns(revenant.ExportWarning, match="takes few sizes of 'time'"):
        export(lambda x: x[:, :-1] if x.shape[1] % 4 else x)
    with pytest.warns(revenant.ExportWarning, match="fixes 'batch' at 1"):
        export(lambda x: x.squeeze(0), example=(1, 5))
    with pytest.raises(revenant.Error, match=r"signature_test.py:\d+: this needs the dynamic size time"):
        export(lambda x: x * len("a".ljust(x.shape[1])))


def test_a_branch_on_data_is_refused_even_if_forward_hides_the_error():
    def forward(x):
        try:
            return x if x.sum() > 0 else -x
        except Exception:
            return x

    with pytest.raises(revenant.Error, match="torch.where"):
        export(forward, check=False)


def test_assertions_on_data_are_taken_to_hold():
    def forward(x):
        if not x.isfinite().all():
            raise ValueError(f"bad {x}")
        if x.abs().max().item() > 100:
            raise ValueError
        return x + 1

    assert_same(forward)


def test_a_compiled_module():
    module = Function(lambda self, x: self.layer(x), layer=torch.compile(nn.Linear(6, 2)))
    assert export(torch.compile(module), dynamic=((BATCH_TIME,),)).outputs[0].shape == ("batch", "time", 2)

import subprocess
import sys
from importlib.resources import files
from importlib.util import find_spec
from xml.dom import minidom

import numpy as np
import pytest
from programs import GAIN, accumulator, stateful

import revenant
from revenant import _native

X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize("name", ["model.rvn", "modèle.ONNX"])
def test_saves_and_loads(tmp_path, name):
    accumulator().with_metadata("rate", "16000").save(tmp_path / name)
    program = revenant.load(str(tmp_path / name))
    assert program.metadata["rate"] == "16000"
    assert program.inputs[0] == revenant.TensorInfo("x", "float32", ("batch", 3))
    assert revenant.Session(program).run(X, X)[0].tolist() == [9, 9]


def test_file_errors_name_the_file(tmp_path):
    (tmp_path / "text.rvn").write_text("hello")
    for attempt, kind, words in [
        (lambda: revenant.load(tmp_path / "absent.rvn"), "io", "absent.rvn"),
        (lambda: revenant.load(tmp_path / "text.rvn"), "format", "text.rvn"),
        (lambda: revenant.load(3), "argument", "a str or a Path"),
        (lambda: accumulator().save(tmp_path / "model.pt"), "argument", "'.pt'"),
        (lambda: accumulator().save(tmp_path / "no" / "model.rvn"), "io", "model.rvn"),
    ]:
        with pytest.raises(revenant.Error, match=words) as caught:
            attempt()
        assert caught.value.kind == kind


def test_takes_its_weights_later_and_copies_them(tmp_path):
    program = accumulator(gain=_native.fake("float32", (3,)))
    assert program.missing_weights == ["gain"] and program.state_dict() == {}
    with pytest.raises(revenant.Error, match="gain"):
        revenant.Session(program)
    with pytest.raises(revenant.Error, match="gian"):
        program.with_weights({"gian": GAIN})
    gain = GAIN.astype(np.float64)
    np.savez(tmp_path / "weights.npz", gain=gain)
    filled = program.with_weights({"gain": gain}), program.with_weights(tmp_path / "weights.npz")
    gain[:] = 0
    for each in filled:
        each.state_dict()["gain"][:] = 0
        assert revenant.Session(each).run(X, 0 * X)["y"].tolist() == [6, 6]


def test_edits():
    program = accumulator().with_sizes({"x": (2, 3), "total": (2, 3)}).with_fixed_input("total", X)
    assert [str(info) for info in program.inputs + program.outputs[:1]] == ["x: float32[2, 3]", "y: float32[2]"]
    assert revenant.Session(program).run(X)[0].tolist() == [9, 9]


def test_prints_its_interface():
    lines = repr(stateful()).splitlines()
    assert lines[1:] == [
        "  input  x: float32[batch, 3]",
        "  output y: float32[batch]",
        "  state  total: float32[batch, 3]",
    ]
    assert "mul(%x, %gain)" in stateful().to_text()
    assert stateful().to_dot().startswith("digraph")


def test_draws_its_graph_with_names_as_text():
    drawing = minidom.parseString(stateful()._repr_svg_())
    texts = [node.firstChild.data for node in drawing.getElementsByTagName("text")]
    assert texts[::2] == ["x", "total", "mul", "add", "sum", "next_total", "y"]
    assert "<mixer & co>" in texts[5]
    assert len([path for path in drawing.getElementsByTagName("path") if path.hasAttribute("marker-end")]) == 6


def test_the_wheel_has_the_command_and_types(tmp_path):
    stateful().save(tmp_path / "model.rvn")
    assert "total" in subprocess.check_output(["revenant", "inspect", tmp_path / "model.rvn"], text=True)
    assert files("revenant").joinpath("py.typed").is_file()
    stubs = files("revenant").joinpath("_native.pyi").read_text()
    assert [name for name in dir(_native) if name[0] != "_" and f" {name}" not in stubs] == []


def test_importing_needs_no_pytorch():
    subprocess.run([sys.executable, "-c", "import revenant, sys; assert 'torch' not in sys.modules"], check=True)


@pytest.mark.skipif(find_spec("torch") is not None, reason="PyTorch is installed")
def test_export_asks_for_pytorch():
    with pytest.raises(revenant.Error, match="pip install torch"):
        revenant.export(None)

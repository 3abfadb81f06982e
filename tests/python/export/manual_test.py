"""The manual's Python examples. Each page's run in order, as one script."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[3]
PAGES = [page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if "```python\n" in page.read_text()]


def run(page):
    text, scope = page.read_text(), {}
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), scope)
    return scope


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "revenant" in run(page)


@pytest.mark.skipif(shutil.which("revenant") is None, reason="the command is not on the path")
def test_the_readmes_file_runs_in_cpp_and_dumps_each_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope, frames = run(ROOT / "README.md"), np.ones((3, 40), np.float32)
    np.savez("in.npz", frames=frames)
    subprocess.run("revenant run detector.rvn --inputs in.npz --outputs out.npz --dump dump.npz".split(), check=True)
    expected = scope["Detector"].forward(scope["detector"], scope["torch"].from_numpy(frames))
    assert np.load("out.npz")["output"] == pytest.approx(expected.detach().numpy(), abs=1e-6)
    assert {"gru.0", "gru.1", "head"} <= set(np.load("dump.npz"))

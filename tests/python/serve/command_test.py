"""revenant-serve, with a cluster of its own."""

import contextlib
import ipaddress
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest
from cluster import listens, require_own_network, wait_for
from harness import asynchronous
from models import WIDTH, echo, signals, smoother, unbroken

from revenant.serve import Client

COMMAND = [sys.executable, "-m", "revenant.serve"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--port", "0"], "--port"),
        (["--shape", "x=batch,five"], "expected NAME=SIZE"),
        (["--shape", "z=batch,4"], "no input 'z'"),
        (["--max-streams", "0"], "max_streams"),
    ],
)
def test_a_bad_argument_is_named(tmp_path, arguments, words):
    require_own_network()
    echo().save(tmp_path / "echo.rvn")
    result = subprocess.run([*COMMAND, tmp_path / "echo.rvn", *arguments], capture_output=True, text=True)
    assert result.returncode > 0 and words in result.stderr and "Traceback" not in result.stderr


def test_a_port_is_not_shared_with_a_server_that_would_share_it(tmp_path):
    require_own_network()
    echo().save(tmp_path / "echo.rvn")
    with socket.create_server(("127.0.0.1", 8000), reuse_port=True):
        result = subprocess.run([*COMMAND, tmp_path / "echo.rvn"], capture_output=True, text=True, timeout=120)
    assert result.returncode == 1 and "--port 8000: Address already in use" in result.stderr


def run_example(index, folder):
    manual = Path(__file__).parents[3] / "docs/serving.md"
    code = re.findall(r"^```python on_ray\n(.*?)^```", manual.read_text(), re.MULTILINE | re.DOTALL)[index]
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)


@pytest.mark.slow
def test_the_manuals_corpus(tmp_path):
    require_own_network()
    smoother("audio").save(tmp_path / "denoiser.rvn")
    assert {f"{n} (1, 1, {n}00)" for n in range(1, 9)} <= set(run_example(1, tmp_path).splitlines())


def expect_guarded(port):
    """Ray opens a port for calls between deployments, on every address."""
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel, pytest.raises(grpc.RpcError) as refusal:
        channel.unary_unary("/ray.serve.ASGIService/HandleRequest")(b"", timeout=30)
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


@pytest.mark.slow
@asynchronous
async def test_by_default_it_serves_this_machine_alone_until_it_is_stopped(tmp_path):
    require_own_network()
    echo().save(tmp_path / "echo.rvn")
    environment = {name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"}
    server = subprocess.Popen(
        [*COMMAND, tmp_path / "echo.rvn"], stdout=subprocess.PIPE, text=True, env={**environment, "HOME": str(tmp_path)}
    )
    try:
        url = next(line for line in server.stdout if line.startswith("Serving")).split()[-1]
        frames = signals(40, 1, WIDTH)
        async with Client(url) as client, await client.open() as stream:
            outputs = [(await stream.step(frame))["y"] for frame in frames]
        np.testing.assert_allclose(outputs, unbroken(echo(), frames), rtol=1e-5)
        assert run_example(0, tmp_path) == "[[0. 0. 0. 0.]]\n"
        family = psutil.Process(server.pid).children(recursive=True)
        addresses = [one.laddr for process in family for one in process.net_connections() if one.status == "LISTEN"]
        assert ("127.0.0.1", 8000) in addresses
        for address in addresses:
            if not ipaddress.ip_address(address.ip).is_loopback:
                expect_guarded(address.port)
    finally:
        server.terminate()
    assert server.wait() == 0
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(family, 30)[1])


@pytest.mark.slow
def test_it_keeps_its_port_and_serves_though_its_first_proxy_hangs(tmp_path):
    require_own_network()
    echo().save(tmp_path / "echo.rvn")
    server = psutil.Popen([*COMMAND, tmp_path / "echo.rvn"], stdout=subprocess.PIPE, text=True)
    try:
        proxies = []
        while not proxies and server.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                proxies = [process for process in server.children(recursive=True) if "PROXY" in process.name()]
        proxies[0].suspend()
        second = subprocess.run([*COMMAND, tmp_path / "echo.rvn"], capture_output=True, text=True, timeout=120)
        assert "Address already in use" in second.stderr
        assert any(line.startswith("Serving") for line in server.stdout)
        wait_for("the next proxy", lambda: listens("127.0.0.1", 8000))
        with contextlib.suppress(psutil.NoSuchProcess):
            proxies[0].kill()
    finally:
        server.terminate()
    assert server.wait() == 0

"""Ray Serve and Ray Data on a cluster of two nodes. The tests run in order, and the last kills the worker."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from urllib.request import Request, urlopen

import numpy as np
import pytest
import ray
from cluster import ADDRESS, HEAD, METRICS_PORT, PROGRAMS, WORKER, Cluster, listens, require_own_network, wait_for
from harness import asynchronous
from models import WIDTH, echo, signals, smoother, unbroken
from ray import serve

import revenant
from revenant.serve import Client, _corpus, run_corpus

TOKEN = "a secret"
URLS = [f"ws://{WORKER}:8000", f"ws://{HEAD}:8000"]


@pytest.fixture(scope="module")
def cluster():
    require_own_network()
    with Cluster() as started:
        ray.init(ADDRESS, _node_ip_address=HEAD, log_to_driver=False)
        try:
            wait_for("both nodes", lambda: len(ray.nodes()) == 2)
            yield started
        finally:
            ray.shutdown()


def deploy(folder, *flags):
    """What the command says if it fails."""
    echo().save(folder / "echo.rvn")
    command = [sys.executable, "-m", "revenant.serve", folder / "echo.rvn", "--address", ADDRESS, "--host", "0.0.0.0"]
    environment = {**os.environ, "REVENANT_TOKEN": TOKEN}
    result = subprocess.run([*command, *flags], stderr=subprocess.PIPE, text=True, env=environment)
    sys.stderr.write(result.stderr)
    return result.stderr if result.returncode else None


def replicas():
    details = serve.context._get_global_client().get_serve_details()
    deployments = details["applications"].get("default", {}).get("deployments", {})
    running = deployments.get("Streams", {}).get("replicas", [])
    return {replica["replica_id"]: replica for replica in running if replica["state"] == "RUNNING"}


class Players:
    """Streams that play without a pause, until the end, where each is compared with a local session."""

    def __init__(self):
        self.inputs = signals(12, 20_000, 1, WIDTH)
        self.streams, self.outputs, self.tasks, self.is_over = [], [], [], False

    async def add(self, client):
        stream, outputs = await client.open(), []
        self.tasks.append(asyncio.create_task(self._play(stream, self.inputs[len(self.streams)], outputs)))
        self.streams.append(stream)
        self.outputs.append(outputs)

    async def _play(self, stream, frames, outputs):
        while not self.is_over:
            outputs.append((await stream.step(frames[len(outputs)]))[0])
            await asyncio.sleep(0.02)

    def homes(self):
        return [stream._link and stream._link.hello.replica for stream in self.streams]

    async def go_on(self, frames=40):
        goals = [len(outputs) + frames for outputs in self.outputs]
        while any(len(outputs) < goal for outputs, goal in zip(self.outputs, goals, strict=True)):
            for task in (await asyncio.wait(self.tasks, timeout=0.1))[0]:
                task.result()

    async def compare(self):
        self.is_over = True
        await asyncio.gather(*self.tasks)
        for outputs, frames in zip(self.outputs, self.inputs, strict=False):
            np.testing.assert_allclose(
                np.stack(outputs), unbroken(echo(), frames[: len(outputs)]), rtol=1e-5, atol=1e-5
            )


def client(urls):
    return Client(urls, token=TOKEN, checkpoint_frames=8, reply_seconds=3, resume_seconds=200)


@pytest.mark.slow
def test_a_corpus_gives_what_a_loop_gives_though_a_worker_is_killed(cluster, tmp_path):
    rows = [{"id": i, "x": signals(1, 1, 5 + 7 * i) + i} for i in range(48)]
    rows[5]["x"][0, 0, 3] = np.nan
    rows[9]["x"] = signals(1, 2, 10)
    dataset = ray.data.from_items(rows, override_num_blocks=24)
    mark = tmp_path / "killed"

    class Mortal(_corpus.RowRunner):
        def __call__(self, row):
            if row["id"] == 21 and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(row)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_corpus, "RowRunner", Mortal)
        results = sorted(run_corpus(dataset, smoother().streaming("x", 2), workers=2).take_all(), key=lambda r: r["id"])
    assert mark.exists() and [result["id"] for result in results] == list(range(48))
    assert "NaN" in results[5]["error"] and "'x'" in results[9]["error"]
    for row, result in zip(rows, results, strict=True):
        if row["id"] in (5, 9):
            assert np.size(result["y"]) == 0
        else:
            assert result["error"] == ""
            np.testing.assert_array_equal(result["y"], revenant.Session(smoother()).run(row["x"])[0])


@pytest.mark.slow
@asynchronous
async def test_streams_outlive_a_scale_down_and_an_update_from_a_config_file(cluster, tmp_path):
    echo().save(tmp_path / "echo.rvn")

    def apply(count, max_streams):
        application = {
            "import_path": "revenant.serve:application",
            "args": {"model": str(tmp_path / "echo.rvn"), "token": TOKEN, "max_streams": max_streams},
            "deployments": [{"name": "Streams", "num_replicas": count}],
        }
        config = {"http_options": {"host": "0.0.0.0"}, "applications": [application]}
        (tmp_path / "serve.yaml").write_text(json.dumps(config))
        subprocess.run(
            [PROGRAMS / "serve", "run", "--non-blocking", "--address", ADDRESS, tmp_path / "serve.yaml"], check=True
        )
        wait_for(f"{count} replicas", lambda: len(replicas()) == count)

    apply(3, 2)
    players = Players()
    async with client(URLS) as one:
        for _ in range(2):
            await players.add(one)
        await players.go_on()
        old = set(replicas())
        await asyncio.to_thread(apply, 1, 100)
        # On its way, a stream may stay for a moment on an old replica that is draining.
        await asyncio.to_thread(wait_for, "a new replica", lambda: set(players.homes()) <= set(replicas()) - old)
        await players.go_on()
        assert set(players.homes()) == set(replicas())
        await players.compare()
    serve.delete("default")


@pytest.mark.slow
@asynchronous
async def test_a_second_application_is_told_of_the_firsts_port_and_route(cluster, tmp_path):
    assert deploy(tmp_path, "--name", "first", "--route", "/first") is None
    for flags, words in (["--port", "8001"], "--port 8000, but got"), (["--route", "/first"], "/first"):
        refusal = deploy(tmp_path, *flags)
        assert re.search(f"^revenant-serve: .*{words}", refusal, re.MULTILINE) and "Traceback" not in refusal
    with pytest.raises(revenant.Error, match="a served model's route"):
        async with client(URLS[1] + "/second"):
            pass
    serve.delete("first")


@asynchronous
async def test_streams_outlive_a_replica_and_then_a_node(cluster, tmp_path):
    assert deploy(tmp_path, "--replicas", "3") is None
    wait_for("both proxies", lambda: listens(WORKER, 8000) and listens(HEAD, 8000))
    with pytest.raises(revenant.Error, match="token is missing or wrong"):
        async with Client(URLS):
            pass
    players = Players()
    async with client(URLS) as through_worker, client(URLS[::-1]) as through_head:
        for _ in range(3):
            await players.add(through_worker)
            await players.add(through_head)
        await players.go_on()
        # A proxy prefers the replicas of its own node.
        assert [replicas()[home]["node_ip"] for home in players.homes()[:2]] == [WORKER, HEAD]

        victim = players.homes()[1]
        ray.kill(ray.get_actor(replicas()[victim]["actor_name"], namespace="serve"))
        await players.go_on()
        assert victim not in players.homes()

        victim = players.homes()[0]
        cluster.kill_worker()
        await players.go_on()
        assert victim not in players.homes()
        await players.compare()

        def metrics():
            headers = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
            with urlopen(Request(f"http://{HEAD}:{METRICS_PORT}/metrics", headers=headers)) as page:
                text = page.read().decode()
            return all(f"ray_revenant_{name}" in text for name in ("streams", "batch_size_sum", "step_seconds_sum"))

        wait_for("the metrics", metrics)

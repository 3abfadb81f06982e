"""A Ray cluster of two nodes. The worker has its own network and processes, and a cable to the head."""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

HEAD, WORKER = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{HEAD}:6379"
METRICS_PORT = 9400
PROGRAMS = Path(sys.executable).parent


def require_own_network():
    """Ray listens on many ports, and probes the network."""
    if os.environ.get("REVENANT_OWN_NETWORK") != "1":
        pytest.skip("it needs a network namespace of its own, which .ci/check-python gives it")


def wait_for(what, find, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return found


def listens(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def _run(*command):
    subprocess.run(list(map(str, command)), check=True)


def _node(cores, *options):
    start = [PROGRAMS / "ray", "start", "--block", f"--num-cpus={cores}", f"--object-store-memory={200 << 20}"]
    return [*start, f"--metrics-export-port={METRICS_PORT}", *options]


def _start_apart(command):
    """All the processes that the command starts end with the one that this returns."""
    plug_in = (
        "until ip link set worker up 2>/dev/null; do sleep 0.1; done; "
        f'ip link set lo up; ip address add {WORKER}/24 dev worker; exec "$@"'
    )
    unshare = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return subprocess.Popen([*unshare, "bash", "-c", plug_in, "node", *command])


class Cluster:
    def __enter__(self):
        self.folder = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)  # A socket's path is short.
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()
        _run("ip", "link", "add", "head", "type", "veth", "peer", "name", "worker")
        _run("ip", "address", "add", f"{HEAD}/24", "dev", "head")
        _run("ip", "link", "set", "head", "up")
        head = ["--head", f"--node-ip-address={HEAD}", f"--temp-dir={self.folder.name}", "--include-dashboard=false"]
        self.head = subprocess.Popen(_node(2, *head))
        self.worker = None
        try:
            wait_for("the head", lambda: self.head.poll() is not None or listens(HEAD, 6379))
            assert self.head.poll() is None
            self.worker = _start_apart(_node(1, f"--address={ADDRESS}", f"--node-ip-address={WORKER}"))
            own = os.readlink("/proc/self/ns/net")
            wait_for("the worker's network", lambda: os.readlink(f"/proc/{self.worker.pid}/ns/net") != own)
            _run("ip", "link", "set", "worker", "netns", self.worker.pid)
            # The cable would vanish with the worker's network, and the head's address with it.
            self.worker_network = open(f"/proc/{self.worker.pid}/ns/net")
        except BaseException:
            self.__exit__()
            raise
        return self

    def kill_worker(self):
        """As when a machine loses power: it closes no connection."""
        _run("nsenter", f"--net=/proc/{self.worker.pid}/ns/net", "ip", "address", "flush", "dev", "worker")
        self.worker.kill()

    def __exit__(self, *exception):
        for node in filter(None, (self.worker, self.head)):
            if node.poll() is None:
                for process in [node, *psutil.Process(node.pid).children(recursive=True)]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
            node.wait()
        _run("ip", "link", "delete", "head")
        self.folder.cleanup()

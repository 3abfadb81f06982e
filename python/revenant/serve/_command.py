"""The command revenant-serve."""

import argparse
import contextlib
import dataclasses
import errno
import functools
import os
import signal
import socket
import sys
from collections.abc import Iterator
from typing import Any

from revenant._error import Error, integer
from revenant.serve._application import bound
from revenant.serve._extra import require
from revenant.serve._replica import is_loopback
from revenant.serve._settings import MOST_MESSAGE_BYTES, TOKEN_VARIABLE, Settings, token_from

_NUMBERS = [setting for setting in dataclasses.fields(Settings) if setting.metadata]


def _input_sizes(text: str) -> tuple[str, list[int | str]]:
    name, _, sizes = text.rpartition("=")
    words = [word.strip() for word in sizes.split(",")]
    if not name or not all(word.isdecimal() or word == "batch" for word in words):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE,SIZE with numbers or 'batch', but got {text!r}")
    return name, [word if word == "batch" else int(word) for word in words]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "revenant-serve",
        description="Serves live streams of a model over WebSocket, on Ray Serve.",
        epilog=f"Clients must give the token in ${TOKEN_VARIABLE}, if it is set. Any host but loopback needs one.",
    )
    add = parser.add_argument
    add("model", help="a .rvn, .onnx or .nam file")
    add("--shape", type=_input_sizes, action="append", default=[], metavar="NAME=SIZES",
        help="one frame of an input whose sizes the model leaves open, such as input=batch,576")  # fmt: skip
    add("--address", help="deploy to this Ray cluster and return; by default, run one on this machine until stopped")
    add("--host", default="127.0.0.1", help="where to listen (%(default)s)")
    add("--port", type=int, default=8000, help="(%(default)s)")
    add("--name", default="default", help="the application's name in Ray Serve (%(default)s)")
    add("--route", default="/", help="the path that clients connect to (%(default)s)")
    add("--replicas", type=int, default=1, metavar="N", help="each takes one core (%(default)s)")
    add("--metrics-port", type=int, metavar="PORT", help="for Prometheus, on a cluster that this command runs")
    for setting in _NUMBERS:
        flag = "--" + setting.name.replace("_", "-")
        add(flag, type=int, default=setting.default, metavar="N", help=f"{setting.metadata['meaning']} (%(default)s)")
    return parser


@contextlib.contextmanager
def _port_to_ourselves(host: str, port: int) -> Iterator[None]:
    """Ray's proxy would share its port with another's, and a client would reach either model."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as claim:
        try:
            # A server that is still starting listens on nothing, but holds this.
            claim.bind((host, port))
            with socket.socket(family) as probe:
                if probe.connect_ex((host, port)) == 0:
                    raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
        except OSError as error:
            raise Error(f"cannot listen on --host {host} and --port {port}: {error.strerror}", "io") from None
        yield


def _start_own_cluster(ray: Any, options: argparse.Namespace) -> None:
    cores = max(options.replicas, os.cpu_count() or 1)
    ray.init("local", num_cpus=cores, include_dashboard=False, _metrics_export_port=options.metrics_port)


def _start_proxies(serve: Any, host: str, port: int) -> None:
    start = functools.partial(serve.start, proxy_location="EveryNode", http_options={"host": host, "port": port})
    try:
        start()
    except require("ray.exceptions").RayActorError:
        # Ray replaces a proxy that hangs as it starts, but fails the call that waited for it.
        start()
    # Proxies that run already stay where they are.
    running = serve.context._get_global_client().http_config
    if (running.host, running.port) != (host, port):
        raise Error(
            f"this cluster serves all its applications on --host {running.host} and --port {running.port}, "
            f"but got {host} and {port}"
        )


def _serve(options: argparse.Namespace, held: contextlib.ExitStack) -> None:
    if token_from(None) is None and not is_loopback(options.host):
        raise Error(f"--host {options.host} is not loopback, so it needs a token. Set {TOKEN_VARIABLE}.")
    port = integer("--port", options.port, 1, 65535)
    if not options.route.startswith("/"):
        raise Error(f"--route: expected a path that starts with '/', but got {options.route!r}")
    if options.address is None:
        held.enter_context(_port_to_ourselves(options.host, port))
        # Ray reads these as it is imported.
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        # This keeps Ray's own ports on loopback, on Linux too, but for one in each replica. Ray's token guards that.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        os.environ["RAY_AUTH_MODE"] = "token"
        # Ray would pass any message of over 100 KB through its object store, at the cost of a third process.
        os.environ.setdefault("RAY_max_direct_call_object_size", str(MOST_MESSAGE_BYTES))
    settings = {setting.name: getattr(options, setting.name) for setting in _NUMBERS}
    application = bound(
        {"model": options.model, "sizes": dict(options.shape), **settings},
        num_replicas=integer("--replicas", options.replicas, 1, 1 << 20),
    )
    ray, serve = require("ray"), require("ray.serve")
    if options.address is None:
        _start_own_cluster(ray, options)
    else:
        ray.init(options.address)
    _start_proxies(serve, options.host, port)
    try:
        serve.run(application, name=options.name, route_prefix=options.route)
    except require("ray.serve.exceptions").RayServeException as error:
        raise Error(f"Ray Serve refused the application: {getattr(error, 'cause', error)}") from None
    host = f"[{options.host}]" if ":" in options.host else options.host
    print(f"Serving {options.model} at ws://{host}:{port}{options.route}", flush=True)
    if options.address is None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                signal.pause()


def main() -> int:
    options = _parser().parse_args()
    try:
        with contextlib.ExitStack() as held:
            _serve(options, held)
    except (RuntimeError, OSError) as error:
        print(f"revenant-serve: {error}", file=sys.stderr)
        return 1
    return 0

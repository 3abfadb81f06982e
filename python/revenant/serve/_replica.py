"""A replica as an ASGI application, which knows nothing of Ray."""

import dataclasses
import hashlib
import hmac
import ipaddress
from collections.abc import Mapping
from typing import Any

from revenant.serve._batcher import Batcher, Observer
from revenant.serve._connection import Connection, Receive, Send
from revenant.serve._engine import Engine
from revenant.serve._protocol import Code, Kind, Refusal, encode_notes, message
from revenant.serve._requests import Streams
from revenant.serve._settings import TOKEN_VARIABLE, Settings

POLICY_VIOLATION = 1008  # A WebSocket's code for closing.


def digest_of(token: str | None) -> bytes | None:
    """That of the header which a client with this token sends. Only this goes to the cluster."""
    return None if token is None else hashlib.sha256(f"Bearer {token}".encode()).digest()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Replica:
    def __init__(
        self, model_file: bytes, settings: Settings, token_digest: bytes | None, observer: Observer, name: str
    ) -> None:
        self._engine = Engine(model_file, settings)
        self._hello = dataclasses.replace(self._engine.hello, replica=name)
        self._batcher = Batcher(self._engine, observer)
        self._settings = settings
        self._token_digest = token_digest
        self._observer = observer
        observer.streams(0)

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            for _ in "startup", "shutdown":
                await send({"type": (await receive())["type"] + ".complete"})
            return
        if scope["type"] != "websocket":
            await send({"type": "http.response.start", "status": 426, "headers": [(b"upgrade", b"websocket")]})
            await send({"type": "http.response.body", "body": b"Connect with a WebSocket.\n"})
            return
        if (await receive())["type"] != "websocket.connect":
            return
        await send({"type": "websocket.accept"})
        try:
            self._admit(scope)
            streams = Streams(self._engine, self._batcher, self._observer, self._settings.max_streams)
            await Connection(self._hello, streams, receive, send).serve()
        except Refusal as refusal:
            self._observer.refusal(refusal.code)
            goodbye = message(Kind.GOODBYE, 0, 0, encode_notes([refusal.note(0)]))
            await send({"type": "websocket.send", "bytes": goodbye})
            await send({"type": "websocket.close", "code": POLICY_VIOLATION})

    def _admit(self, scope: Mapping[str, Any]) -> None:
        headers = dict(scope["headers"])
        if self._token_digest is not None:
            given = hashlib.sha256(headers.get(b"authorization", b"")).digest()
            if not hmac.compare_digest(given, self._token_digest):
                raise Refusal(Code.UNAUTHORIZED, "the token is missing or wrong")
            return
        # A config file may have the proxy listen anywhere, so each connection's own address decides. A browser lets
        # any page connect to loopback, but names the page.
        if not is_loopback((scope.get("server") or ("",))[0]) or b"origin" in headers:
            raise Refusal(
                Code.UNAUTHORIZED,
                f"this server has no token, so it serves only programs on its own machine. Set {TOKEN_VARIABLE}.",
            )

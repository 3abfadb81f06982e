"""What an application is given, by the command or by a config file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from revenant._error import Error, expect, integer

TOKEN_VARIABLE = "REVENANT_TOKEN"
# Ray Serve's proxy drops a longer message before a replica could refuse it.
MOST_MESSAGE_BYTES = 8 << 20


def _number(default: int, meaning: str, most: int = 1 << 30) -> Any:
    return field(default=default, metadata={"meaning": meaning, "most": most})


@dataclass(frozen=True)
class Settings:
    """Those that are numbers have their `meaning` and their `most` as metadata."""

    sizes: Mapping[str, Any] = field(default_factory=dict)
    # Keyword arguments of revenant.Model.
    options: Mapping[str, Any] = field(default_factory=dict)
    max_streams: int = _number(1000, "the streams of one replica")
    max_batch: int = _number(128, "the streams in one step", 1 << 16)
    max_message_bytes: int = _number(4 << 20, "the size of one message", MOST_MESSAGE_BYTES)
    max_queued_frames: int = _number(4096, "the frames of one connection whose results it has not read")
    idle_seconds: int = _number(60, "how long a connection may send nothing")

    def __post_init__(self) -> None:
        expect("sizes", self.sizes, Mapping, "a dict of names and sizes")
        expect("options", self.options, Mapping, "a dict of the options of Model")
        for setting in fields(self):
            if setting.metadata:
                integer(setting.name, getattr(self, setting.name), 1, setting.metadata["most"])

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Settings":
        known = [setting.name for setting in fields(Settings)]
        if unknown := [name for name in given if name not in known]:
            raise Error(f"there is no setting {unknown[0]!r}; there are model, token, {', '.join(known)}")
        return Settings(**given)


def token_from(given: object) -> str | None:
    """The one that is given, or else the environment's."""
    token = os.environ.get(TOKEN_VARIABLE, "") if given is None else given
    expect("token", token, str, "a str")
    token = str(token).strip()
    if not (token.isascii() and token.isprintable()):
        raise Error("token: expected printable ASCII characters, which a header can hold")
    return token or None

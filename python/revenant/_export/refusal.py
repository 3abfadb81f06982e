"""Where in the user's code the capture is, and the two ways in which a trace ends early."""

import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import torch

from revenant._error import Error

OURS = str(Path(__file__).parent.parent) + "/"
TORCH = str(Path(torch.__file__).parent) + "/"

# Every refusal of the current trace, since `forward` may catch one and go on.
refusals: list[Error] = []


class Restart(BaseException):
    """The trace has learnt something that it needed earlier. No `except Exception` may stop this."""


def frames() -> Iterator[FrameType]:
    """The frames that `forward` has open, innermost first, without ours."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not frame.f_code.co_filename.startswith(OURS):
            yield frame
        elif frame.f_code.co_name == "call_forward":
            return
        frame = frame.f_back


def asking_frame() -> FrameType | None:
    """The frame that used a size or a tensor, past the methods that only pass the request on."""
    relays = tuple(TORCH + name for name in ("__init__.py", "_tensor.py", "_ops.py", "overrides.py", "fx/"))
    return next((frame for frame in frames() if not frame.f_code.co_filename.startswith(relays)), None)


def user_line() -> str:
    """The innermost line outside PyTorch, or else the outermost in it."""
    chosen = None
    for chosen in frames():
        if not chosen.f_code.co_filename.startswith(TORCH):
            break
    return f"{chosen.f_code.co_filename}:{chosen.f_lineno}" if chosen else "export"


def refusal(message: str, line: str | None = None) -> Error:
    """The error to raise for something at `line`, or at the user's current one."""
    refusals.append(Error(f"{line or user_line()}: {message}", "unsupported"))
    return refusals[-1]

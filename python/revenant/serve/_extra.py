"""The libraries of the `serve` extra, each imported when it is first needed."""

import importlib
from typing import Any

from revenant._error import Error


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Error(f"this needs {module} ({error}). Run: pip install 'revenant[serve]'", "unsupported") from None

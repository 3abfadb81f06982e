"""Models on a Ray cluster: live streams on Ray Serve, and corpora on Ray Data.

These need the package's `serve` extra. A client alone needs only `websockets`.
"""

from revenant.serve._application import application
from revenant.serve._client import Client
from revenant.serve._corpus import run_corpus
from revenant.serve._stream import Stream

__all__ = ["Client", "Stream", "application", "run_corpus"]

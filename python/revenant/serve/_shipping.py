"""A model as the bytes of its .rvn file. Ray takes those to every node, so no folder has to be shared."""

import tempfile
from pathlib import Path

from revenant._error import Error
from revenant._program import FilePath, Program, load

# Ray keeps a deployment's arguments in one message, of at most 512 MB.
MOST_BYTES = 256 << 20


def packed(model: Program | FilePath) -> bytes:
    program = model if isinstance(model, Program) else load(model)
    if missing := program.missing_weights:
        raise Error(f"model: {len(missing)} weights have no values, such as {missing[0]!r}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.rvn")
        program.save(path)
        if (size := path.stat().st_size) > MOST_BYTES:
            raise Error(f"model: it has {size:,} bytes, but at most {MOST_BYTES:,} can go to a cluster", "limit")
        return path.read_bytes()


def unpacked(data: bytes) -> Program:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.rvn")
        path.write_bytes(data)
        return load(path)

"""Checks that NumPy and safetensors open the files that we write, and that we open theirs.

Usage: "$(tools/prefix interop)/bin/python" tests/interop/tensor_files.py bazel-bin/cli/revenant
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

Arrays = dict[str, Any]
DTYPES = ["bool", "float64", "int8", "float16", "int64", "uint8", "float32", "int16", "int32"]


def revenant(*arguments: str | Path) -> None:
    done = subprocess.run([sys.argv[1], *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)


def expect_equal(actual: Arrays, expected: Arrays) -> None:
    np.testing.assert_equal(sorted(actual), sorted(expected))
    for name, array in expected.items():
        native = array.astype(array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(actual[name], native, err_msg=name, strict=True)


def varied_arrays() -> Arrays:
    values = np.random.default_rng(0).uniform(0, 100, (3, 5, 7))
    return {dtype: values.astype(dtype) for dtype in DTYPES} | {
        "scalar": np.array(1.5),
        "vector": np.array([np.nan, -np.inf, 0]),
        "empty": np.zeros((0, 3), np.float32),
        "fortran": np.asfortranarray(values),
        "big-endian": values.astype(">f4"),
        'gewicht/é "名"': values[0, 0],
    }


def check_tensor_files(folder: Path) -> None:
    arrays = varied_arrays()
    np.savez_compressed(folder / "theirs.npz", **arrays)
    revenant("convert", folder / "theirs.npz", folder / "ours.safetensors")
    loaded = load_file(folder / "ours.safetensors")
    expect_equal(loaded, arrays)

    save_file(loaded, folder / "theirs.safetensors", {"sample_rate": "16000"})
    revenant("convert", folder / "theirs.safetensors", folder / "ours.npz")
    expect_equal(dict(np.load(folder / "ours.npz")), arrays)
    revenant("convert", folder / "theirs.safetensors", folder / "ours.safetensors")
    with safe_open(folder / "ours.safetensors", "np") as file:
        np.testing.assert_equal(file.metadata(), {"sample_rate": "16000"})

    for name, array in arrays.items():
        np.save(folder / "theirs.npy", array)
        revenant("convert", folder / "theirs.npy", folder / "ours.npy")
        expect_equal({name: np.load(folder / "ours.npy")}, {name: array})


def crc32c(data: bytes) -> str:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    return f"{crc ^ 0xFFFFFFFF:08x}"


def read_rvn_weights(path: Path) -> Arrays:
    """A reader that follows docs/format.md."""
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    np.testing.assert_equal(metadata["revenant.format"], "1")
    np.testing.assert_equal(crc32c(metadata["revenant.graph"].encode()), metadata["revenant.graph_crc32c"])
    graph, entries = json.loads(metadata["revenant.graph"]), load_file(path)
    weights: Arrays = {}
    for _, _, names, (storage, dtype, sizes, offset) in graph["weights"]:
        data = entries[f"storage.{storage}"]
        np.testing.assert_equal([data.size, crc32c(data.tobytes())], graph["storages"][storage])
        weights |= dict.fromkeys(names, data.view(dtype)[offset : offset + np.prod(sizes)].reshape(sizes))
    return weights


def check_model_file(folder: Path) -> None:
    shapes = {"weight_ih_l0": (9, 2), "weight_hh_l0": (9, 3), "bias_ih_l0": (9,), "bias_hh_l0": (9,)}
    random = np.random.default_rng(1)
    weights = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    (folder / "gru.json").write_text(json.dumps({name: array.tolist() for name, array in weights.items()}))
    revenant("export", folder / "gru.json", folder / "gru.rvn")
    expect_equal(read_rvn_weights(folder / "gru.rvn"), weights)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        check_tensor_files(Path(folder))
        check_model_file(Path(folder))
    print("NumPy and safetensors agree with our .npy, .npz, .safetensors and .rvn files")


if __name__ == "__main__":
    main()

"""Writes models that are converted or quantised, as folders for compare.py. It needs the onnx package.

Usage: write_cases.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

RNG = np.random.default_rng(0)


def weights(*shape: int) -> np.ndarray:
    """As PyTorch starts a layer with that many inputs."""
    return (RNG.uniform(-1, 1, shape) / np.sqrt(shape[-2])).astype(np.float32)


def model_of(graph: str, initializers: dict[str, np.ndarray]) -> onnx.ModelProto:
    """From ONNX's text syntax."""
    model = parser.parse_model('<ir_version: 8, opset_import: ["": 15, "com.microsoft": 1]>' + graph)
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in initializers.items())
    return model


def quantized_lstm(steps: int, batch: int, size: int = 512) -> onnx.ModelProto:
    """What ONNX Runtime's quantize_dynamic makes of an LSTM."""
    initializers = {"b": weights(1, size, 8).reshape(1, -1), "zero": np.zeros(1, np.int8)}
    for name in "wr":
        matrix = weights(1, size, 4 * size)
        initializers[name + "_scale"] = np.abs(matrix).max(axis=(1, 2)) / np.float32(127)
        initializers[name] = np.round(matrix / initializers[name + "_scale"]).astype(np.int8)
    state = f"float[1, {batch}, {size}]"
    return model_of(
        f"""g (float[{steps}, {batch}, {size}] x, {state} h0, {state} c0)
              => (float[{steps}, 1, {batch}, {size}] y, {state} h, {state} c) {{
          y, h, c = com.microsoft.DynamicQuantizeLSTM <hidden_size = {size}> (
              x, w, r, b, , h0, c0, , w_scale, zero, r_scale, zero)
        }}""",
        initializers,
    )


def keras_gru(steps: int, features: int, units: int) -> onnx.ModelProto:
    """A GRU as tf2onnx writes one that it does not recognise."""
    return model_of(
        f"""g (float[1, {steps}, {features}] x) => (float[1, {steps}, {units}] y)
            <int32 zero = {{0}}, int32 one = {{1}}, int64 first = {{0}}, float unit = {{1}}, bool yes = {{1}}> {{
          steps = Transpose <perm = [1, 0, 2]> (x)
          sizes = Shape (steps)
          length = Gather (sizes, first)
          count, last, stacked = Loop (length, yes, zero, h0) <body = body (int64 i, bool on, int32 t, float[1, U] h)
              => (bool goes_on, int32 next_t, float[1, U] next_h, float[1, U] item) {{
            next_t = Add (t, one)
            t_f = Cast <to = 1> (next_t)
            length_f = Cast <to = 1> (length)
            goes_on = Less (t_f, length_f)
            xt = Gather (steps, t)
            of_x = MatMul (xt, w)
            x_sums = Add (of_x, w_bias)
            of_h = MatMul (h, r)
            h_sums = Add (of_h, r_bias)
            xz, xr, xn = Split <axis = -1> (x_sums)
            hz, hr, hn = Split <axis = -1> (h_sums)
            z_sum = Add (xz, hz)
            z = Sigmoid (z_sum)
            r_sum = Add (xr, hr)
            reset = Sigmoid (r_sum)
            held = Mul (reset, hn)
            n_sum = Add (xn, held)
            n = Tanh (n_sum)
            rest = Sub (unit, z)
            kept = Mul (z, h)
            added = Mul (rest, n)
            next_h = Add (kept, added)
            item = Identity (next_h)
          }}>
          y = Transpose <perm = [1, 0, 2]> (stacked)
        }}""",
        {
            "h0": np.zeros((1, units), np.float32),
            "w": weights(features, 3 * units),
            "r": weights(units, 3 * units),
            "w_bias": weights(units, 3).ravel(),
            "r_bias": weights(units, 3).ravel(),
        },
    )


def write(folder: Path, model: onnx.ModelProto, settings: dict[str, object]) -> None:
    """One case."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    (folder / "case.json").write_text(json.dumps(settings))


if __name__ == "__main__":
    root = Path(sys.argv[1])
    # One value that rounds to another level moves all later ones, by about a level.
    stepped = {"state": {"h": "h0", "c": "c0"}, "tolerance": 1e-2}
    for steps, batch in ((1, 1), (100, 1), (100, 8)):
        write(root / f"int8_lstm_{steps}x{batch}", quantized_lstm(steps, batch), stepped)
    for units in (32, 128, 512):
        write(root / f"keras_gru_{units}", keras_gru(100, 40, units), {})

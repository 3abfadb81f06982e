"""Compares Revenant with ONNX Runtime on random cases of the operators that it spells in other ops."""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np
from onnx_options import Node, main, sometimes, values

MICROSOFT = "com.microsoft"


def longs(*numbers: int) -> Any:
    return np.array(numbers, np.int64)


def levels(rng: random.Random, dtype: Any, *shape: int) -> Any:
    """Without VNNI, ONNX Runtime's sums saturate unless signed bytes keep to 7 bits."""
    low, high = (-64, 64) if dtype == np.int8 else (0, 256)
    return np.asarray(np.random.default_rng(rng.getrandbits(32)).integers(low, high, shape), dtype)


def scales(rng: random.Random, *shape: int) -> Any:
    return np.asarray(0.011 + 0.003 * values(rng, *shape), np.float32)


def resize(rng: random.Random) -> Node:
    x = values(rng, 2, 3, rng.randint(2, 9), rng.randint(2, 9))
    factors = np.array([1, 1, *rng.choices([0.5, 0.7, 1, 1.5, 2, 2.3, 3], k=2)], np.float32)
    factors[3] = 2 if factors[3] < 2 and factors[2] == 1 else factors[3]
    if rng.random() < 0.2:
        return Node("Resize", [x, factors], {"mode": rng.choice(["nearest", "linear"])}, opset=10)
    mode = rng.choice(["nearest", "linear", "cubic"])
    coordinates = rng.choice(["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"])
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    attributes["nearest_mode"] = rng.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
    if rng.random() < 0.5:
        return Node("Resize", [x, None, factors], attributes, opset=18)
    return Node("Resize", [x, None, None, longs(2, 3, rng.randint(1, 13), rng.randint(10, 13))], attributes, opset=18)


def einsum(rng: random.Random) -> Node:
    sizes = {label: rng.randint(1, 4) for label in "abcde"}
    terms = ["".join(rng.sample("abcde", rng.randint(1, 4))) for _ in range(rng.randint(1, 3))]
    used = sorted(set("".join(terms)))
    result = "".join(rng.sample(used, rng.randint(0, len(used))))
    batch = sometimes(rng, [2, 3]) or []
    dots = "..." if batch else ""
    operands = [values(rng, *batch, *(sizes[label] for label in term)) for term in terms]
    return Node("Einsum", operands, {"equation": ",".join(dots + term for term in terms) + "->" + result + dots})


def fourier(rng: random.Random) -> Node:
    size = rng.choice([8, 12, 16, 30])
    if rng.random() < 0.5:
        operands = [
            values(rng, 2, 70, 1),
            np.array(rng.randint(1, 9)),
            sometimes(rng, values(rng, size)),
            np.array(size),
        ]
        return Node("STFT", operands, {"onesided": rng.randint(0, 1)}, tolerance=1e-4)
    parts = rng.randint(1, 2)
    attributes = {"inverse": rng.randint(0, 1)} if parts == 2 else {"onesided": rng.randint(0, 1)}
    operands = [values(rng, 2, size, 4, parts), None, np.array(rng.choice([1, 2, -3]))]
    return Node("DFT", operands, attributes, tolerance=1e-4)


def column_to_image(rng: random.Random) -> Node:
    axes = range(2)  # With any other number, ONNX Runtime leaves much of its result unwritten.
    image, block = [rng.randint(7, 9) for _ in axes], [rng.randint(1, 3) for _ in axes]
    strides, dilations = [rng.randint(1, 4) for _ in axes], [rng.randint(1, 3) for _ in axes]
    pads = [rng.randint(0, 2) for _ in axes] * 2
    counts = [(image[i] + 2 * pads[i] - dilations[i] * (block[i] - 1) - 1) // strides[i] + 1 for i in axes]
    x = values(rng, 2, 2 * int(np.prod(block)), int(np.prod(counts)))
    return Node("Col2Im", [x, longs(*image), longs(*block)], {"strides": strides, "dilations": dilations, "pads": pads})


def selection(rng: random.Random) -> Node:
    x = np.round(values(rng, 4, rng.randint(1, 5), 2))
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 0], "ceil_mode": rng.randint(0, 1), "p": 3}
    return rng.choice(
        [
            Node("NonZero", [x]),
            Node("Unique", [x], {"sorted": rng.randint(0, 1), "axis": rng.choice([None, 0, 1])}, 4),
            Node("ReverseSequence", [x, longs(*rng.choices(range(1, 5), k=x.shape[1]))]),
            Node("Det", [values(rng, 3, 5, 5)]),
            Node("LpPool", [values(rng, 2, 2, rng.randint(4, 9))], window),
            Node("GlobalLpPool", [x]),
            Node("Hardmax", [values(rng, 2, 3, 4)], {"axis": 1}, opset=11),
        ]
    )


def integer_product(rng: random.Random) -> Node:
    dtype = rng.choice([np.int8, np.uint8])
    depth, count = rng.randint(1, 70), rng.randint(1, 70)
    by_column = sometimes(rng, (count,)) or ()
    x, x_zero = levels(rng, np.uint8, 3, depth), levels(rng, np.uint8)
    weight, scale, zero = levels(rng, dtype, depth, count), scales(rng, *by_column), levels(rng, dtype, *by_column)
    bias = sometimes(rng, values(rng, count))
    groups = rng.choice([1, 2, 4])
    image, kernel = levels(rng, np.uint8, 2, 4, 7, 6), levels(rng, np.uint8, 8, 4 // groups, 3, 2)
    window = {"group": groups, "strides": [rng.randint(1, 2), 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}
    offsets = np.arange(count, dtype=np.int32) * 100
    return rng.choice(
        [
            Node("MatMulInteger", [x, weight, x_zero, zero]),
            Node("ConvInteger", [image, kernel, x_zero, levels(rng, np.uint8)], window),
            Node("DynamicQuantizeMatMul", [values(rng, 2, 3, depth), weight, scale, zero, bias], domain=MICROSOFT),
            Node("MatMulIntegerToFloat", [x, weight, scales(rng), scale, x_zero, zero, bias], domain=MICROSOFT),
            Node("QGemm", [x, scales(rng), x_zero, weight, scale, zero, offsets], {"alpha": 0.5}, domain=MICROSOFT),
        ]
    )


def requantized(rng: random.Random) -> Node:
    def quantized(*shape: int) -> list[Any]:
        return [levels(rng, np.uint8, *shape), scales(rng), levels(rng, np.uint8)]

    x, other, result = quantized(1, 3, 4, 4), quantized(1, 3, 4, 4), quantized()[1:]
    by_channel = [levels(rng, np.int8, 2, 3, 2, 2), scales(rng, 2) / 5, np.zeros(2, np.int8)]
    pool = {"kernel_shape": [2, 2], "channels_last": rng.randint(0, 1)}
    node = rng.choice(
        [
            Node("QLinearAdd", x + other + result),
            Node("QLinearMul", x + other + result),
            Node("QLinearSigmoid", x + result),
            Node("QLinearLeakyRelu", x + result, {"alpha": 0.3}),
            Node("QLinearAveragePool", x + result, pool),
            Node("QLinearGlobalAveragePool", x + result, {"channels_last": rng.randint(0, 1)}),
            Node("QLinearConcat", result + x + other, {"axis": 1}),
            Node("QLinearWhere", [x[0] > 99, *x, *other, *result]),
            Node(
                "QLinearSoftmax", [*x, np.array(1 / 256, np.float32), np.array(0, np.uint8)], {"opset": 13, "axis": 1}
            ),
            Node("QLinearConv", [*x, *by_channel, *result, np.array([300, -500], np.int32)]),
        ]
    )
    node.domain = "" if node.op_type == "QLinearConv" else MICROSOFT
    return node


def quantized_lstm(rng: random.Random) -> Node:
    direction = rng.choice(["forward", "reverse", "bidirectional"])
    count = 2 if direction == "bidirectional" else 1
    steps, batch, size, hidden = rng.randint(1, 4), rng.randint(1, 3), rng.randint(1, 9), rng.randint(1, 6)
    by_column = sometimes(rng, (count, 4 * hidden)) or (count,)
    operands = [
        values(rng, steps, batch, size),
        levels(rng, np.int8, count, size, 4 * hidden),
        levels(rng, np.int8, count, hidden, 4 * hidden),
        sometimes(rng, values(rng, count, 8 * hidden)),
        sometimes(rng, np.array(rng.choices(range(1, steps + 1), k=batch), np.int32)),
        sometimes(rng, values(rng, count, batch, hidden)),
        sometimes(rng, values(rng, count, batch, hidden)),
        sometimes(rng, values(rng, count, 3 * hidden)),
        *(part for _ in "WR" for part in (scales(rng, *by_column), np.zeros(by_column, np.int8))),
    ]
    attributes = {"direction": direction, "hidden_size": hidden, "input_forget": int(rng.random() < 0.2)}
    attributes["clip"] = sometimes(rng, 0.9)
    return Node("DynamicQuantizeLSTM", operands, attributes, 3, domain=MICROSOFT)


def fused(rng: random.Random) -> Node:
    x, row = values(rng, 2, 3, 4), values(rng, 4)
    activation, parameters = rng.choice([("Tanh", []), ("LeakyRelu", [0.2]), ("HardSigmoid", [0.3, 0.4])])
    conv = {"activation": activation, "activation_params": parameters or None}
    gemm = {"activation": activation, **dict(zip(["activation_alpha", "activation_beta"], parameters, strict=False))}
    turned = {name: rng.randint(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
    node = rng.choice(
        [
            Node("FusedConv", [x, values(rng, 3, 3, 1), values(rng, 3), sometimes(rng, x)], conv),
            Node("FusedGemm", [x[0], values(rng, 4, 4), row], gemm),
            Node("FusedMatMul", [values(rng, 3, 3, 3), values(rng, 3, 3, 3)], turned | {"alpha": 0.5}),
            Node("Gelu", [x]),
            Node("BiasGelu", [x, row]),
            Node("FastGelu", [x, sometimes(rng, row)]),
            Node("QuickGelu", [x]),
            Node("SkipLayerNormalization", [x, values(rng, 2, 3, 4), row, values(rng, 4), sometimes(rng, row)]),
            Node("SkipSimplifiedLayerNormalization", [x, values(rng, 2, 3, 4), row], {"epsilon": 0.1}),
        ]
    )
    node.domain = MICROSOFT
    return node


FAMILIES = [resize, einsum, fourier, column_to_image, selection, integer_product, requantized, quantized_lstm, fused]

if __name__ == "__main__":
    sys.exit(main(FAMILIES, 40))

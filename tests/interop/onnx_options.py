"""Compares Revenant with ONNX Runtime on random mixes of the options that ONNX's tests leave out."""

from __future__ import annotations

import argparse
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx_peer import TOLERANCE, Arrays, CheckError, check_both_ways

# How many of alpha and beta each takes. Those that can grow without bound are not used for gates.
GATES = {"Sigmoid": 0, "HardSigmoid": 2}
ACTIVATIONS = GATES | {"Tanh": 0, "Relu": 0, "Softsign": 0, "Softplus": 0}
ACTIVATIONS |= {"LeakyRelu": 1, "Elu": 1, "ThresholdedRelu": 1, "Affine": 2, "ScaledTanh": 2}
LARGEST = 2**63 - 1


@dataclass
class Node:
    """One node and its operands. The first is always an input; None leaves one out."""

    op_type: str
    operands: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 20
    domain: str = ""
    tolerance: float = TOLERANCE


def values(rng: random.Random, *shape: int) -> Any:
    return np.random.default_rng(rng.getrandbits(32)).uniform(-1, 1, shape).astype(np.float32)


def sometimes(rng: random.Random, value: Any) -> Any:
    return value if rng.random() < 0.5 else None


def activation_attributes(rng: random.Random, per_direction: int, count: int) -> dict[str, Any]:
    is_rnn = per_direction == 1
    names = [rng.choice(list(ACTIVATIONS if is_rnn or index % per_direction else GATES)) for index in range(count)]
    attributes: dict[str, Any] = {"activations": names}
    for needed, key in enumerate(["activation_alpha", "activation_beta"], 1):
        taking = [name for name in names if is_rnn or ACTIVATIONS[name] >= needed]
        attributes[key] = [rng.uniform(0.1, 0.6) for _ in taking] or None
    return attributes


def recurrent(rng: random.Random) -> Node:
    op_type, gates, functions = rng.choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction = rng.choice(["forward", "reverse", "bidirectional"])
    passes = 2 if direction == "bidirectional" else 1
    time, batch, features = rng.randint(1, 5), rng.randint(1, 5), rng.randint(1, 9)
    hidden = rng.choice([1, 3, 8, 17])
    operands = [
        values(rng, time, batch, features),
        values(rng, passes, gates * hidden, features) / 2,
        values(rng, passes, gates * hidden, hidden) / hidden,
        sometimes(rng, values(rng, passes, 2 * gates * hidden)),
        sometimes(rng, np.array([rng.randint(0, time) for _ in range(batch)], np.int32)),
        sometimes(rng, values(rng, passes, batch, hidden)),
    ]
    attributes = {"hidden_size": hidden, "direction": direction, "clip": sometimes(rng, 0.7)}
    attributes |= sometimes(rng, activation_attributes(rng, functions, functions * passes)) or {}
    if op_type == "GRU":
        attributes["linear_before_reset"] = rng.randint(0, 1)
    if op_type == "LSTM":
        attributes["input_forget"] = rng.randint(0, 1)
        operands.append(sometimes(rng, values(rng, passes, batch, hidden)))
        operands.append(sometimes(rng, values(rng, passes, 3 * hidden)))
    return Node(op_type, operands, attributes, 3 if op_type == "LSTM" else 2, rng.choice([9, 14]))


def window(rng: random.Random) -> Node:
    op_type = rng.choice(["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
    axes, groups = rng.randint(1, 2), rng.randint(1, 2)
    kernel = [rng.randint(2, 3) for _ in range(axes)]
    strides = [rng.randint(1, 2) for _ in range(axes)]
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": strides}
    if rng.random() < 0.3:
        attributes["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        if "Pool" in op_type:  # A stride past the kernel makes SAME padding negative.
            attributes["strides"] = [rng.randint(1, 6) for _ in range(axes)]
    else:
        attributes["pads"] = [rng.randint(0, 1) for _ in range(2 * axes)]
        attributes["dilations"] = [rng.randint(1, 2) for _ in range(axes)]
    operands = [values(rng, 2, 2 * groups, *(rng.randint(5, 9) for _ in range(axes)))]
    if "Conv" in op_type:
        attributes["group"] = groups
        operands += [values(rng, 2 * groups, 2, *kernel), sometimes(rng, values(rng, 2 * groups))]
    elif "pads" in attributes:
        attributes["ceil_mode"] = rng.randint(0, 1)
    if op_type == "ConvTranspose" and "pads" in attributes:
        attributes["output_padding"] = [rng.randrange(stride) for stride in strides]
    if op_type == "AveragePool":
        attributes["count_include_pad"] = rng.randint(0, 1)
    return Node(op_type, operands, attributes, rng.randint(1, 2) if op_type == "MaxPool" else 1)


def slicing(rng: random.Random) -> Node:
    bounds = [*range(-7, 8), -LARGEST - 1, LARGEST - 1]
    lists = [rng.choice(bounds), rng.choice(bounds), rng.randint(-2, 1), rng.choice([-2, -1, 1, 3])]
    return Node("Slice", [values(rng, 4, 5), *(np.array([item]) for item in lists)], opset=13)


def padding(rng: random.Random) -> Node:
    mode = rng.choice(["constant", "reflect", "edge", "wrap"])
    pads = np.array([rng.randint(-1 if mode == "constant" else 0, 3) for _ in range(4)])
    return Node("Pad", [values(rng, 4, 5), pads, sometimes(rng, values(rng))], {"mode": mode})


def build(rng: random.Random, node: Node) -> tuple[onnx.ModelProto, Arrays]:
    """The operands after the first are all weights, or all inputs. Any size of x may be dynamic."""
    names = [f"in{i}" if operand is not None else "" for i, operand in enumerate(node.operands)]
    given = {name: operand for name, operand in zip(names, node.operands, strict=True) if name}
    inputs = given if rng.random() < 0.3 else {"in0": given["in0"]}
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(value.dtype),
            [sometimes(rng, size) if name == "in0" else size for size in value.shape],
        )
        for name, value in inputs.items()
    ]
    outputs = [f"out{i}" for i in range(node.outputs)]
    graph = helper.make_graph(
        [helper.make_node(node.op_type, names, outputs, domain=node.domain, **node.attributes)],
        "options",
        declared,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(v, name) for name, v in given.items() if name not in inputs],
    )
    opsets = [helper.make_opsetid("", node.opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9), inputs


def check_against_peer(cli: Path, model: onnx.ModelProto, inputs: Arrays, tolerance: float) -> None:
    # With more threads, a quantised LSTM takes a scale for each thread's part of the batch.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    expected = {}
    for output, result in zip(model.graph.output, results, strict=True):
        expected[output.name] = result
        dtype = helper.np_dtype_to_tensor_dtype(result.dtype)
        output.type.CopyFrom(helper.make_tensor_type_proto(dtype, [None] * result.ndim))
    check_both_ways(cli, model, inputs, expected, tolerance)


def check(cli: Path, family: Callable[[random.Random], Node], seed: int) -> bool:
    rng = random.Random(seed)
    node = family(rng)
    try:
        check_against_peer(cli, *build(rng, node), node.tolerance)
    except CheckError as error:
        print(f"FAIL {family.__name__} {seed}, {node.op_type} {node.attributes}: {error}")
        return False
    return True


def main(families: list[Callable[[random.Random], Node]], seeds: int) -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("cli", type=Path)
    parser.add_argument("--seeds", type=int, default=seeds, help="cases of each family")
    options = parser.parse_args()
    verdicts = [check(options.cli, family, seed) for family in families for seed in range(options.seeds)]
    print(f"{verdicts.count(True)} passed, {verdicts.count(False)} failed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main([recurrent, window, slicing, padding], 100))

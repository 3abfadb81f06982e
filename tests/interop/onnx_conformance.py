"""Runs ONNX's own node tests through the `revenant` command, and our exports of them on the peer.

Every test that has only the operators and dtypes which docs/onnx.md lists must pass. It also counts
the tests that ONNX Runtime passes, of all that have those dtypes and ONNX's own operators.
"""

from __future__ import annotations

import argparse
import fnmatch
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx import TensorProto, numpy_helper
from onnx_peer import Arrays, CheckError, check_both_ways, compare, run_on_peer

TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
DOCS = Path(__file__).parents[2] / "docs/onnx.md"
DTYPES = {
    TensorProto.FLOAT,
    TensorProto.DOUBLE,
    TensorProto.FLOAT16,
    TensorProto.INT64,
    TensorProto.INT32,
    TensorProto.INT16,
    TensorProto.INT8,
    TensorProto.BOOL,
    TensorProto.UINT8,
}
OLDEST_OPSET = 7
# ONNX's own tolerance for these tests.
TOLERANCE = 1e-3
# These expect one particular stream of random numbers.
RANDOM = re.compile(r"test_training_dropout(_default)?(_mask)?|test_bernoulli.*")
# docs/onnx.md says that these are refused: the Scan of opset 8, and an output_shape that differs.
REFUSED = {"test_scan_sum", "test_maxunpool_export_with_output_shape"}


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def dtypes_in(graph: onnx.GraphProto) -> Iterator[int]:
    yield from (tensor.data_type for tensor in graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t.data_type
            if attribute.name == "to":
                yield attribute.i


def operators_in(model: onnx.ModelProto) -> set[str]:
    return {node.op_type for graph in graphs_in(model.graph) for node in graph.node}


def is_in_scope(model: onnx.ModelProto) -> bool:
    graphs = list(graphs_in(model.graph))
    ports = [*model.graph.input, *model.graph.output]
    return (
        all(opset.version >= OLDEST_OPSET for opset in model.opset_import if not opset.domain)
        and all(not n.domain for g in graphs for n in g.node)
        and all(port.type.tensor_type.elem_type in DTYPES for port in ports)
        and all(dtype in DTYPES for graph in graphs for dtype in dtypes_in(graph))
    )


def read_arrays(folder: Path, role: str, names: list[str]) -> Arrays:
    return {
        name: numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{index}.pb")) for index, name in enumerate(names)
    }


def read_case(test: Path, model: onnx.ModelProto) -> tuple[Arrays, Arrays]:
    data = test / "test_data_set_0"
    inputs = read_arrays(data, "input", [value.name for value in model.graph.input])
    return inputs, read_arrays(data, "output", [value.name for value in model.graph.output])


def peer_passes(test: Path, inputs: Arrays, expected: Arrays) -> bool:
    try:
        compare(run_on_peer(test / "model.onnx", inputs), expected, TOLERANCE)
    except CheckError:
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cli", type=Path)
    parser.add_argument("pattern", nargs="?", default="*", help="such as 'test_lstm_*'")
    options = parser.parse_args()
    operators = set(re.findall(r"^\| `(\w+)` \|", DOCS.read_text(), re.MULTILINE))
    counts: Counter[str] = Counter()
    for test in sorted(TESTS.iterdir()):
        if not fnmatch.fnmatch(test.name, options.pattern) or not (test / "model.onnx").exists():
            continue
        model = onnx.load(test / "model.onnx")
        if RANDOM.fullmatch(test.name) or not is_in_scope(model):
            counts["out of scope"] += 1
            continue
        inputs, expected = read_case(test, model)
        is_passed_by_peer = peer_passes(test, inputs, expected)
        counts["passed by the peer"] += is_passed_by_peer
        used = operators_in(model)
        if test.name in REFUSED or not used <= operators:
            counts["refused"] += 1
            continue
        try:
            # The exported opset has no BitCast. What the peer cannot do, it cannot do from our export.
            check_both_ways(options.cli, model, inputs, expected, TOLERANCE, "BitCast" not in used, is_passed_by_peer)
            counts["passed"] += 1
        except CheckError as error:
            print(f"FAIL {test.name}: {str(error)[:400]}")
            counts["failed"] += 1
    print(
        ", ".join(
            f"{counts[key]} {key}" for key in ("passed", "failed", "refused", "out of scope", "passed by the peer")
        )
    )
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())

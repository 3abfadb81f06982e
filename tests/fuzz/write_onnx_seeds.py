"""Writes a small model of every imported operator into a folder, for the ONNX fuzzer to start from.

They are ONNX's own node tests and our random cases. The fuzzer makes up inputs, so all but the first
become weights, which keep their valid values.
"""

import random
import sys
from pathlib import Path

import onnx

sys.path.insert(0, str(Path(__file__).parents[1] / "interop"))
from onnx_composites import FAMILIES  # noqa: E402
from onnx_conformance import TESTS, is_in_scope, read_case  # noqa: E402
from onnx_options import build  # noqa: E402

LARGEST = 8 << 10


def models():
    for test in sorted(TESTS.iterdir()):
        if "expanded" in test.name or not (test / "model.onnx").exists():
            continue
        model = onnx.load(test / "model.onnx")
        if not is_in_scope(model):
            continue
        inputs, _ = read_case(test, model)
        model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in list(inputs.items())[1:])
        del model.graph.input[1:]
        yield model
    for family in FAMILIES:
        for seed in range(20):
            rng = random.Random(seed)
            yield build(rng, family(rng))[0]


if __name__ == "__main__":
    for index, model in enumerate(models()):
        if model.ByteSize() <= LARGEST:
            onnx.save(model, Path(sys.argv[1]) / f"operator-{index}.onnx")

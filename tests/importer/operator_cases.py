"""ONNX's own test cases for its operators, as models with weights.

As a program, it writes them into a folder, as seeds for the fuzzer.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

TWO_BLOBS = {"Add", "Sub", "Mul", "Div", "Max", "Min", "MatMul", "Concat", "Greater", "Einsum"}


def is_plain(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.char in "?bBhHiIlLqQfd"


def cases():
    """The name, model, inputs and outputs of each case of one node with ordinary tensors."""
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases(None)
    for case in found:
        if case.model is not None and len(case.model.graph.node) == 1 and case.data_sets:
            inputs, outputs = case.data_sets[0]
            if inputs and all(map(is_plain, [*inputs, *outputs])):
                yield case.name, case.model, inputs, outputs


def with_weights(model, inputs, blobs):
    """A copy in which only the first `blobs` inputs remain, and the values for those."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    values = dict(zip((entry.name for entry in model.graph.input), inputs, strict=True))
    for entry in model.graph.input[blobs:]:
        array = np.asarray(values.pop(entry.name))
        copy.graph.initializer.append(numpy_helper.from_array(array, entry.name))
    del copy.graph.input[blobs:]
    if not values:
        copy.graph.input.append(helper.make_tensor_value_info("unused", 1, [1]))
    return copy, values or {"unused": np.zeros(1, "f")}


def variants(model, inputs):
    for blobs in (0, 1, 2) if model.graph.node[0].op_type in TWO_BLOBS else (0, 1):
        yield blobs, *with_weights(model, inputs, blobs)


if __name__ == "__main__":
    for name, model, inputs, _ in cases():
        for blobs, variant, _ in variants(model, inputs):
            if variant.ByteSize() < 3000:
                onnx.save(variant, Path(sys.argv[1]) / f"{name}_{blobs}.onnx")

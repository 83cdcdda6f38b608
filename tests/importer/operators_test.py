"""Each operator against the results that ONNX publishes for it."""

import itertools
import re
import subprocess
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx_models import Graph, assert_matches, convert, forward, layer_types, noise, refusal
from operator_cases import cases, variants

# Dropout follows the net's phase and not the model's flag. The maximum of no booleans is not -inf.
DIFFERENT = re.compile("training_dropout|empty_set_bool")
REPEATED = re.compile(r"_(uint\d+|int8|int16|float64)$")  # a case again, for another type
ROUNDED = re.compile("ceil_last_window_starts_on_pad")  # their results have four digits


def outcome(model, values, outputs, tolerance):
    onnx.save(model, "model.onnx")
    for name, array in values.items():
        np.save(f"{name}.npy", array)
    inputs = [f"-input={name}={name}.npy" for name in values]
    ran = subprocess.run(
        ["caffe", "predict", "-threads=1", "-model=model.onnx", "-output=out", *inputs],
        capture_output=True,
        check=False,
    )
    if ran.returncode != 0:
        return "refused" if ran.returncode == 1 else "crashed"
    for declared, wanted in zip(model.graph.output, outputs, strict=True):
        got = np.load(f"out/{declared.name}.npy")
        if got.shape != wanted.shape or not np.allclose(got, wanted, 1e-4, tolerance, True):
            return "wrong"
    return "right"


def test_onnxs_cases_of_the_listed_operators_are_right_or_refused(root):
    manual = (root / "docs/importing.md").read_text().split("## Operators")[1].split("\n## ")[0]
    rows = re.findall(r"^\| [^|]+ \| ([^|]+) \|", manual, re.M)[1:]
    listed = set(re.findall(r"\w+", " ".join(rows)))
    results, tried = defaultdict(list), defaultdict(set)
    for name, model, inputs, outputs in cases():
        kind = model.graph.node[0].op_type
        if kind in listed and not DIFFERENT.search(name) and not REPEATED.search(name):
            for blobs, variant, values in variants(model, inputs):
                result = outcome(variant, values, outputs, 1e-4 if ROUNDED.search(name) else 1e-5)
                results[result].append(f"{name} with {blobs} blobs")
                tried[kind].add(result)
    assert results["wrong"] + results["crashed"] == []
    # Two take only a MaxPool's indices. The third's cases declare a shape that values decide.
    never = {kind for kind in tried if "right" not in tried[kind]}
    assert never == {"MaxUnpool", "ScatterElements", "Compress"}
    assert len(results["right"]) > 1000


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool", "AveragePool counting its padding"])
def test_pooling_with_any_window(kind):
    g, outputs = Graph(1, 2, 8, 9), []
    counting = {"count_include_pad": 1} if " " in kind else {}
    for kernel, stride, begin, end, up in itertools.product(
        (1, 2, 3, 5), (1, 2, 3), range(3), range(3), (0, 1)
    ):
        if max(begin, end) < kernel:
            window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "ceil_mode": up}
            pads = [begin, end, end, end]
            outputs.append(getattr(g, kind.split()[0])(g.x, pads=pads, **window, **counting))
    g.save(*outputs)
    convert()
    assert_matches(g.shape)


def test_convolutions_and_their_transposes_with_any_padding():
    g, outputs = Graph(2, 4, 6, 7), []
    for stride, begin, end, dilation in itertools.product((1, 2, 3), range(3), range(3), (1, 2)):
        window = {"strides": [stride, 2], "pads": [begin, 1, end, 0], "dilations": [dilation, 1]}
        outputs.append(g.Conv(g.x, noise(6, 2, 3, 2), noise(6), group=2, **window))
        outputs += [
            g.ConvTranspose(
                g.x, noise(4, 3, 3, 2), noise(6), group=2, output_padding=more, **window
            )
            for more in ([0, 0], [stride - 1, 1])
        ]
    for rule, stride in itertools.product(("SAME_UPPER", "SAME_LOWER", "VALID"), (1, 2)):
        for kind in (g.Conv, g.ConvTranspose):
            outputs.append(kind(g.x, noise(4, 4, 4, 3), strides=[stride] * 2, auto_pad=rule))
    g.save(*outputs)
    convert()
    assert_matches(g.shape)


def test_arithmetic_with_constants_of_any_shape():
    g = Graph(2, 3, 4, 5)
    shapes = [(), (1,), (5,), (3, 1, 1), (1, 3, 4, 1), (3, 1, 5), (2, 1, 1, 1), (2, 1, 3, 1, 1)]
    positive = g.Exp(g.x)
    g.save(
        *(
            kind(*operands)
            for kind in (g.Add, g.Sub, g.Mul, g.Div, g.Max, g.Min)
            for shape in shapes
            for operands in itertools.permutations([positive, abs(noise(*shape)) + np.float32(1)])
        )
    )
    convert()
    assert_matches(g.shape)


def test_pooling_over_regions():
    g = Graph(2, 3, 9, 8)
    regions = np.float32([[0, 2, 4, 12, 14], [1, 0, 0, 6, 16]])
    g.save(g.MaxRoiPool(g.x, regions, pooled_shape=[3, 2], spatial_scale=0.5))
    convert()
    assert_matches(g.shape)


def test_max_unpooling():
    g = Graph(2, 3, 6, 7)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled, indices = g.MaxPool(g.x, outputs=2, **window)
    g.save(g.MaxUnpool(g.Relu(pooled), indices, g.Shape(g.x), **window))
    convert()
    assert layer_types() == {"Pooling": 1, "ReLU": 1, "Upsample": 1}
    x = noise(*g.shape)
    windows = x[..., :6].reshape(2, 3, 3, 2, 3, 2)
    maxima = windows * (windows == windows.max((3, 5), keepdims=True).clip(0))
    np.testing.assert_array_equal(forward(x).popitem()[1][..., :6], maxima.reshape(2, 3, 6, 6))


@pytest.mark.parametrize("opset", [7, 9, 10, 11])
def test_the_forms_of_old_operator_sets(opset):
    g = Graph(2, 3, 4, 5, opset=opset)
    scales, pads = [1.0, 1.0, 2.0, 3.0], [0, 0, 1, 0, 0, 0, 2, 1]
    if opset < 11:
        y = g.Pad(g.Clip(g.x, min=-0.5, max=1.0), pads=pads, value=2.0)
    else:
        y = g.Pad(g.Clip(g.x, -0.5, 1.0), pads, 2.0)
    resize = {
        7: lambda: g.Upsample(y, scales=scales),
        9: lambda: g.Upsample(y, scales, mode="linear"),
        10: lambda: g.Resize(y, scales),
        11: lambda: g.Resize(y, np.zeros(0, "f"), scales, mode="linear"),
    }[opset]
    g.save(g.Softmax(g.Unsqueeze(g.ReduceSum(resize(), axes=[3], keepdims=0), axes=[0]), axis=2))
    convert()
    assert_matches(g.shape)


def test_an_attribute_that_may_change_the_meaning_is_refused():
    g = Graph(1, 2, opset=99)
    g.save(g.Relu(g.x, ceiling=6.0))
    assert 'node "relu0" (Relu): its attribute "ceiling" is not supported' in refusal()

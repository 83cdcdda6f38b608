"""Short ways to write ONNX models, and to run them here and in ONNX Runtime."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import caffe
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(1)
onnxruntime.set_default_logger_severity(4)


def noise(*shape):
    return RANDOM.standard_normal(shape).astype("f")


class Graph:
    """`g.Relu(g.x)` adds a node. Arrays, lists and numbers among its inputs become initializers."""

    def __init__(self, *shape, opset=20):
        self.shape, self.opset, self.x = shape, opset, "x"
        self.nodes, self.initializers = [], []

    def tensor(self, value, name=None):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype("f") if array.dtype == np.float64 else array
        name = name or f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def __getattr__(self, kind):
        def add(*inputs, outputs=1, name=None, **attributes):
            name = name or f"{kind.lower()}{len(self.nodes)}"
            names = [name] + [f"{name}_{i}" for i in range(1, outputs)]
            inputs = [self.tensor(value) for value in inputs]
            self.nodes.append(helper.make_node(kind, inputs, names, name, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def conv(self, x, inputs, outputs, side=3, **attributes):
        attributes.setdefault("pads", [side // 2] * 4)
        weights = noise(outputs, inputs // attributes.get("group", 1), side, side)
        return self.Conv(x, weights / side / inputs**0.5, noise(outputs), **attributes)

    def norm(self, x, channels):
        scale, bias, mean, deviation = (noise(channels) for _ in range(4))
        return self.BatchNormalization(x, scale, bias, mean, deviation**2 + 0.5)

    def size(self, x, axis):
        return self.Gather(self.Shape(x), [axis])

    def model(self, *outputs):
        def declare(name, shape=None):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        ends = [declare(name) for name in outputs]
        graph = helper.make_graph(
            self.nodes, "test", [declare("x", self.shape)], ends, self.initializers
        )
        sets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=sets, ir_version=10)

    def save(self, *outputs):
        onnx.save(self.model(*outputs), "model.onnx")


def run(line, status=0):
    """The log of a `caffe` command."""
    ran = subprocess.run(["caffe", *line.split()], capture_output=True, text=True, check=False)
    assert ran.returncode == status, ran.stderr
    return ran.stdout + ran.stderr


def convert(flags="", to="doppio", status=0):
    return run(f"convert -model model.onnx -to {to} -output net {flags}", status)


def refusal(flags="", to="doppio"):
    message = convert(flags, to, status=1)
    assert message.count("error:") == 1
    assert not list(Path().glob("net.*"))
    return message


def layer_types():
    """Those of the converted net, but for its input."""
    return Counter(re.findall(r'^  type: "(\w+)"', Path("net.prototxt").read_text(), re.M)[1:])


def expected(x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession("model.onnx", options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, {"x": x}), strict=True))


def forward(x):
    net = caffe.Net("net.prototxt", caffe.TEST, weights="net.caffemodel")
    net.blobs["x"].reshape(*x.shape)
    return net.forward(x=x)


def assert_matches(*shapes):
    """The converted net has the model's outputs, for inputs of each shape."""
    for shape in shapes:
        x = noise(*shape)
        got, wanted = forward(x), expected(x)
        assert got.keys() == wanted.keys()
        for name, values in wanted.items():
            np.testing.assert_allclose(got[name], values, rtol=1e-4, atol=1e-4, strict=True)

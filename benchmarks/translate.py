"""Rewrites a prototxt: for training or inference, as JSON for PyTorch, and for BVLC Caffe.

Only this file needs protoc and the protobuf package, so JSON can travel to a machine without them.
usage: translate.py PROTOTXT JSON
"""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory, text_format

PROTO = Path(__file__).resolve().parent.parent / "proto"
TRAIN = 0
WEIGHTED = {
    "Convolution": "convolution_param",
    "Deconvolution": "convolution_param",
    "InnerProduct": "inner_product_param",
}


@functools.cache
def net_class() -> Any:
    with tempfile.NamedTemporaryFile() as schema:
        subprocess.run(["protoc", f"-I{PROTO}", f"-o{schema.name}", "caffe.proto"], check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(schema.read()).file
    return message_factory.GetMessages(list(files))["caffe.NetParameter"]


def computing_layers(text: str) -> list[Any]:
    """The TRAIN phase without its data layers and metrics."""
    net = text_format.Parse(text, net_class()())
    return [
        layer
        for layer in net.layer
        if layer.bottom
        and "Accuracy" not in layer.type
        and (not layer.include or any(rule.phase == TRAIN for rule in layer.include))
    ]


def write_standalone(text: str, shape: str, training: bool, output: Path) -> None:
    """The net behind an Input layer, with random weights. For training it ends in a loss and uses
    each batch's statistics. For inference it has no loss, and a detector stops at its scores."""
    layers = computing_layers(text)
    net = net_class()()
    images = net.layer.add(name="data", type="Input", top=[layers[0].bottom[0]])
    images.input_param.shape.add(dim=map(int, shape.split(",")))
    if training:
        images.top.append("label")
    if training and layers[-1].type == "Softmax":
        layers[-1].type = "SoftmaxWithLoss"
        layers[-1].bottom.append("label")
    left_out = set() if training else {"SoftmaxWithLoss", "DetectionOutput", "PriorBox"}
    blobs = set(images.top)
    for layer in layers:
        if layer.type in left_out or not blobs.issuperset(layer.bottom):
            continue
        blobs.update(layer.top)
        if layer.type == "BatchNorm":
            layer.batch_norm_param.ClearField("use_global_stats")
        if field := WEIGHTED.get(layer.type):
            filler = getattr(layer, field).weight_filler
            filler.type = filler.type if filler.HasField("type") else "msra"
        net.layer.append(layer)
    output.write_text(text_format.MessageToString(net))


def is_affine(layer: Any) -> bool:
    settings = layer.batch_norm_param
    return bool(settings.scale_bias or settings.HasField("scale_filler"))


def with_defaults(value: Any) -> Any:
    if hasattr(value, "DESCRIPTOR"):
        return {f.name: with_defaults(getattr(value, f.name)) for f in value.DESCRIPTOR.fields}
    if isinstance(value, str | int | float):
        return value
    return [with_defaults(item) for item in value]


def write_json(model: Path, output: Path) -> None:
    """A Scale that follows a BatchNorm becomes part of it, as in PyTorch."""
    layers: list[Any] = []
    for layer in computing_layers(model.read_text()):
        if layer.type == "Scale" and layers[-1].type == "BatchNorm":
            layers[-1].batch_norm_param.scale_bias = True
            layers[-1].top[0] = layer.top[0]
            continue
        layer.batch_norm_param.scale_bias = is_affine(layer)
        layers.append(layer)
    output.write_text(json.dumps([with_defaults(layer) for layer in layers]))


def write_bvlc(model: Path, shape: list[int], output: Path) -> None:
    """Input layers replace the data, and a Scale follows each BatchNorm that learns."""
    layers = computing_layers(model.read_text())
    net = net_class()()
    dense = not any(
        layer.type == "Pooling" and layer.pooling_param.global_pooling for layer in layers
    )
    labels = [shape[0], 1, *shape[2:]] if dense else [shape[0]]
    for name, sizes in [(layers[0].bottom[0], shape), (layers[-1].bottom[1], labels)]:
        net.layer.add(name=name, type="Input", top=[name]).input_param.shape.add(dim=sizes)
    for layer in layers:
        if layer.type != "BatchNorm":
            net.layer.append(layer)
            continue
        net.layer.add(name=layer.name, type=layer.type, bottom=layer.bottom, top=layer.top)
        if is_affine(layer):
            scale = net.layer.add(
                name=f"{layer.name}/scale", type="Scale", bottom=layer.top, top=layer.top
            )
            scale.scale_param.bias_term = True
    output.write_text(text_format.MessageToString(net))


if __name__ == "__main__":
    write_json(Path(sys.argv[1]), Path(sys.argv[2]))

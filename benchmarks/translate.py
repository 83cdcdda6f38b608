"""Rewrites a prototxt for the peers: as JSON for PyTorch, and as a prototxt for BVLC Caffe.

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


@functools.cache
def net_class() -> Any:
    with tempfile.NamedTemporaryFile() as schema:
        subprocess.run(["protoc", f"-I{PROTO}", f"-o{schema.name}", "caffe.proto"], check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(schema.read()).file
    return message_factory.GetMessages(list(files))["caffe.NetParameter"]


def computing_layers(path: Path) -> list[Any]:
    """The TRAIN phase without its data layers and metrics."""
    net = text_format.Parse(path.read_text(), net_class()())
    return [
        layer
        for layer in net.layer
        if layer.bottom
        and "Accuracy" not in layer.type
        and (not layer.include or any(rule.phase == TRAIN for rule in layer.include))
    ]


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
    layers = computing_layers(model)
    for layer in layers:
        layer.batch_norm_param.scale_bias = is_affine(layer)
    output.write_text(json.dumps([with_defaults(layer) for layer in layers]))


def write_bvlc(model: Path, shape: list[int], output: Path) -> None:
    """Input layers replace the data, and a Scale follows each BatchNorm that learns."""
    layers = computing_layers(model)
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

"""The same net or weights, as older Caffes and other tools wrote them."""

import h5py
import numpy as np
from caffe.proto import caffe_pb2

V1 = caffe_pb2.V1LayerParameter
V1_TYPES = {name.replace("_", ""): value for name, value in V1.LayerType.items()}
V1_TYPES["SOFTMAXWITHLOSS"] = V1.SOFTMAX_LOSS


def as_v1(net):
    """The net in `layers` syntax, or unchanged if that cannot express it."""
    old = caffe_pb2.NetParameter()
    old.CopyFrom(net)
    del old.layer[:]
    for layer in net.layer:
        if layer.type == "Input":
            old.input.extend(layer.top)
            old.input_shape.extend(layer.input_param.shape)
            continue
        fields = {field.name: value for field, value in layer.ListFields()}
        specs = fields.pop("param", [])
        fields["type"] = V1_TYPES.get(layer.type.upper())
        if not fields["type"] or not fields.keys() <= set(V1.DESCRIPTOR.fields_by_name):
            return net
        old.layers.add(
            **fields,
            param=[spec.name for spec in specs],
            blobs_lr=[spec.lr_mult for spec in specs],
            weight_decay=[spec.decay_mult for spec in specs],
        )
    if all(len(shape.dim) == 4 for shape in old.input_shape):
        old.input_dim.extend(size for shape in old.input_shape for size in shape.dim)
        del old.input_shape[:]
    return old


def rewritten(dice, blob):
    shape = list(blob.shape.dim)
    fields = {dice.one("data", "data", "double_data"): blob.data} | dice.some(0.1, diff=blob.data)
    if len(shape) > 4 or dice.chance(0.5):
        return fields | {"shape": {"dim": shape}}
    sizes = [1] * (4 - len(shape)) + shape
    return fields | dict(zip(("num", "channels", "height", "width"), sizes, strict=True))


def write_caffemodel(dice, path, layers):
    net = caffe_pb2.NetParameter()
    for layer in layers:
        blobs = [rewritten(dice, blob) for blob in layer.blobs]
        net.layer.add(name=layer.name, type=layer.type, blobs=blobs)
    path.write_bytes((as_v1(net) if dice.chance(0.3) else net).SerializeToString())


def write_hdf5(dice, path, layers):
    with h5py.File(path, "w") as file:
        for layer in layers:
            for index, blob in enumerate(layer.blobs):
                values = np.array(blob.data, dice.one("f4", "f8")).reshape(blob.shape.dim)
                file[f"data/{layer.name}/{index}"] = values

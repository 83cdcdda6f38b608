"""Writes nets in Python: `n = NetSpec(); n.conv = layers.Convolution(n.data, num_output=8)`."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from google.protobuf.message import Message

from .proto import caffe_pb2

# For each layer type, its block of settings. Of two blocks of one kind, the first is its own.
_BLOCKS = {
    field.message_type.name.removesuffix("Parameter"): field.name  # not a layer type
    for field in reversed(caffe_pb2.LayerParameter.DESCRIPTOR.fields)
    if field.message_type and field.name.endswith("_param")
}
_BLOCKS.update(
    Deconvolution="convolution_param",
    ImageSegData="image_data_param",
    ReLU6="relu6_param",
    Resize="resize_param",
)


def param_name_dict() -> dict[str, str]:
    """For each layer type, the name of its block of settings without the `_param`."""
    return {kind: block.removesuffix("_param") for kind, block in _BLOCKS.items()}


def assign_proto(message: Message, name: str, value: Any) -> None:
    """A dict fills a message, a list a repeated field, and a single value becomes a list of one."""
    if name not in message.DESCRIPTOR.fields_by_name:
        raise AttributeError(f"{message.DESCRIPTOR.name} has no field {name!r}")
    field = getattr(message, name)
    if isinstance(value, np.ndarray | np.generic | range):
        value = np.asarray(value).tolist()
    if hasattr(field, "extend"):
        for item in value if isinstance(value, list | tuple | type(field)) else [value]:
            if hasattr(field, "add"):
                _fill(field.add(), item)
            else:
                field.append(item)
    elif isinstance(field, Message):
        field.SetInParent()
        _fill(field, value)
    else:
        setattr(message, name, value)


def _fill(message: Message, value: Mapping[str, Any] | Message) -> None:
    if isinstance(value, Message):
        message.MergeFrom(value)
        return
    for name, item in value.items():
        assign_proto(message, name, item)


class Top:
    def __init__(self, fn: "Function", n: int) -> None:
        self.fn = fn
        self.n = n

    def to_proto(self) -> caffe_pb2.NetParameter:
        return to_proto(self)


class Function:
    """A layer, as recorded."""

    def __init__(self, type_name: str, inputs: tuple[Top, ...], params: dict[str, Any]) -> None:
        for index, bottom in enumerate(inputs):
            if not isinstance(bottom, Top):
                raise TypeError(f"bottom {index} of {type_name} is not a Top, but {bottom!r}")
        self.type_name = type_name
        self.inputs = inputs
        self.params = params
        self.in_place = params.pop("in_place", False)
        self.tops = tuple(Top(self, n) for n in range(params.pop("ntop", 1)))

    @property
    def ntop(self) -> int:
        return len(self.tops)

    def settle(self, layer: caffe_pb2.LayerParameter) -> None:
        block = getattr(layer, _BLOCKS[self.type_name]) if self.type_name in _BLOCKS else None
        for name, value in self.params.items():
            if block is None or name.endswith("param"):
                assign_proto(layer, name, value)
            else:
                is_own = name in block.DESCRIPTOR.fields_by_name
                on_layer = not is_own and name in layer.DESCRIPTOR.fields_by_name
                assign_proto(layer if on_layer else block, name, value)


Entry = Top | Function


def _function_of(entry: Entry) -> Function:
    return entry.fn if isinstance(entry, Top) else entry


def _in_order(entries: list[Entry]) -> list[Function]:
    """Each after those that it depends on. A loop, since nets are deeper than Python's stack."""
    done: dict[Function, None] = {}
    pending = [_function_of(entry) for entry in reversed(entries)]
    while pending:
        if missing := [top.fn for top in pending[-1].inputs if top.fn not in done]:
            pending += reversed(missing)
        else:
            done[pending.pop()] = None
    return list(done)


def _write(entries: list[Entry], names: dict[Entry, str]) -> caffe_pb2.NetParameter:
    net = caffe_pb2.NetParameter()
    counts = Counter[str]()
    blobs: dict[Top, str] = {}

    def name_of(entry: Entry) -> str:
        if entry not in names:
            kind = _function_of(entry).type_name
            counts[kind] += 1
            names[entry] = f"{kind}{counts[kind]}"
        return names[entry]

    for function in _in_order(entries):
        layer = net.layer.add(type=function.type_name)
        layer.name = name_of(function.tops[0] if function.tops else function)
        layer.bottom.extend(blobs[top] for top in function.inputs)
        for top in function.tops:
            in_place = function.in_place and top.n < len(layer.bottom)
            blobs[top] = layer.bottom[top.n] if in_place else name_of(top)
            layer.top.append(blobs[top])
        function.settle(layer)
    return net


def to_proto(*tops: Entry) -> caffe_pb2.NetParameter:
    """All layers that these need, with names made up from their types."""
    return _write(list(tops), {})


class NetSpec:
    """Assigning a top to an attribute or key names the blob, and the layer whose first it is."""

    tops: OrderedDict[str, Entry]

    def __init__(self) -> None:
        super().__setattr__("tops", OrderedDict())

    def __setitem__(self, name: str, entry: Entry) -> None:
        if not isinstance(entry, Top | Function):
            raise TypeError(f"{name!r} must be one top or layer, not {entry!r}")
        self.tops[name] = entry

    def __getitem__(self, name: str) -> Any:
        return self.tops[name]

    def __delitem__(self, name: str) -> None:
        del self.tops[name]

    def __contains__(self, name: str) -> bool:
        return name in self.tops

    def __iter__(self) -> Iterator[str]:
        return iter(self.tops)

    def __setattr__(self, name: str, entry: Entry) -> None:
        self[name] = entry

    def __delattr__(self, name: str) -> None:
        del self[name]

    def __getattr__(self, name: str) -> Any:
        if name == "tops" or name not in self.tops:
            raise AttributeError(f"the NetSpec has no {name!r}")
        return self.tops[name]

    def keys(self) -> list[str]:
        return list(self.tops)

    def vals(self) -> list[Entry]:
        return list(self.tops.values())

    def update(self, name: str, params: Mapping[str, Any]) -> None:
        """Merges keywords into that layer."""
        _function_of(self.tops[name]).params.update(params)

    def to_proto(self, verbose: bool = False) -> caffe_pb2.NetParameter:
        return _write(self.vals(), {entry: name for name, entry in self.tops.items()})


class Layers:
    """`layers.Type(*bottoms, **settings)` returns its top; with `ntop`, a tuple or the layer."""

    def __getattr__(self, type_name: str) -> Callable[..., Any]:
        if type_name.startswith("__"):
            raise AttributeError(type_name)

        def record(*bottoms: Top, **params: Any) -> Any:
            function = Function(type_name, bottoms, params)
            return function.tops[0] if len(function.tops) == 1 else function.tops or function

        return record


class Parameters:
    """`params.Pooling.MAX` is `caffe_pb2.PoolingParameter.MAX`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(caffe_pb2, f"{name}Parameter")


layers = Layers()
params = Parameters()

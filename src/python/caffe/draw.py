"""Pictures of nets. Any format but Graphviz's own text needs its program `dot`."""

import importlib
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

from . import _caffe
from .proto import caffe_pb2

_Category = _caffe.Category
_Layer = caffe_pb2.LayerParameter

LAYER_STYLE_DEFAULT = {"shape": "box", "fillcolor": "#eeeeee"}
NEURON_LAYER_STYLE = {"shape": "box", "fillcolor": "#d9ead3"}
BLOB_STYLE = {"shape": "ellipse", "fillcolor": "#ffffff"}

_WINDOWS = _Category.CONVOLUTION, _Category.DECONVOLUTION
_MERGED = _Category.BATCH_NORM, _Category.SCALE, _Category.ACTIVATION, _Category.DROPOUT
_COLOURS = {
    _Category.CONVOLUTION: "#cfe2f3",
    _Category.DECONVOLUTION: "#d9d2e9",
    _Category.INNER_PRODUCT: "#d0e0e3",
    _Category.POOLING: "#fce5cd",
    _Category.LOSS: "#f4cccc",
}


def _category(layer: _Layer) -> _caffe.Category:
    return _caffe.LayerType(layer.type).category


def get_pooling_types_dict() -> dict[int, str]:
    return {number: name for name, number in caffe_pb2.PoolingParameter.PoolMethod.items()}


def choose_color_by_layertype(layertype: str) -> str:
    category = _caffe.LayerType(layertype).category
    style = NEURON_LAYER_STYLE if category in _MERGED else LAYER_STYLE_DEFAULT
    return _COLOURS.get(category, style["fillcolor"])


def get_edge_label(layer: _Layer) -> str:
    """The number of channels in the layer's top, if its settings give it."""
    return str(layer.convolution_param.num_output or layer.inner_product_param.num_output or "")


def get_layer_lr_mult(layer: _Layer) -> tuple[float, float]:
    """Those of the weights and of the bias."""
    rates = [*(param.lr_mult for param in layer.param), 1.0, 1.0]
    return rates[0], rates[1]


def _window(settings: Any) -> list[str]:
    """The kernel, and whatever else differs from its default."""
    given = {field.name: value for field, value in settings.ListFields()}
    lines = []
    for name, field, default in [
        ("kernel", "kernel_size", 0),
        ("stride", "stride", 1),
        ("pad", "pad", 0),
        ("dilation", "dilation", 1),
        ("group", "group", 1),
    ]:
        sizes = given.get(field, [given.get(f"{name}_{side}", default) for side in "hw"])
        sizes = [sizes] if isinstance(sizes, int) else list(sizes)
        if set(sizes) != {default}:
            lines.append(f"{name} {'x'.join(map(str, sizes))}")
    return lines


def _lines(layer: _Layer, rankdir: str, display_lrm: bool) -> list[str]:
    kind, details = layer.type, []
    if _category(layer) in _WINDOWS:
        details = _window(layer.convolution_param)
    elif layer.HasField("pooling_param"):
        pooling = layer.pooling_param
        kind = f"{get_pooling_types_dict()[pooling.pool]} {kind}"
        details = ["global"] if pooling.global_pooling else _window(pooling)
    if display_lrm and (layer.param or get_edge_label(layer)):
        details.append("lr_mult {:g}, {:g}".format(*get_layer_lr_mult(layer)))
    is_upright = rankdir in ("TB", "BT")  # then width costs less than height
    return [layer.name, *([", ".join([kind, *details])] if is_upright else [kind, *details])]


def get_layer_label(layer: _Layer, rankdir: str, display_lrm: bool = False) -> str:
    return "\n".join(_lines(layer, rankdir, display_lrm))


def _is_in(layer: _Layer, phase: int | None) -> bool:
    """Rules on levels and stages exclude nothing, since a picture is of all of them."""
    if phase is None:
        return True
    if layer.include:
        return any(not rule.HasField("phase") or rule.phase == phase for rule in layer.include)
    return caffe_pb2.NetStateRule(phase=caffe_pb2.Phase.Name(phase)) not in layer.exclude


def _chains(layers: list[_Layer]) -> list[list[_Layer]]:
    """Each layer with the normalizations and activations that only carry on from it."""
    readers = Counter(name for layer in layers for name in layer.bottom if name not in layer.top)
    chains: list[list[_Layer]] = []
    ending_in: dict[str, list[_Layer]] = {}
    for layer in layers:
        before = ending_in.get(layer.bottom[0], []) if len(layer.bottom) == 1 else []
        is_alone = bool(before) and (layer.top == layer.bottom or readers[layer.bottom[0]] == 1)
        is_pointwise = _category(layer) in _MERGED
        chain = before if is_alone and is_pointwise and before[0].bottom else []
        if not chain:
            chains.append(chain)
        chain.append(layer)
        for name in layer.bottom:
            ending_in.pop(name, None)
        if len(layer.top) == 1:
            ending_in[layer.top[0]] = chain
    return chains


def _dot(
    net: caffe_pb2.NetParameter, rankdir: str, label_edges: bool, phase: int | None, rates: bool
) -> bytes:
    net = caffe_pb2.NetParameter.FromString(_caffe.upgrade_net(str(net)))
    diagram = _caffe.Diagram(rankdir)
    blobs: dict[str, int] = {}

    def blob(name: str) -> int:
        if name not in blobs:
            blobs[name] = diagram.add_box([name], BLOB_STYLE["fillcolor"], BLOB_STYLE["shape"])
        return blobs[name]

    for first, *merged in _chains([layer for layer in net.layer if _is_in(layer, phase)]):
        label = [*_lines(first, rankdir, rates), *(f"+ {layer.type}" for layer in merged)]
        style = NEURON_LAYER_STYLE if _category(first) in _MERGED else LAYER_STYLE_DEFAULT
        box = diagram.add_box(label, choose_color_by_layertype(first.type), style["shape"])
        for name in first.bottom:
            diagram.add_arrow(blob(name), box, [])
        for name in [first, *merged][-1].top:
            if name in first.bottom:
                del blobs[name]  # a new value, or the picture would have a cycle
            diagram.add_arrow(box, blob(name), [f" {get_edge_label(first)}"] if label_edges else [])
    return diagram.dot()


def get_pydot_graph(
    caffe_net: caffe_pb2.NetParameter,
    rankdir: str,
    label_edges: bool = True,
    phase: int | None = None,
    display_lrm: bool = False,
) -> Any:
    """Only this function needs the package pydot."""
    text = _dot(caffe_net, rankdir, label_edges, phase, display_lrm).decode()
    return importlib.import_module("pydot").graph_from_dot_data(text)[0]


def draw_net(
    caffe_net: caffe_pb2.NetParameter,
    rankdir: str,
    ext: str = "png",
    phase: int | None = None,
    display_lrm: bool = False,
) -> bytes:
    """The bytes of a file of that extension. `rankdir` is LR, RL, TB or BT."""
    text = _dot(caffe_net, rankdir, True, phase, display_lrm)
    if ext in ("dot", "gv", "raw"):
        return text
    if not shutil.which("dot"):
        raise RuntimeError(f"drawing a .{ext} needs Graphviz's `dot`; install it, or write a .dot")
    ran = subprocess.run(["dot", f"-T{ext}"], input=text, capture_output=True)
    if ran.returncode != 0:
        raise RuntimeError(f"dot could not draw a .{ext}: {os.fsdecode(ran.stderr).strip()}")
    return ran.stdout


def draw_net_to_file(
    caffe_net: caffe_pb2.NetParameter,
    filename: str | os.PathLike[str],
    rankdir: str = "LR",
    phase: int | None = None,
    display_lrm: bool = False,
) -> None:
    path = Path(filename)
    path.write_bytes(draw_net(caffe_net, rankdir, path.suffix[1:].lower(), phase, display_lrm))

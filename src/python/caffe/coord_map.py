"""Where the pixels of one top of a NetSpec lie in another, as FCN needs it to crop.

A map (axis, a, b) takes the coordinate x to a * x + b, on each axis after `axis`. An axis of None
suits any.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _caffe
from .net_spec import Function, Top, param_name_dict
from .net_spec import layers as L

Map = tuple[int | None, Any, Any]
_Category = _caffe.Category
_IDENTITY: Map = None, 1, 0
_WINDOWS = _Category.CONVOLUTION, _Category.DECONVOLUTION, _Category.POOLING
_POINTWISE = (
    _Category.ACTIVATION,
    _Category.BATCH_NORM,
    _Category.DROPOUT,
    _Category.SCALE,
    _Category.SPLIT,
)

# The types that leave pixels where they are. Add your own to it.
PASS_THROUGH_LAYERS = [
    name
    for name in _caffe.layer_types()
    if (kind := _caffe.LayerType(name)).keeps_positions or kind.category in _POINTWISE
]


class UndefinedMapException(Exception):
    """The layer's pixels have no place in its bottom."""


class AxisMismatchException(Exception):
    """Two maps begin at different axes."""


def _settings(fn: Function, block: str) -> Mapping[str, Any]:
    own = fn.params.get(block, {})
    if not isinstance(own, Mapping):
        own = {field.name: value for field, value in own.ListFields()}
    return {**fn.params, **own}


def _is_crop(fn: Function) -> bool:
    return param_name_dict().get(fn.type_name) == "crop"


def conv_params(fn: Function) -> tuple[int, Any, Any, Any]:
    """The channel axis, and the stride, the extent of the dilated kernel and the padding."""
    is_pooling = _caffe.LayerType(fn.type_name).category == _Category.POOLING
    settings = _settings(fn, "pooling_param" if is_pooling else "convolution_param")

    def sizes(field: str, stem: str, default: int) -> Any:
        if f"{stem}_h" in settings or f"{stem}_w" in settings:
            return np.array([settings.get(f"{stem}_{side}", default) for side in "hw"])
        return np.array(settings.get(field, default), ndmin=1)

    kernel = sizes("kernel_size", "kernel", 0)
    if not kernel.all():
        raise UndefinedMapException(f"a {fn.type_name} without a kernel size has no map")
    extent = (kernel - 1) * sizes("dilation", "dilation", 1) + 1
    return settings.get("axis", 1), sizes("stride", "stride", 1), extent, sizes("pad", "pad", 0)


def crop_params(fn: Function) -> tuple[int, Any]:
    """The first axis that is cropped, and the offsets."""
    settings = _settings(fn, "crop_param")
    return settings.get("axis", 2), np.array(settings.get("offset", 0), ndmin=1)


def coord_map(fn: Function) -> Map:
    """The map from a layer's bottom to its top."""
    category = _caffe.LayerType(fn.type_name).category
    settings = _settings(fn, "convolution_param")
    is_window = category in _WINDOWS or "kernel_size" in settings
    if fn.type_name in PASS_THROUGH_LAYERS:
        return _IDENTITY
    if _is_crop(fn):
        axis, offset = crop_params(fn)
        return axis - 1, 1, -offset
    if is_window:
        axis, stride, extent, pad = conv_params(fn)
        upwards: Map = axis, stride, (extent - 1) / 2 - pad
        return upwards if category == _Category.DECONVOLUTION else inverse(upwards)
    raise UndefinedMapException(f"a {fn.type_name} has no map")


def compose(base_map: Map, next_map: Map) -> Map:
    """The map that applies `next_map` first, and `base_map` to its result."""
    (axis, a, b), (next_axis, next_a, next_b) = base_map, next_map
    if axis is not None and next_axis not in (axis, None):
        raise AxisMismatchException(f"one map follows axis {axis}, and the other axis {next_axis}")
    return next_axis if axis is None else axis, a * next_a, a * next_b + b


def inverse(coord_map: Map) -> Map:
    axis, a, b = coord_map
    return axis, 1 / a, -b / a


def _ancestors(top: Top) -> Iterator[tuple[Top, Map]]:
    """The top and those that it comes from, nearest first, each with its map to the top."""
    maps = {top: _IDENTITY}
    queue = [top]
    for reached in queue:
        yield reached, maps[reached]
        try:
            further = compose(maps[reached], coord_map(reached.fn))
        except UndefinedMapException:
            continue
        # A crop takes only a size from its second bottom.
        for bottom in reached.fn.inputs[: 1 if _is_crop(reached.fn) else None]:
            if bottom not in maps:
                maps[bottom] = further
                queue.append(bottom)


def coord_map_from_to(top_from: Top, top_to: Top) -> Map:
    """The map between two tops, by way of their nearest common ancestor."""
    to_first = dict(_ancestors(top_from))
    for ancestor, to_second in _ancestors(top_to):
        if ancestor in to_first:
            return compose(to_second, inverse(to_first[ancestor]))
    raise RuntimeError("the two tops have no common ancestor that spatial layers lead to")


def crop(top_from: Top, top_to: Top) -> Top:
    """A Crop layer that cuts out of `top_from` the pixels that lie over `top_to`."""
    axis, a, b = coord_map_from_to(top_from, top_to)
    offset = -np.array(b, ndmin=1)
    # Scripts catch pycaffe's failed assertions.
    if not np.allclose(a, 1):
        raise AssertionError(f"the tops differ in scale by {a}, which no crop can mend")
    if not np.allclose(offset, offset.round()) or (offset.round() < 0).any():
        raise AssertionError(f"a crop's offset is a whole number from 0 on, and this is {offset}")
    settings = {"axis": (1 if axis is None else axis) + 1, "offset": [*map(round, offset.tolist())]}
    result: Top = L.Crop(top_from, top_to, crop_param=settings)
    return result

"""Arrays to and from Caffe's messages, and images on their way into a net."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _caffe, _resize
from .blob import Floats, view_of
from .proto import caffe_pb2 as caffe_pb2

Array = npt.NDArray[Any]


def array_to_datum(arr: Array, label: int | None = None) -> caffe_pb2.Datum:
    """Channels, rows, columns. Only uint8 is stored as bytes."""
    if arr.ndim != 3:
        raise ValueError(f"a Datum holds channels, rows and columns, not the shape {arr.shape}")
    datum = caffe_pb2.Datum()
    datum.channels, datum.height, datum.width = arr.shape
    if arr.dtype == np.uint8:
        datum.data = arr.tobytes()
    else:
        datum.float_data.extend(arr.astype(float).ravel().tolist())
    if label is not None:
        datum.label = label
    return datum


def datum_to_array(datum: caffe_pb2.Datum) -> Array:
    if datum.encoded:
        raise ValueError("the Datum is encoded: its `data` are the bytes of an image file")
    shape = datum.channels, datum.height, datum.width
    if datum.data:
        return np.frombuffer(datum.data, np.uint8).reshape(shape).copy()
    return np.array(datum.float_data, float).reshape(shape)


def blobproto_to_array(blob: caffe_pb2.BlobProto, return_diff: bool = False) -> Array:
    """Of floats or doubles, in Caffe's fields or in the raw bytes of NVCaffe's."""
    field = "diff" if return_diff else "data"
    if raw := getattr(blob, f"raw_{field}"):
        kind = caffe_pb2.Type.Name(getattr(blob, f"raw_{field}_type"))
        values = np.frombuffer(raw, {"FLOAT": "<f4", "FLOAT16": "<f2", "DOUBLE": "<f8"}[kind])
    else:
        values = np.array(getattr(blob, field) or getattr(blob, f"double_{field}"))
    axes = "num", "channels", "height", "width"
    is_old = any(map(blob.HasField, axes))
    shape = [getattr(blob, axis) for axis in axes] if is_old else list(blob.shape.dim)
    return values.astype(float).reshape(shape)


def array_to_blobproto(arr: Array, diff: Array | None = None) -> caffe_pb2.BlobProto:
    blob = caffe_pb2.BlobProto()
    blob.shape.dim.extend(arr.shape)
    blob.data.extend(arr.astype(float).ravel().tolist())
    if diff is not None:
        blob.diff.extend(diff.astype(float).ravel().tolist())
    return blob


def arraylist_to_blobprotovector_str(arraylist: Iterable[Array]) -> bytes:
    return caffe_pb2.BlobProtoVector(blobs=map(array_to_blobproto, arraylist)).SerializeToString()


def blobprotovector_str_to_arraylist(str: bytes) -> list[Array]:
    return [*map(blobproto_to_array, caffe_pb2.BlobProtoVector.FromString(str).blobs)]


def load_image(filename: str | os.PathLike[str], color: bool = True) -> Floats:
    """Rows, columns and RGB, from 0 to 1. Without `color`, the one channel is the luminance."""
    rows, columns, memory = _caffe.load_image(os.fsencode(filename))
    image = view_of(memory, (rows, columns, -1))[:, :, ::-1]
    if color:
        return image.repeat(3 // image.shape[2], axis=2)
    weights = np.array([0.2125, 0.7154, 0.0721] if image.shape[2] == 3 else [1], np.float32)
    return np.array((image * weights).sum(axis=2, keepdims=True))


def resize_image(im: Array, new_dims: Sequence[int], interp_order: int = 1) -> Floats:
    """Rows, columns and any channels. Order 0 is nearest, 1 bilinear, and up to 5 are splines.

    As in pycaffe, an image of one or three channels is smoothed before it shrinks, in any order,
    and one of other channels is not, and has its corner pixels aligned."""
    rows, columns = map(int, new_dims[:2])
    if im.ndim != 3 or im.size == 0 or min(rows, columns) < 1:
        raise ValueError(f"an image of shape {im.shape} cannot be resized to {rows} x {columns}")
    if interp_order not in range(6):
        raise ValueError(f"the order of interpolation is from 0 to 5, not {interp_order}")
    if im.shape[2] in (1, 3):
        return _resize.smoothly(np.ascontiguousarray(im, np.float32), (rows, columns), interp_order)
    return _resize.by_corners(im, (rows, columns), interp_order)


def oversample(images: Sequence[Array] | Array, crop_dims: Sequence[int]) -> Floats:
    """Ten crops of each image: the corners, row by row, the centre, and then their mirrors."""
    rows, columns = map(int, crop_dims)
    crops = []
    for image in images:
        y, x = image.shape[0] - rows, image.shape[1] - columns
        if min(y, x) < 0:
            raise ValueError(f"an image of shape {image.shape} has no crop of {rows} x {columns}")
        corners = (0, 0), (0, x), (y, 0), (y, x), (y // 2, x // 2)
        five = [image[top : top + rows, left : left + columns] for top, left in corners]
        crops += [*five, *(crop[:, ::-1] for crop in five)]
    return np.array(crops, np.float32)


class Transformer:
    """Turns images into what a net's inputs expect, given those inputs' shapes by name."""

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, Array] = {}
        self.input_scale: dict[str, float] = {}

    def _item_shape(self, name: str) -> tuple[int, ...]:
        if name not in self.inputs:
            raise ValueError(f"{name!r} is not among the inputs {list(self.inputs)}")
        return tuple(self.inputs[name])[1:]

    def preprocess(self, in_: str, data: Array) -> Floats:
        """Resizes, transposes, swaps, scales, subtracts the mean and scales again, in a copy."""
        size = self._item_shape(in_)[1:]
        item = np.array(data, np.float32)
        if item.shape[:2] != size:
            item = resize_image(item, size)
        if in_ in self.transpose:
            item = item.transpose(self.transpose[in_])
        if in_ in self.channel_swap:
            item = item[list(self.channel_swap[in_])]
        item *= self.raw_scale.get(in_, 1)
        item -= self.mean.get(in_, 0)
        item *= self.input_scale.get(in_, 1)
        return item

    def deprocess(self, in_: str, data: Array) -> Floats:
        """Undoes all but the resizing, for one item with or without a batch axis."""
        self._item_shape(in_)
        item = np.array(data[0] if data.ndim == 4 and len(data) == 1 else data, np.float32)
        item /= self.input_scale.get(in_, 1)
        item += self.mean.get(in_, 0)
        item /= self.raw_scale.get(in_, 1)
        if in_ in self.channel_swap:
            item = item[np.argsort(self.channel_swap[in_])]
        if in_ in self.transpose:
            return item.transpose(np.argsort(self.transpose[in_]))
        return item.squeeze()

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        axes = len(self._item_shape(in_))
        if sorted(order) != list(range(axes)):
            raise ValueError(f"{tuple(order)} is not an order of {axes} axes")
        self.transpose[in_] = order

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        channels = self._item_shape(in_)[0]
        if len(order) != channels or not set(order) <= set(range(channels)):
            raise ValueError(f"{tuple(order)} is not an order of {channels} channels")
        self.channel_swap[in_] = order

    def set_raw_scale(self, in_: str, scale: float) -> None:
        self._item_shape(in_)
        self.raw_scale[in_] = scale

    def set_input_scale(self, in_: str, scale: float) -> None:
        self._item_shape(in_)
        self.input_scale[in_] = scale

    def set_mean(self, in_: str, mean: npt.ArrayLike) -> None:
        """A value or a plane for each channel, in the swapped order and the raw-scaled units."""
        channels, *size = self._item_shape(in_)
        planes = np.array(mean, np.float32)
        planes = planes[None] if planes.ndim == 2 else planes
        if planes.ndim not in (1, 3) or len(planes) != channels:
            raise ValueError(f"a mean of shape {planes.shape} does not suit {channels} channels")
        if planes.ndim == 1:
            planes = planes[:, None, None]
        elif list(planes.shape[1:]) != size:
            planes = resize_image(planes.transpose(1, 2, 0), size).transpose(2, 0, 1)
        self.mean[in_] = planes

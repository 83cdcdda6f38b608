"""Nets that take images as `caffe.io.load_image` gives them."""

import importlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import io
from .blob import Floats
from .mode import TEST
from .net import Net, Path


class _ImageNet(Net):
    def __init__(
        self,
        model_file: Path,
        pretrained_file: Path,
        mean: io.Array | None,
        input_scale: float | None,
        raw_scale: float | None,
        channel_swap: Sequence[int] | None,
        **options: Any,
    ) -> None:
        super().__init__(model_file, pretrained_file, TEST, **options)
        if not self.inputs:
            raise RuntimeError(f"{model_file!s} has no Input layer for the images")
        name = self.inputs[0]
        self.crop_dims = np.array(self.blobs[name].shape[2:])
        self.transformer = io.Transformer({name: self.blobs[name].shape})
        self.transformer.set_transpose(name, (2, 0, 1))
        if mean is not None:
            self.transformer.set_mean(name, mean)
        if input_scale is not None:
            self.transformer.set_input_scale(name, input_scale)
        if raw_scale is not None:
            self.transformer.set_raw_scale(name, raw_scale)
        if channel_swap is not None:
            self.transformer.set_channel_swap(name, channel_swap)

    def _first_output(self, items: Sequence[Floats]) -> Floats:
        return self.forward_all(None, **{self.inputs[0]: items})[self.outputs[0]]

    def _prepared(self, image: io.Array) -> Floats:
        return self.transformer.preprocess(self.inputs[0], image)


class Classifier(_ImageNet):
    """Resizes images to `image_dims`, and crops them to the net's input. `options` are Net's."""

    def __init__(
        self,
        model_file: Path,
        pretrained_file: Path,
        image_dims: Sequence[int] | None = None,
        mean: io.Array | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
        **options: Any,
    ) -> None:
        preparation = mean, input_scale, raw_scale, channel_swap
        super().__init__(model_file, pretrained_file, *preparation, **options)
        self.image_dims = list(self.crop_dims if image_dims is None else image_dims)

    def predict(self, inputs: Iterable[io.Array], oversample: bool = True) -> Floats:
        """A row for each image: the mean over ten crops, or that of the central one."""
        images = [io.resize_image(image, self.image_dims) for image in inputs]
        crops = io.oversample(images, list(self.crop_dims))
        chosen = crops if oversample else crops[4::10]
        scores = self._first_output([self._prepared(crop) for crop in chosen])
        if not oversample:
            return scores
        means: Floats = scores.reshape(len(images), 10, -1).mean(axis=1)
        return means


def __getattr__(name: str) -> Any:
    """Release 0.1 had the Detector here."""
    if name != "Detector":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("caffe.detector").Detector

"""Nets that take images as `caffe.io.load_image` gives them."""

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


class Detector(_ImageNet):
    """Classifies windows of images. `context_pad` is a border, in pixels of the net's input, that
    shows each window's surroundings, or the mean where the image ends."""

    def __init__(
        self,
        model_file: Path,
        pretrained_file: Path,
        mean: io.Array | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
        context_pad: int | None = None,
        **options: Any,
    ) -> None:
        preparation = mean, input_scale, raw_scale, channel_swap
        super().__init__(model_file, pretrained_file, *preparation, **options)
        self.context_pad = context_pad or 0

    def _window(self, image: Floats, window: Sequence[int]) -> Floats:
        start, end = np.array(window[:2]), np.array(window[2:])
        border = self.context_pad * (end - start) / (self.crop_dims - 2 * self.context_pad)
        start, end = np.rint(start - border).astype(int), np.rint(end + border).astype(int)
        rows, columns = np.ogrid[start[0] : end[0], start[1] : end[1]]
        height, width = image.shape[:2]
        crop = image[rows.clip(0, height - 1), columns.clip(0, width - 1)]
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        mask = io.resize_image(inside[:, :, None], list(self.crop_dims), interp_order=0)
        return self._prepared(crop) * mask[:, :, 0]

    def detect_windows(
        self, images_windows: Iterable[tuple[str, Iterable[Sequence[int]]]]
    ) -> list[dict[str, Any]]:
        """Takes file names, each with its windows as (top, left, bottom, right)."""
        found: list[dict[str, Any]] = []
        items = []
        for filename, windows in images_windows:
            image = io.load_image(filename)
            for window in windows:
                found.append({"filename": filename, "window": window})
                items.append(self._window(image, window))
        for entry, scores in zip(found, self._first_output(items) if items else [], strict=True):
            entry["prediction"] = scores.ravel()
        return found

"""R-CNN's way of detection: a classifier on windows of an image."""

import importlib
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import io
from .blob import Floats
from .classifier import _ImageNet
from .net import Path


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
        self.configure_crop(context_pad)

    def configure_crop(self, context_pad: int | None) -> None:
        self.context_pad = context_pad or 0
        name = self.inputs[0]
        self.crop_mean = self.transformer.deprocess(name, np.zeros(self.blobs[name].shape[1:]))

    def crop(self, im: Floats, window: Sequence[int]) -> Floats:
        """With a border, the result has the size of the net's input."""
        start, end = np.array(window[:2], int), np.array(window[2:], int)
        if not self.context_pad:
            return im[start[0] : end[0], start[1] : end[1]]
        border = self.context_pad * (end - start) / (self.crop_dims - 2 * self.context_pad)
        start, end = np.rint(start - border).astype(int), np.rint(end + border).astype(int)
        rows, columns = np.ogrid[start[0] : end[0], start[1] : end[1]]
        height, width = im.shape[:2]
        crop = im[rows.clip(0, height - 1), columns.clip(0, width - 1)]
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        size = list(self.crop_dims)
        share = io.resize_image(inside[:, :, None], size)
        return np.where(share > 0.5, io.resize_image(crop, size), self.crop_mean)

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
                items.append(self._prepared(self.crop(image, window)))
        for entry, scores in zip(found, self._first_output(items) if items else [], strict=True):
            entry["prediction"] = scores.ravel()
        return found

    def detect_selective_search(self, image_fnames: Iterable[str]) -> list[dict[str, Any]]:
        """Takes its windows from the package selective_search_ijcv_with_python."""
        search = importlib.import_module("selective_search_ijcv_with_python")
        paths = [*map(os.path.abspath, image_fnames)]
        windows = search.get_windows(paths, cmd="selective_search_rcnn")
        return self.detect_windows(zip(paths, windows, strict=True))

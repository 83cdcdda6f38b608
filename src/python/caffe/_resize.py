"""Resizing with the results of scikit-image and SciPy, on which pycaffe's depends. Images are
mirrored about their outermost pixels."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _caffe
from .blob import Floats

Reals = npt.NDArray[np.floating[Any]]


def _b_spline(distance: Reals, order: int) -> Reals:
    total = np.zeros_like(distance)
    for k in range(order + 2):
        reach = np.maximum(distance + (order + 1) / 2 - k, 0)
        total += (-1) ** k * math.comb(order + 1, k) * reach**order
    return total / math.factorial(order)


def _catmull_rom(distance: Reals) -> Reals:
    d = np.abs(distance)
    return np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)


def _taps(positions: Reals, size: int, order: int, is_spline: bool) -> tuple[Any, Reals]:
    """For each position, the pixels that it is interpolated from, and their weights."""
    pixels = np.floor(positions - (order - 1) / 2)[:, None] + np.arange(order + 1)
    distance = positions[:, None] - pixels
    if order <= 1:
        weights = 1 - order * np.abs(distance)
    else:
        weights = _b_spline(distance, order) if is_spline else _catmull_rom(distance)
    period = max(2 * (size - 1), 1)
    pixels = pixels.astype(int) % period
    return np.minimum(pixels, period - pixels), weights


def _spline_coefficients(image: Reals, order: int) -> Reals:
    """Those of the spline along axis 0 that goes through the pixels."""
    size = len(image)
    pixels, weights = _taps(np.arange(size, dtype=float), size, order, is_spline=True)
    system = np.zeros((size, size))
    np.add.at(system, (np.arange(size)[:, None], pixels), weights)
    return np.linalg.solve(system, image.reshape(size, -1)).reshape(image.shape)


def _sampled(image: Reals, axes: list[Reals], order: int, is_spline: bool) -> Reals:
    for positions in axes:  # each turn samples the first axis, and swaps it with the second
        if is_spline and order > 1:
            image = _spline_coefficients(image, order)
        pixels, weights = _taps(positions, len(image), order, is_spline)
        total = np.zeros((len(positions), *image.shape[1:]), image.dtype)
        for tap, weight in zip(pixels.T, weights.T.astype(image.dtype), strict=True):
            total += image[tap] * weight[:, None, None]
        image = total.swapaxes(0, 1)
    return np.ascontiguousarray(image)


def smoothly(image: Floats, size: tuple[int, int], order: int) -> Floats:
    """Pixels are areas, and shrinking is anti-aliased."""
    factors = [old / new for old, new in zip(image.shape, size, strict=False)]
    if max(factors) > 1:
        sharp, image = image, np.empty_like(image)
        _caffe.blur(sharp, image, *(max((factor - 1) / 2, 1e-3) for factor in factors))
    axes = [(np.arange(n) + 0.5) * factor - 0.5 for n, factor in zip(size, factors, strict=True)]
    resized = _sampled(image, axes, order, is_spline=order != 3).astype(np.float32)
    return resized.clip(image.min(), image.max()) if order > 1 else resized


def by_corners(image: npt.NDArray[Any], size: tuple[int, int], order: int) -> Floats:
    """Pixels are points, and the outermost ones stay in place. Integers stay integers."""
    axes = [np.linspace(0, old - 1, new) for old, new in zip(image.shape, size, strict=False)]
    resized = _sampled(image.astype(float), axes, order, is_spline=True)
    if np.issubdtype(image.dtype, np.integer):
        limits = np.iinfo(image.dtype)
        resized = np.floor(resized + 0.5).clip(limits.min, limits.max)
    return resized.astype(np.float32)

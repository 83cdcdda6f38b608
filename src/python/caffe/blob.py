"""What all blobs have in common, whether of a net, of a parameter or of a Python layer."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from . import _caffe

Floats = npt.NDArray[np.float32]


def view_of(memory: _caffe.Memory, shape: Sequence[int]) -> Floats:
    """A NumPy view, which keeps the memory alive."""
    return np.frombuffer(memory, np.float32).reshape(shape)


class Blob(ABC):
    """Values and their gradients, as writable float32 views in NCHW order."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def _view(self, diff: bool) -> Floats: ...

    def _resize(self, shape: tuple[int, ...]) -> None:
        raise RuntimeError(f"a layer's weights cannot go from the shape {self.shape} to {shape}")

    def reshape(self, *dims: SupportsIndex) -> None:
        """Earlier views stay safe to use, but may no longer show this blob."""
        shape = tuple(map(operator.index, dims))
        if any(size < 0 for size in shape):
            raise ValueError(f"a blob cannot have the shape {shape}")
        if shape != self.shape:
            self._resize(shape)

    @property
    def data(self) -> Floats:
        return self._view(diff=False)

    @data.setter
    def data(self, values: Any) -> None:  # for `blob.data *= 2`
        self.data[...] = values

    @property
    def diff(self) -> Floats:
        return self._view(diff=True)

    @diff.setter
    def diff(self, values: Any) -> None:
        self.diff[...] = values

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def _one_of_four(self, axis: int) -> int:
        if len(self.shape) > 4:
            raise RuntimeError(f"a blob of shape {self.shape} has more than four axes; use `shape`")
        return (*self.shape, 1, 1, 1, 1)[axis]

    @property
    def num(self) -> int:
        return self._one_of_four(0)

    @property
    def channels(self) -> int:
        return self._one_of_four(1)

    @property
    def height(self) -> int:
        return self._one_of_four(2)

    @property
    def width(self) -> int:
        return self._one_of_four(3)

    def __repr__(self) -> str:
        return f"<Blob {self.shape}>"

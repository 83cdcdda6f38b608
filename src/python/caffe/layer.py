"""Layers written in Python: `type: "Python"` with `python_param { module layer param_str }`."""

import importlib
import traceback
from collections.abc import Sequence
from enum import IntEnum
from types import TracebackType
from typing import Any

from . import _caffe, mode
from .blob import Blob, Floats, view_of


def layer_type_list() -> list[str]:
    return sorted([*_caffe.layer_types(), _caffe.PYTHON_TYPE])


class Phase(IntEnum):
    """It equals `caffe.TRAIN` or `caffe.TEST`, and Faster R-CNN's layers read its `str`."""

    TRAIN = mode.TRAIN
    TEST = mode.TEST

    def __str__(self) -> str:
        return self.name


class LayerBlob(Blob):
    def __init__(self, blob: _caffe.HostBlob) -> None:
        self._blob = blob

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._blob.shape())

    def _view(self, diff: bool) -> Floats:
        return view_of(self._blob.memory(diff), self.shape)

    def _resize(self, shape: tuple[int, ...]) -> None:
        self._blob.reshape(shape)


class LearnedBlobs(list[LayerBlob]):
    def add_blob(self, *shape: int) -> None:
        """Only in `setup`, which also gives it its first values."""
        self.append(LayerBlob(_caffe.HostBlob()))
        self[-1].reshape(*shape)


class Layer:
    """Subclass this. The attributes are set before `setup`."""

    param_str: str
    param_str_: str  # its name in Faster R-CNN
    phase: int
    blobs: LearnedBlobs
    rank: int  # of `ranks`; in data-parallel training, a data layer gives each its own samples
    ranks: int

    def __init__(self, *_: Any) -> None:
        pass

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        """Runs once."""

    def reshape(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        """Gives the tops their shapes, after `setup` and before every `forward`."""

    def forward(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no forward")

    def backward(
        self, top: Sequence[Blob], propagate_down: Sequence[bool], bottom: Sequence[Blob]
    ) -> None:
        """Writes the `diff` of each bottom whose flag is set, and those of `self.blobs`."""
        raise NotImplementedError(f"{type(self).__name__} has no backward, and the net needs one")


class Adapter:
    """What the engine calls."""

    def __init__(
        self, name: str, module: str, layer: str, param_str: str, phase: int, rank: int, ranks: int
    ) -> None:
        if not module or not layer:
            raise RuntimeError(f"layer {name!r} needs python_param {{ module: ... layer: ... }}")
        self.layer: Layer = getattr(importlib.import_module(module), layer)()
        self.layer.param_str = self.layer.param_str_ = param_str
        self.layer.phase = Phase(phase)
        self.layer.blobs = LearnedBlobs()
        self.layer.rank, self.layer.ranks = rank, ranks

    def setup(
        self, bottom: list[_caffe.HostBlob], top: list[_caffe.HostBlob]
    ) -> list[_caffe.HostBlob]:
        self.bottom, self.top = [*map(LayerBlob, bottom)], [*map(LayerBlob, top)]
        self.layer.setup(self.bottom, self.top)
        return [blob._blob for blob in self.layer.blobs]

    def reshape(self) -> None:
        self.layer.reshape(self.bottom, self.top)

    def forward(self) -> None:
        self.layer.forward(self.bottom, self.top)

    def backward(self, propagate_down: list[bool]) -> None:
        self.layer.backward(self.top, propagate_down, self.bottom)


def describe(error: BaseException, trace: TracebackType | None) -> str:
    """For the command line's one message: what was raised, and where in the user's code."""
    frames = traceback.extract_tb(trace)
    own = [f for f in frames if f.filename != __file__ and "importlib" not in f.filename]
    where = "".join(f", at {frame.filename}:{frame.lineno}" for frame in own[-1:])
    return f"{type(error).__name__}: {error}{where}"

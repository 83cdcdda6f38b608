"""Layers written in Python: `type: "Python"` with `python_param { module layer param_str }`."""

import importlib
import inspect
import traceback
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from types import TracebackType
from typing import Any

from . import _caffe, mode
from ._fixed import FixedList
from .blob import Blob, Floats, view_of
from .proto import caffe_pb2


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


class LearnedBlob(LayerBlob):
    """While its layer runs, this is the layer's copy. At other times it is the net's parameter."""

    # A weak reference, since the engine holds the layer where Python cannot collect a cycle.
    _parameter: weakref.ref[Blob] | None = None
    is_in_use = False

    @property
    def parameter(self) -> Blob | None:
        return self._parameter() if self._parameter else None

    def _view(self, diff: bool) -> Floats:
        if self.parameter is None or self.is_in_use:
            return super()._view(diff)
        return self.parameter._view(diff)

    def _resize(self, shape: tuple[int, ...]) -> None:
        if self.parameter is not None:
            return self.parameter._resize(shape)
        super()._resize(shape)


class LearnedBlobs(FixedList[Blob]):
    is_complete = False

    def add_blob(self, *shape: int) -> None:
        """Only in `setup`, which also gives it its first values."""
        if self.is_complete:
            raise RuntimeError("a layer can add blobs only in its setup")
        list.append(self, LearnedBlob(_caffe.HostBlob()))
        self[-1].reshape(*shape)


class Layer:
    """Subclass this. The attributes are set before `setup`."""

    type: str = _caffe.PYTHON_TYPE
    param_str: str
    param_str_: str  # its name in Faster R-CNN
    phase: int
    blobs = LearnedBlobs()
    rank: int  # of `ranks`; in data-parallel training, a data layer gives each its own samples
    ranks: int

    def __init__(self, *_: Any) -> None:
        self.blobs = LearnedBlobs()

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


class BuiltInLayer(Layer):
    """What `net.layers` shows of a layer that is not written in Python."""

    def __init__(self, type: str, blobs: Sequence[Blob]) -> None:
        vars(self).update(type=type, blobs=LearnedBlobs(blobs))
        self.blobs.is_complete = True

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"the {name} of a built-in layer cannot be set")

    def setup(self, bottom: Sequence[Blob], top: Sequence[Blob]) -> None:
        raise RuntimeError("only its net calls a built-in layer; use the net's reshape or forward")

    reshape = forward = setup


class Adapter:
    """What the engine calls."""

    def __init__(
        self, name: str, module: str, layer: str, param_str: str, phase: int, rank: int, ranks: int
    ) -> None:
        if not module or not layer:
            raise RuntimeError(f"layer {name!r} needs python_param {{ module: ... layer: ... }}")
        if ranks > 1:
            mode.set_solver_rank(rank)
            mode.set_solver_count(ranks)
        kind = getattr(importlib.import_module(module), layer)
        # pycaffe hands the constructor the layer's settings, and some take nothing.
        settings = caffe_pb2.LayerParameter(name=name, type=_caffe.PYTHON_TYPE)
        settings.python_param.MergeFrom(
            caffe_pb2.PythonParameter(module=module, layer=layer, param_str=param_str)
        )
        self.layer: Layer = kind(settings) if inspect.signature(kind).parameters else kind()
        self.layer.param_str = self.layer.param_str_ = param_str
        self.layer.phase = Phase(phase)
        self.layer.blobs = LearnedBlobs()
        self.layer.rank, self.layer.ranks = rank, ranks
        self.learned: list[LearnedBlob] = []

    def setup(
        self, bottom: list[_caffe.HostBlob], top: list[_caffe.HostBlob]
    ) -> list[_caffe.HostBlob]:
        self.bottom, self.top = [*map(LayerBlob, bottom)], [*map(LayerBlob, top)]
        self.layer.setup(self.bottom, self.top)
        self.layer.blobs.is_complete = True
        self.learned = [blob for blob in self.layer.blobs if isinstance(blob, LearnedBlob)]
        return [blob._blob for blob in self.learned]

    def join_net(self, parameters: Sequence[Blob]) -> Layer:
        for blob, parameter in zip(self.learned, parameters, strict=True):
            blob._parameter = weakref.ref(parameter)
        return self.layer

    @contextmanager
    def _running(self) -> Iterator[Layer]:
        for blob in self.learned:
            blob.is_in_use = True
        try:
            yield self.layer
        finally:
            for blob in self.learned:
                blob.is_in_use = False

    def reshape(self) -> None:
        with self._running() as layer:
            layer.reshape(self.bottom, self.top)

    def forward(self) -> None:
        with self._running() as layer:
            layer.forward(self.bottom, self.top)

    def backward(self, propagate_down: list[bool]) -> None:
        with self._running() as layer:
            layer.backward(self.top, propagate_down, self.bottom)


def describe(error: BaseException, trace: TracebackType | None) -> str:
    """For the command line's one message: what was raised, and where in the user's code."""
    frames = traceback.extract_tb(trace)
    own = [f for f in frames if f.filename != __file__ and "importlib" not in f.filename]
    where = "".join(f", at {frame.filename}:{frame.lineno}" for frame in own[-1:])
    return f"{type(error).__name__}: {error}{where}"

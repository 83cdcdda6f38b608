"""A script's callbacks before and after each layer."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial

from . import _caffe
from ._activations import Activations


class Moment(IntEnum):
    """In the engine's order."""

    BEFORE_FORWARD = 0
    AFTER_FORWARD = 1
    BEFORE_BACKWARD = 2
    AFTER_BACKWARD = 3


Callbacks = dict[int, list[Callable[[int], object]]]


def _call(callbacks: Callbacks, activations: Activations, moment: int, layer: int) -> None:
    def call_all() -> None:
        for callback in callbacks.get(moment, []):
            callback(layer)

    is_after = moment in (Moment.AFTER_FORWARD, Moment.AFTER_BACKWARD)
    activations.call_within_pass(call_all, layer, moment >= Moment.BEFORE_BACKWARD, is_after)


class LayerHooks:
    def __init__(self, net: _caffe.NetHandle, activations: Activations) -> None:
        self._net = net
        self._callbacks: Callbacks = {}
        self._call = partial(_call, self._callbacks, activations)  # the engine does not own it

    def add(self, moment: Moment, callback: Callable[[int], object]) -> None:
        self._callbacks.setdefault(moment, []).append(callback)
        self._net.set_layer_hook(self._call)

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
    backward = moment >= Moment.BEFORE_BACKWARD
    is_after = moment in (Moment.AFTER_FORWARD, Moment.AFTER_BACKWARD)
    if is_after:
        activations.receive_layer(layer, backward)
    for callback in callbacks.get(moment, []):
        callback(layer)
    if not is_after:
        activations.send_layer(layer, backward)


class LayerHooks:
    """Callbacks see the blobs as the pass has left them so far, and may change them."""

    def __init__(self, net: _caffe.NetHandle, activations: Activations) -> None:
        self._net = net
        self._callbacks: Callbacks = {}
        self._call = partial(_call, self._callbacks, activations)  # the engine does not own it

    def add(self, moment: Moment, callback: Callable[[int], object]) -> None:
        self._callbacks.setdefault(moment, []).append(callback)
        self._net.set_layer_hook(self._call)

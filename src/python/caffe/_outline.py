"""What a net shows of its layers and blobs, by name and by position."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from . import _caffe
from ._activations import Activations, Node
from ._fixed import FixedDict, FixedList
from ._lock import NetLock
from ._parameters import Parameter
from .blob import Blob
from .layer import BuiltInLayer


class _Blobs(FixedDict[Blob]):
    hidden: frozenset[str] = frozenset()

    def __missing__(self, name: str) -> Blob:
        advice = "; with optimize=True, name it in `keep`" if name in self.hidden else ""
        raise KeyError(f"the net shows no blob {name!r}{advice}")


class Outline:
    """The members with an underscore are pycaffe's too, and scripts use them."""

    def _read_outline(self, native: _caffe.NetHandle, lock: NetLock, is_optimized: bool) -> None:
        self.name = native.name()
        self._layers: list[Any] = []  # Python layers have attributes of their own
        self._weights: list[list[Parameter]] = []
        nodes: list[Node] = []
        for name, kind, bottoms, tops, parameters in native.nodes():
            blobs = [Parameter(parameter, lock) for parameter in parameters]
            adapter = native.adapter(len(nodes))
            self._layers.append(adapter.join_net(blobs) if adapter else BuiltInLayer(kind, blobs))
            self._weights.append(blobs)
            nodes.append(Node(name, kind, bottoms, tops))
        self._parameters = [blob for blobs in self._weights for blob in blobs]
        self._activations = Activations(native, nodes, lock, is_optimized)

    @cached_property
    def layers(self) -> list[Any]:
        return FixedList(self._layers)

    @cached_property
    def _layer_names(self) -> list[str]:
        return [node.name for node in self._activations.nodes]

    @cached_property
    def layer_dict(self) -> FixedDict[Any]:
        return FixedDict(zip(self._layer_names, self._layers, strict=True))

    @cached_property
    def params(self) -> FixedDict[list[Blob]]:
        """The blobs of each layer that has any."""
        named = zip(self._layer_names, self._weights, strict=True)
        return FixedDict((name, FixedList[Blob](blobs)) for name, blobs in named if blobs)

    @cached_property
    def blobs(self) -> FixedDict[Blob]:
        blobs = _Blobs(self._activations.shown().items())
        blobs.hidden = frozenset(self._activations.blobs)
        return blobs

    @cached_property
    def _blobs(self) -> list[Blob]:
        return FixedList(self._activations.blobs.values())

    @cached_property
    def _blob_names(self) -> list[str]:
        return list(self._activations.blobs)

    @cached_property
    def blob_loss_weights(self) -> FixedDict[float]:
        return FixedDict((value.name, value.loss_weight) for value in self._activations.values)

    @cached_property
    def _blob_loss_weights(self) -> list[float]:
        return FixedList(self.blob_loss_weights.values())

    @cached_property
    def inputs(self) -> list[str]:
        return [value.name for value in self._activations.values if value.is_input]

    @cached_property
    def outputs(self) -> list[str]:
        return sorted(value.name for value in self._activations.values if value.is_output)

    @cached_property
    def _inputs(self) -> list[int]:
        return [*map(self._blob_names.index, self.inputs)]

    @cached_property
    def _outputs(self) -> list[int]:
        return [*map(self._blob_names.index, self.outputs)]

    def _names(self, values: list[int]) -> list[str]:
        return [self._activations.values[id].name for id in values]

    def _by_layer(self, values: Iterable[list[int]]) -> FixedDict[list[str]]:
        return FixedDict(zip(self._layer_names, map(self._names, values), strict=True))

    @cached_property
    def top_names(self) -> FixedDict[list[str]]:
        return self._by_layer(node.tops for node in self._activations.nodes)

    @cached_property
    def bottom_names(self) -> FixedDict[list[str]]:
        return self._by_layer(node.bottoms for node in self._activations.nodes)

    def _top_ids(self, layer: int) -> list[int]:
        return [*map(self._blob_names.index, self._names(self._activations.nodes[layer].tops))]

    def _bottom_ids(self, layer: int) -> list[int]:
        return [*map(self._blob_names.index, self._names(self._activations.nodes[layer].bottoms))]

"""A net, its blobs and its passes."""

import os
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _caffe, mode
from ._activations import Activations, Node
from ._host_copy import NetLock
from ._parameters import Parameter
from .blob import Blob, Floats

Path = str | bytes | os.PathLike[str]
Arrays = dict[str, Floats]


@dataclass(frozen=True)
class NetLayer:
    type: str
    blobs: list[Blob]


class PythonNetLayer(NetLayer):
    """Has the attributes of the script's own layer too, as in `net.layers[0].set_roidb(...)`."""

    def __init__(self, type: str, blobs: list[Blob], layer: object) -> None:
        vars(self).update(type=type, blobs=blobs, _layer=layer)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_layer"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._layer, name, value)


class _Blobs(OrderedDict[str, Blob]):
    hidden: frozenset[str] = frozenset()

    def __missing__(self, name: str) -> Blob:
        advice = "; with optimize=True, name it in `keep`" if name in self.hidden else ""
        raise KeyError(f"the net shows no blob {name!r}{advice}")


class Net:
    """`Net(model, phase)` or `Net(model, weights, phase)`; both may also be keywords.

    Every blob can be read and written, and layers can be run one by one. `optimize=True` gives that
    up for the speed and memory of `caffe time`: only inputs, outputs and `keep` are shown.
    """

    def __init__(
        self,
        network_file: Path,
        *weights_and_phase: Path | int | None,
        weights: Path | None = None,
        phase: int | None = None,
        level: int | None = None,
        stages: Iterable[str] | None = None,
        optimize: bool = False,
        keep: Iterable[str] | None = None,
    ) -> None:
        for argument in weights_and_phase:
            if isinstance(argument, int | np.integer) and phase is None:
                phase = int(argument)
            elif not isinstance(argument, int | np.integer) and weights is None:
                weights = argument
            else:
                raise TypeError(f"Net takes one phase and one weights file, not also {argument!r}")
        if phase not in (mode.TRAIN, mode.TEST):
            raise TypeError(f"Net needs a phase, caffe.TRAIN or caffe.TEST, and got {phase}")
        how = mode.opening(optimize, keep, level, stages)
        native = _caffe.Net(os.fsencode(network_file), phase == mode.TRAIN, how)
        self._adopt(native, NetLock(), how)
        if weights is not None:
            self.copy_from(weights)

    def _adopt(self, native: _caffe.Net, net_lock: NetLock, how: _caffe.Opening) -> None:
        self._native, self._net_lock, self._how = native, net_lock, how
        self._is_optimized, self._is_on_gpu = how.optimize, how.gpu is not None
        self._layer_names: list[str] = []
        self._parameters: list[Parameter] = []
        self.layers: list[NetLayer] = []
        nodes: list[Node] = []
        for name, kind, bottoms, tops, parameters in native.nodes():
            blobs = [Parameter(parameter, net_lock) for parameter in parameters]
            self._parameters += blobs
            self._layer_names.append(name)
            own = native.python_layer(len(nodes))
            self.layers.append(
                NetLayer(kind, [*blobs]) if own is None else PythonNetLayer(kind, [*blobs], own)
            )
            nodes.append(Node(name, kind, bottoms, tops))
            if _caffe.LayerType(kind).loads_images or self._is_on_gpu:
                net_lock.forbid_fork()
        self._list_host_copies()
        self._activations = Activations(native, nodes, net_lock)
        values = self._activations.values

        def by_layer(ids: Iterable[list[int]]) -> OrderedDict[str, list[str]]:
            names = ([values[id].name for id in row] for row in ids)
            return OrderedDict(zip(self._layer_names, names, strict=True))

        self.name = native.name()
        self.blobs = _Blobs(self._activations.shown())
        self.blobs.hidden = frozenset(self._activations.blobs)
        self._blob_names = list(self._activations.blobs)
        self.layer_dict = OrderedDict(zip(self._layer_names, self.layers, strict=True))
        named = zip(self._layer_names, self.layers, strict=True)  # names may repeat
        self.params = OrderedDict((name, layer.blobs) for name, layer in named if layer.blobs)
        self.inputs = [value.name for value in values if value.is_input]
        self.outputs = sorted(value.name for value in values if value.is_output)
        self.top_names = by_layer(node.tops for node in nodes)
        self.bottom_names = by_layer(node.bottoms for node in nodes)
        self.blob_loss_weights = OrderedDict((value.name, value.loss_weight) for value in values)

    def clone(self) -> "Net":
        """Another net on the same weights, for another thread to run at the same time. It has its
        own blobs, with inputs of the present shapes, and as many threads as this net."""
        twin = Net.__new__(Net)
        with self._engine() as native:
            twin._adopt(native.clone(), NetLock(), self._how)
        for name in self.inputs:
            if name in self.blobs:
                twin.blobs[name].reshape(*self.blobs[name].shape)
        return twin

    def _ids(self, values: list[int]) -> list[int]:
        return [self._blob_names.index(self._activations.values[id].name) for id in values]

    def _top_ids(self, layer: int) -> list[int]:
        return self._ids(self._activations.nodes[layer].tops)

    def _bottom_ids(self, layer: int) -> list[int]:
        return self._ids(self._activations.nodes[layer].bottoms)

    # ---- Synchronizing the parameters' host copies

    def _list_host_copies(self) -> None:
        copies = (c for blob in self._parameters for c in blob.host_copies.values())
        self._host_copies = {c for c in copies if c.has_tensor()}

    def _send_parameters(self) -> None:
        for host_copy in self._host_copies:
            host_copy.push()

    def _receive_parameters(self) -> None:
        for host_copy in self._host_copies:
            host_copy.outdate()

    @contextmanager
    def _engine(self) -> Iterator[_caffe.Net]:
        with self._net_lock:
            self._send_parameters()
            try:
                yield self._native
            finally:
                self._receive_parameters()

    # ---- Passes

    def _span(self, first: str | None, last: str | None) -> tuple[int, int]:
        if first is None and last is None:
            return 0, len(self.layers) - 1
        if self._is_optimized:
            raise ValueError("with optimize=True layers are fused, so there is no `start` or `end`")
        for name in (first, last):
            if name is not None and name not in self.layer_dict:
                raise ValueError(f"the net has no layer {name!r}")
        begin = 0 if first is None else self._layer_names.index(first)
        end = len(self.layers) - 1 if last is None else self._layer_names.index(last)
        if begin > end:
            raise ValueError(f"layer {first!r} comes after layer {last!r}")
        # The fake-quantize layers inserted around a layer run with it.
        while begin > 0 and self._layer_names[begin - 1].startswith(f"{first}/quantize_in"):
            begin -= 1
        while "".join(self._layer_names[end + 1 : end + 2]).startswith(f"{last}/quantize"):
            end += 1
        return begin, end

    def _fill(self, arrays: Mapping[str, Any], names: list[str], diff: bool) -> None:
        if arrays and set(arrays) != set(names):
            raise ValueError(f"arrays are needed for {names}, and were given for {list(arrays)}")
        for name, array in arrays.items():
            if not diff and self._activations.blobs[name].feed(array):
                continue
            view = self.blobs[name]._view(diff)
            if np.shape(array)[:1] != view.shape[:1]:
                raise ValueError(
                    f"{name!r} has shape {view.shape}, and its array {np.shape(array)}; "
                    "reshape the blob, or use forward_all"
                )
            view[...] = array

    def forward(
        self,
        blobs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **inputs: Any,
    ) -> Arrays:
        """Runs layers `start` to `end`. Returns views of the outputs (or of the tops of `end`) and
        of `blobs`, which the next pass overwrites."""
        if mode.is_gpu() and not self._is_on_gpu:
            warnings.warn(
                "this net was opened before set_mode_gpu, and is on the CPU", stacklevel=2
            )
        first, last = self._span(start, end)
        names = [*(self.outputs if end is None else self.top_names[end]), *mode.listed(blobs)]
        wanted = {name: self.blobs[name] for name in names}
        with self._engine():
            self._fill(inputs, self.inputs, diff=False)
            self._activations.forward(first, last)
            return {name: blob.data for name, blob in wanted.items()}

    def backward(
        self,
        diffs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **top_diffs: Any,
    ) -> Arrays:
        """Runs from layer `start` back to `end`, and adds to the parameters' diffs. Returns views
        of the diffs of the inputs (or of the bottoms of `end`) and of `diffs`."""
        first, last = self._span(end, start)
        names = [*(self.inputs if end is None else self.bottom_names[end]), *mode.listed(diffs)]
        wanted = {name: self.blobs[name] for name in names}
        with self._engine():
            self._fill(top_diffs, self.outputs, diff=True)
            self._activations.backward(first, last)
            return {name: blob.diff for name, blob in wanted.items()}

    def _batches(self, arrays: Mapping[str, Any], count: int) -> Iterator[Arrays]:
        size = self.blobs[self.inputs[0]].shape[0]
        for start in range(0, count, size):
            batch = {}
            for name, array in arrays.items():
                items = np.asarray(array[start : start + size], np.float32)
                padding = np.zeros((size - len(items), *items.shape[1:]), np.float32)
                batch[name] = np.concatenate([items, padding])
            yield batch

    def _count_items(self, arrays: Mapping[str, Any]) -> int:
        counts = {name: len(array) for name, array in arrays.items()}
        if not self.inputs or len(set(counts.values())) != 1 or 0 in counts.values():
            raise ValueError(f"the inputs {self.inputs} need equally many items, and got {counts}")
        return max(counts.values())

    def _joined(self, batches: list[Arrays], count: int) -> Arrays:
        size = self.blobs[self.inputs[0]].shape[0]
        joined = {}
        for name, first in batches[0].items():
            if any(batch[name].shape != first.shape for batch in batches):
                raise ValueError(f"the shape of {name!r} differs between batches; use forward")
            whole = np.concatenate([np.atleast_1d(batch[name]) for batch in batches])
            joined[name] = whole[:count] if first.shape[:1] == (size,) else whole
        return joined

    def forward_all(self, blobs: Iterable[str] | None = None, **inputs: Any) -> Arrays:
        """Takes any number of items, batch by batch, and returns copies. A blob that has no row
        for each item, such as a loss, comes once for each batch."""
        count, blobs = self._count_items(inputs), mode.listed(blobs)
        with self._net_lock.lock:
            batches = self._batches(inputs, count)
            outputs = [_copies(self.forward(blobs, None, None, **batch)) for batch in batches]
        return self._joined(outputs, count)

    def forward_backward_all(
        self, blobs: Iterable[str] | None = None, diffs: Iterable[str] | None = None, **arrays: Any
    ) -> tuple[Arrays, Arrays]:
        """`forward_all` with a backward pass. `arrays` holds the inputs and any output diffs."""
        count, blobs, diffs = self._count_items(arrays), mode.listed(blobs), mode.listed(diffs)
        outputs, gradients = [], []
        with self._net_lock.lock:
            for batch in self._batches(arrays, count):
                inputs = {name: batch.pop(name) for name in self.inputs if name in batch}
                outputs.append(_copies(self.forward(blobs, None, None, **inputs)))
                gradients.append(_copies(self.backward(diffs, None, None, **batch)))
        return self._joined(outputs, count), self._joined(gradients, count)

    def reshape(self) -> None:
        """Carries the inputs' shapes through the net, as `forward` does."""
        with self._net_lock:
            self._native.reshape()

    def set_input_arrays(self, data: Any, labels: Any) -> None:
        """Gives a MemoryData layer a copy of its samples."""
        with self._net_lock:
            self._native.feed(*(np.ascontiguousarray(x, np.float32) for x in (data, labels)))

    # ---- Parameters

    def clear_param_diffs(self) -> None:
        with self._engine() as net:
            net.clear_gradients()

    def copy_from(self, path: Path) -> None:
        """Loads a caffemodel, layer by layer name."""
        with self._engine() as net:
            net.load(os.fsencode(path))

    def save(self, path: Path) -> None:
        with self._engine() as net:
            net.save(os.fsencode(path))

    def share_with(self, other: "Net") -> None:
        """From now on, layers share the weights of the layers of the same name in `other`.
        Earlier clones keep the old weights."""
        if other._net_lock is self._net_lock:  # a solver's nets do already
            return
        with self._net_lock:
            self._native.share_with(other._native)
            for parameter in self._parameters:
                parameter.find_host_copies()
            self._list_host_copies()


def _copies(arrays: Arrays) -> Arrays:
    return {name: array.copy() for name, array in arrays.items()}

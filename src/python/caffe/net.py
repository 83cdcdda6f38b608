"""A net, its blobs and its passes."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import _caffe, mode
from ._activations import Activation
from ._hooks import LayerHooks, Moment
from ._lock import NetLock
from ._outline import Outline
from .blob import Floats

Path = str | bytes | os.PathLike[str]
Arrays = dict[str, Floats]


class Net(Outline):
    """`Net(model, weights, phase)` or `Net(model, phase, level, stages, weights)`, or by keyword.

    Every blob can be read and written, and layers can be run one by one. `optimize=True` gives that
    up for the speed and memory of `caffe time`: only inputs, outputs and `keep` are shown.
    """

    def __init__(
        self,
        network_file: Path,
        *positional: Any,
        weights: Path | None = None,
        phase: int | None = None,
        level: int | None = None,
        stages: Iterable[str] | None = None,
        optimize: bool = False,
        keep: Iterable[str] | None = None,
    ) -> None:
        given = {"phase": phase, "level": level, "stages": stages, "weights": weights}
        phase, level, stages, weights = _with_positional(given, positional).values()
        if phase not in (mode.TRAIN, mode.TEST):
            raise TypeError(f"Net needs a phase, caffe.TRAIN or caffe.TEST, and got {phase}")
        how = mode.opening(optimize, keep, level, stages)
        native = _caffe.NetHandle(os.fsencode(network_file), phase == mode.TRAIN, how)
        self._adopt(native, NetLock(), how)
        if weights is not None:
            self.copy_from(weights)

    def _adopt(self, native: _caffe.NetHandle, net_lock: NetLock, how: _caffe.Opening) -> None:
        self._native, self._net_lock, self._how = native, net_lock, how
        self._is_optimized, self._is_on_gpu = how.optimize, how.gpu is not None
        self._read_outline(native, net_lock, how.optimize)
        nodes = self._activations.nodes
        if self._is_on_gpu or any(_caffe.LayerType(node.type).loads_images for node in nodes):
            net_lock.forbid_fork()
        self._list_host_copies()
        self._hooks = LayerHooks(native, self._activations)
        self._last_request: tuple[int, list[Activation]] = 0, []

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
    def _engine(self) -> Iterator[_caffe.NetHandle]:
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
        of `blobs`, which the next pass overwrites.

        Several threads may call it at once if they give the inputs as keywords. No thread's pass
        then overwrites what another was given."""
        if mode.is_gpu() and not self._is_on_gpu:
            warnings.warn(
                "this net was opened before set_mode_gpu, and is on the CPU", stacklevel=2
            )
        first, last = self._span(start, end)
        names = [*(self.outputs if end is None else self.top_names[end]), *mode.listed(blobs)]
        wanted = {name: self.blobs[name] for name in names}
        with self._engine():
            if inputs:
                self._begin_request([self._activations.blobs[name] for name in wanted])
            self._fill(inputs, self.inputs, diff=False)
            self._activations.forward(first, last)
            return {name: blob.data for name, blob in wanted.items()}

    def _begin_request(self, results: list[Activation]) -> None:
        thread, earlier_results = self._last_request
        if thread != threading.get_ident():
            for blob in earlier_results:
                blob.detach_views()
        else:
            results = list({*results, *earlier_results})
        self._last_request = threading.get_ident(), results

    def _layer_range(self, first: int, last: int) -> tuple[int, int]:
        if not 0 <= first <= last < len(self.layers):
            raise IndexError(f"the net has no layers {first} to {last}")
        if self._is_optimized and (first, last) != (0, len(self.layers) - 1):
            raise ValueError("with optimize=True layers are fused, so there is no `start` or `end`")
        return first, last

    def _forward(self, start: int, end: int) -> float:
        """By the layers' positions. Returns the loss."""
        with self._engine():
            return self._activations.forward(*self._layer_range(start, end))

    def _backward(self, start: int, end: int) -> None:
        with self._engine():
            self._activations.backward(*self._layer_range(end, start))

    def _add_hook(self, moment: Moment, callback: Callable[[int], object]) -> None:
        if self._is_optimized:
            raise ValueError("with optimize=True layers are fused, so they have no callbacks")
        with self._net_lock:
            self._hooks.add(moment, callback)

    def before_forward(self, callback: Callable[[int], object]) -> None:
        """It is called with each layer's position, in a solver's passes too."""
        self._add_hook(Moment.BEFORE_FORWARD, callback)

    def after_forward(self, callback: Callable[[int], object]) -> None:
        self._add_hook(Moment.AFTER_FORWARD, callback)

    def before_backward(self, callback: Callable[[int], object]) -> None:
        self._add_hook(Moment.BEFORE_BACKWARD, callback)

    def after_backward(self, callback: Callable[[int], object]) -> None:
        self._add_hook(Moment.AFTER_BACKWARD, callback)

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

    def _batch_size(self) -> int:
        return self.blobs[self.inputs[0]].shape[0]

    def _batch(self, arrays: Mapping[str, Any]) -> Iterator[Arrays]:
        """Cuts the arrays into batches, and fills the last one up with zeros."""
        size = self._batch_size()
        for start in range(0, self._count_items(arrays), size):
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
        size = self._batch_size()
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
            batches = self._batch(inputs)
            outputs = [_copies(self.forward(blobs, None, None, **batch)) for batch in batches]
        return self._joined(outputs, count)

    def forward_backward_all(
        self, blobs: Iterable[str] | None = None, diffs: Iterable[str] | None = None, **arrays: Any
    ) -> tuple[Arrays, Arrays]:
        """`forward_all` with a backward pass. `arrays` holds the inputs and any output diffs."""
        count, blobs, diffs = self._count_items(arrays), mode.listed(blobs), mode.listed(diffs)
        outputs, gradients = [], []
        with self._net_lock.lock:
            for batch in self._batch(arrays):
                inputs = {name: batch.pop(name) for name in self.inputs if name in batch}
                outputs.append(_copies(self.forward(blobs, None, None, **inputs)))
                gradients.append(_copies(self.backward(diffs, None, None, **batch)))
        return self._joined(outputs, count), self._joined(gradients, count)

    def reshape(self) -> None:
        """Carries the inputs' shapes through the net, as `forward` does."""
        with self._net_lock:
            self._native.reshape()

    def set_input_arrays(self, data: Any, labels: Any) -> None:
        """Gives a MemoryData layer its samples. It reads contiguous float32 arrays where they lie,
        and so sees later changes. Of others it takes a copy."""
        arrays = [np.require(x, np.float32, ["C", "A"]) for x in (data, labels)]
        with self._net_lock:
            self._activations.feed(*arrays)

    _set_input_arrays = set_input_arrays

    # ---- Parameters

    def clear_param_diffs(self) -> None:
        with self._engine() as net:
            net.clear_gradients()

    def copy_from(self, path: Path) -> None:
        """Loads a caffemodel, layer by layer name."""
        with self._engine() as net:
            net.load(os.fsencode(path))

    load_hdf5 = copy_from  # the file's contents tell its format

    def save(self, path: Path) -> None:
        with self._engine() as net:
            net.save(os.fsencode(path), False)

    def save_hdf5(self, path: Path) -> None:
        with self._engine() as net:
            net.save(os.fsencode(path), True)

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


def _with_positional(given: dict[str, Any], positional: tuple[Any, ...]) -> dict[str, Any]:
    """Files are the weights, and numbers are the phase and then the level."""
    for argument in positional:
        if isinstance(argument, int | np.integer):
            name, argument = "phase" if given["phase"] is None else "level", int(argument)
        else:
            name = "weights" if isinstance(argument, str | bytes | os.PathLike) else "stages"
        if argument is not None and given[name] is not None:
            raise TypeError(f"Net has its {name} already, and got {argument!r} too")
        given[name] = given[name] if argument is None else argument
    return given


def _copies(arrays: Arrays) -> Arrays:
    return {name: array.copy() for name, array in arrays.items()}

"""A net's blobs. In the engine each top is a value of its own; here, as in Caffe, those of one name
are one blob, and the tops of an inserted Split share the data of its bottom."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from . import _caffe
from ._host_copy import HostCopy
from ._lock import NetLock
from .blob import Blob, Floats


class ValueCopy(HostCopy):
    def __init__(
        self, net: _caffe.NetHandle, value: int, diff: bool, loss_weight: float = 0
    ) -> None:
        super().__init__()
        self.net = net
        self.diff = diff
        self.loss_weight = loss_weight
        self.values: list[int] = []  # the engine values that this copy serves
        self.newest = value  # the one of them that was written last

    def shape(self) -> tuple[int, ...]:
        return tuple(self.net.shape(self.newest))

    def _read(self, into: Floats) -> None:
        if not self.net.read(self.newest, self.diff, into):
            into.fill(self.loss_weight)

    def edits(self) -> Floats | None:
        """A copy of the values, if a script has made them differ from the engine's."""
        if not self.may_be_edited():
            return None
        engine_values = np.empty_like(self.pull())
        self._read(engine_values)
        unchanged = np.array_equal(engine_values, self.pull(), equal_nan=True)
        return None if unchanged else self.pull().copy()

    def push(self, value: int) -> None:
        self.net.write(value, self.diff, self.pull())

    def track(self, value: int) -> None:
        self.newest = value
        self.outdate()


class Activation(Blob):
    def __init__(
        self, data: ValueCopy, diff: ValueCopy, net_lock: NetLock, fed: int | None, is_fixed: bool
    ) -> None:
        self._host_copies = data, diff
        self._net_lock = net_lock
        self._input = fed
        self._is_fixed = is_fixed

    @property
    def shape(self) -> tuple[int, ...]:
        with self._net_lock.lock:
            return self._host_copies[0].shape()

    def _view(self, diff: bool) -> Floats:
        with self._net_lock.lock:
            return self._host_copies[diff].view()

    def detach_views(self) -> None:
        self._host_copies[0].detach()

    def feed(self, array: object) -> bool:
        """Gives an input's values straight to the engine, if they need no conversion."""
        data = self._host_copies[0]
        if self._input is None or not isinstance(array, np.ndarray):
            return False
        is_plain = array.dtype == np.float32 and array.flags.c_contiguous and array.flags.aligned
        if not is_plain or array.shape != tuple(data.net.shape(self._input)):
            return False
        data.net.write(self._input, False, array)
        data.track(self._input)
        return True

    def _resize(self, shape: tuple[int, ...]) -> None:
        if self._is_fixed:
            raise RuntimeError("with optimize=True, only inputs can be reshaped")
        with self._net_lock:
            data, diff = self._host_copies
            before = data.pull() if data.newest == self._input else data.last_seen()
            for id in data.values:
                data.net.reshape_value(id, shape)
            if self._input is not None:
                data.newest = diff.newest = self._input
            if data.net.is_held(data.values[0]):
                data.view()  # so that its layer learns of the change
            if before is not None and before.size >= self.count:  # as in Caffe, what fits stays
                data.view()[...] = before.ravel()[: self.count].reshape(shape)


@dataclass(frozen=True)
class Node:
    name: str
    type: str
    bottoms: list[int]
    tops: list[int]

    @property
    def is_split(self) -> bool:
        category = _caffe.LayerType(self.type).category
        return category == _caffe.Category.SPLIT and self.name.endswith("_split")


@dataclass(frozen=True)
class Crossing:
    """The values that enter a run of layers, and the last that it writes for each host copy."""

    entering: list[int]
    written: dict[ValueCopy, int]


class Activations:
    """The host copies of a net's values, and their transfers before and after a pass."""

    def __init__(
        self, net: _caffe.NetHandle, nodes: list[Node], net_lock: NetLock, is_optimized: bool
    ) -> None:
        self.net = net
        self.nodes = nodes
        self.values = net.values()
        self.inputs = [id for id, value in enumerate(self.values) if value.is_input]
        self.data: list[ValueCopy] = []
        self.diffs: list[ValueCopy] = []
        self.blobs: dict[str, Activation] = {}
        self._crossings: dict[tuple[int, int, bool], Crossing] = {}
        self._held = [id for id in range(len(self.values)) if net.is_held(id)]
        self._samples: dict[int, Floats] = {}  # the arrays behind a MemoryData layer's tops
        self._losses = [
            id for id, value in enumerate(self.values) if value.is_output and value.loss_weight
        ]
        self._given_diffs = [id for id, value in enumerate(self.values) if value.gradient_is_given]
        self._is_optimized = is_optimized
        self._forward_count = net.forward_count()
        for id, value in enumerate(self.values):
            if value.name not in self.blobs:
                node = nodes[value.producer]
                shared = self.data[node.bottoms[0]] if node.is_split else None
                data = shared or ValueCopy(net, id, diff=False)
                diff = ValueCopy(net, id, True, value.loss_weight * value.is_output)
                fed = id if value.is_input else None
                self.blobs[value.name] = Activation(
                    data, diff, net_lock, fed, is_optimized and fed is None
                )
            data, diff = self.blobs[value.name]._host_copies
            if value.is_input or not is_optimized:
                data.values.append(id)
            self.data.append(data)
            self.diffs.append(diff)
            if value.kept and not self._is_shown(data.newest):
                data.newest = diff.newest = id

    def _is_shown(self, id: int) -> bool:
        return self.values[id].kept or self.values[id].is_input

    def shown(self) -> dict[str, Activation]:
        return {
            name: b for name, b in self.blobs.items() if self._is_shown(b._host_copies[0].newest)
        }

    def _crossing(self, first: int, last: int, backward: bool) -> Crossing:
        if (first, last, backward) not in self._crossings:
            nodes = self.nodes[first : last + 1]
            bottoms = [id for node in nodes for id in node.bottoms]
            tops = [id for node in nodes for id in node.tops if not self.values[id].is_input]
            if backward:
                read, written, host_copies = tops, bottoms[::-1], self.diffs
            else:
                read, written, host_copies = bottoms, tops, self.data
            self._crossings[first, last, backward] = Crossing(
                [id for id in sorted(set(read) - set(written)) if self._is_shown(id)],
                {host_copies[id]: id for id in written if self._is_shown(id)},
            )
        return self._crossings[first, last, backward]

    def _send(self, ids: Iterable[int], host_copies: list[ValueCopy]) -> None:
        due = [id for id in ids if host_copies[id].may_be_edited() or host_copies[id].newest != id]
        for id in due:
            host_copies[id].push(id)
        for id in due:
            host_copies[id].pushed()

    def send_inputs(self) -> None:
        """All that a solver's step reads."""
        self._send_to_sources()
        self._send(self.inputs, self.data)
        self._send_output_diffs()

    def feed(self, data: Floats, labels: Floats) -> None:
        self.net.feed(data, labels)
        self._samples = dict(zip(self.net.fed_tops(), (data, labels), strict=True))
        for id in self._samples:
            self.data[id].outdate()

    def _send_to_sources(self) -> None:
        """Scripts use the tops of these layers as inputs, because Caffe's may not rewrite them."""
        for id in self._held:
            if self.data[id].may_be_edited() and self._is_shown(id):
                self.net.set_held(id, self.data[id].pull())
        for id, samples in self._samples.items():
            edits = self.data[id].edits() if self._is_shown(id) else None
            if edits is not None and edits.size == samples.size and samples.flags.writeable:
                samples[...] = edits.reshape(samples.shape)

    def _send_output_diffs(self) -> None:
        for id in self._losses:
            if self._is_optimized and self.diffs[id].edits() is not None:
                self.diffs[id].outdate()
                name = self.values[id].name
                raise RuntimeError(f"with optimize=True, the diff of {name!r} is its loss_weight")
        self._send(self._given_diffs, self.diffs)

    def _receive(self, crossing: Crossing) -> None:
        for host_copy, id in crossing.written.items():
            host_copy.track(id)

    def call_within_pass(
        self, callback: Callable[[], None], layer: int, backward: bool, is_after: bool
    ) -> None:
        """The callback sees the blobs as the pass has left them so far, and may change them."""
        crossing = self._crossing(layer, layer, backward)
        if is_after:
            self._receive(crossing)
        callback()
        copies = self.diffs if backward else self.data
        ids = crossing.written.values() if is_after else crossing.entering
        self._send([id for id in ids if copies[id].may_be_edited()], copies)
        if backward:
            self._send_edited_data()

    def _with_split_sources(self, id: int) -> list[int]:
        """The value, and those that it is only a Split's copy of."""
        node = self.nodes[self.values[id].producer]
        return [id, *(self._with_split_sources(node.bottoms[0]) if node.is_split else [])]

    def forward(self, first: int, last: int) -> float:
        self._send_to_sources()
        crossing = self._crossing(first, last, backward=False)
        # New shapes mean a new plan, which moves all but the inputs, so these go through the host.
        inner = [id for id in crossing.entering if not self.values[id].is_input]
        carried = {
            id: self.data[id].pull() for top in inner for id in self._with_split_sources(top)
        }

        def prepare() -> None:
            for id, array in carried.items():
                self.net.write(id, False, array)

        self._send([id for id in crossing.entering if id not in carried], self.data)
        try:
            return self.net.forward(first, last, prepare if carried else None)
        finally:
            self._receive(crossing)
            self._forward_count = self.net.forward_count()

    def backward(self, first: int, last: int) -> None:
        crossing = self._crossing(first, last, backward=True)
        self._send_output_diffs()
        self._send_edited_data()
        self._send([id for id in crossing.entering if not self.values[id].loss_weight], self.diffs)
        self.net.backward(first, last)
        self._receive(crossing)

    def _send_edited_data(self) -> None:
        for host_copy in {each for each in self.data if each.may_be_edited()}:
            if host_copy.edits() is None:
                continue
            newest = host_copy.newest
            ids = [id for id, own in enumerate(self.data) if own is host_copy and id <= newest]
            while len(ids) > 1 and self.nodes[self.values[ids[-1]].producer].is_split:
                host_copy.push(ids.pop())
            host_copy.push(ids[-1])

    def catch_up(self, backward: bool) -> None:
        """Marks the host copies as stale if a solver has run passes since the last call."""
        if self._forward_count == self.net.forward_count():
            return
        self._forward_count = self.net.forward_count()
        self._receive(self._crossing(0, len(self.nodes) - 1, backward=False))
        if backward:
            self._receive(self._crossing(0, len(self.nodes) - 1, backward=True))

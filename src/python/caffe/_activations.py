"""A net's blobs. In the engine each top is a value of its own; here, as in Caffe, those of one name
are one blob, and the tops of an inserted Split share the data of its bottom."""

from collections.abc import Iterable
from dataclasses import dataclass

from . import _caffe
from ._mirror import Mirror, Turns
from .blob import Blob, Floats


class ValueMirror(Mirror):
    def __init__(self, net: _caffe.Net, value: int, diff: bool, loss_weight: float = 0) -> None:
        super().__init__()
        self.net = net
        self.diff = diff
        self.loss_weight = loss_weight
        self.newest = value  # of the values that it stands for

    def shape(self) -> tuple[int, ...]:
        return tuple(self.net.shape(self.newest))

    def _read(self, into: Floats) -> None:
        if not self.net.read(self.newest, self.diff, into):
            into.fill(self.loss_weight)

    def push(self, value: int) -> None:
        self.net.write(value, self.diff, self.pull())

    def follow(self, value: int) -> None:
        self.newest = value
        self.outdate()


class Activation(Blob):
    def __init__(self, data: ValueMirror, diff: ValueMirror, turns: Turns, fed: int | None):
        self._mirrors = data, diff
        self._turns = turns
        self._input = fed

    @property
    def shape(self) -> tuple[int, ...]:
        with self._turns.lock:
            return self._mirrors[0].shape()

    def _view(self, diff: bool) -> Floats:
        with self._turns.lock:
            return self._mirrors[diff].view()

    def _resize(self, shape: tuple[int, ...]) -> None:
        if self._input is None:
            return super()._resize(shape)
        with self._turns.running():
            data, diff = self._mirrors
            before = data.pull()
            data.net.reshape_input(self._input, shape)
            data.newest = diff.newest = self._input
            if before.size == self.count:
                data.view()[...] = before.reshape(shape)


@dataclass(frozen=True)
class Node:
    bottoms: list[int]
    tops: list[int]
    is_split: bool


@dataclass(frozen=True)
class Crossing:
    """The values that enter a run of layers, and the newest of each mirror that it writes."""

    entering: list[int]
    written: dict[ValueMirror, int]


class Activations:
    """The mirrors of all of a net's values, and their traffic around a pass."""

    def __init__(self, net: _caffe.Net, nodes: list[Node], turns: Turns) -> None:
        self.net = net
        self.nodes = nodes
        self.values = net.values()
        self.inputs = [id for id, value in enumerate(self.values) if value.is_input]
        self.data: list[ValueMirror] = []
        self.diffs: list[ValueMirror] = []
        self.blobs: dict[str, Activation] = {}
        self._crossings: dict[tuple[int, int, bool], Crossing] = {}
        for id, value in enumerate(self.values):
            if value.name not in self.blobs:
                node = nodes[value.producer]
                shared = self.data[node.bottoms[0]] if node.is_split else None
                data = shared or ValueMirror(net, id, diff=False)
                diff = ValueMirror(net, id, diff=True, loss_weight=value.loss_weight)
                fed = id if value.is_input else None
                self.blobs[value.name] = Activation(data, diff, turns, fed)
            data, diff = self.blobs[value.name]._mirrors
            self.data.append(data)
            self.diffs.append(diff)
            if value.kept and not self._is_shown(data.newest):
                data.newest = diff.newest = id

    def _is_shown(self, id: int) -> bool:
        return self.values[id].kept or self.values[id].is_input

    def shown(self) -> dict[str, Activation]:
        return {name: b for name, b in self.blobs.items() if self._is_shown(b._mirrors[0].newest)}

    def _crossing(self, first: int, last: int, backward: bool) -> Crossing:
        if (first, last, backward) not in self._crossings:
            nodes = self.nodes[first : last + 1]
            bottoms = [id for node in nodes for id in node.bottoms]
            tops = [id for node in nodes for id in node.tops if id not in self.inputs]
            if backward:
                read, written, mirrors = tops, bottoms[::-1], self.diffs
            else:
                read, written, mirrors = bottoms, tops, self.data
            self._crossings[first, last, backward] = Crossing(
                [id for id in sorted(set(read) - set(written)) if self._is_shown(id)],
                {mirrors[id]: id for id in written if self._is_shown(id)},
            )
        return self._crossings[first, last, backward]

    def _send(self, ids: Iterable[int], mirrors: list[ValueMirror]) -> None:
        due = [id for id in ids if mirrors[id].may_be_edited() or mirrors[id].newest != id]
        for id in due:
            mirrors[id].push(id)
        for id in due:
            mirrors[id].pushed()

    def send_inputs(self) -> None:
        self._send(self.inputs, self.data)

    def _receive(self, crossing: Crossing) -> None:
        for mirror, id in crossing.written.items():
            mirror.follow(id)

    def forward(self, first: int, last: int) -> float:
        crossing = self._crossing(first, last, backward=False)
        # New shapes mean a new plan, which moves all but the inputs; so these go by way of the host.
        inner = [id for id in crossing.entering if id not in self.inputs]
        held = {id: self.data[id].pull() for id in inner}

        def prepare() -> None:
            for id, array in held.items():
                self.net.write(id, False, array)

        self._send([id for id in crossing.entering if id not in held], self.data)
        loss = self.net.forward(first, last, prepare if held else None)
        self._receive(crossing)
        return loss

    def backward(self, first: int, last: int) -> None:
        crossing = self._crossing(first, last, backward=True)
        self._send(crossing.entering, self.diffs)
        self.net.backward(first, last)
        self._receive(crossing)

    def note_passes(self, backward: bool) -> None:
        """A solver has run the net."""
        self._receive(self._crossing(0, len(self.nodes) - 1, backward=False))
        if backward:
            self._receive(self._crossing(0, len(self.nodes) - 1, backward=True))

"""Learned blobs. On the CPU, their views are the engine's own memory."""

import weakref

from . import _caffe
from ._mirror import Mirror, Turns
from .blob import Blob, Floats, view_of


class ParameterMirror(Mirror):
    def __init__(self, parameter: _caffe.Parameter, diff: bool) -> None:
        super().__init__()
        self.parameter = parameter
        self.diff = diff

    def shape(self) -> tuple[int, ...]:
        return tuple(self.parameter.shape())

    def _read(self, into: Floats) -> None:
        self.parameter.read(self.diff, into)

    def push(self) -> None:
        if self.may_be_edited():
            self.parameter.write(self.diff, self.pull())
            self.pushed()


# By the tensor's address, so that layers and nets that share a tensor share its mirror.
_mirrors = weakref.WeakValueDictionary[int, ParameterMirror]()


class Parameter(Blob):
    def __init__(self, parameter: _caffe.Parameter, turns: Turns) -> None:
        self._parameter = parameter
        self._turns = turns
        self.find_mirrors()

    def find_mirrors(self) -> None:
        self.mirrors: dict[bool, ParameterMirror] = {}
        for diff in (False, True):
            if self._parameter.is_on_host(diff):
                continue
            address = self._parameter.identity(diff)  # 0 for the diff of one that learns nothing
            mirror = _mirrors.get(address) if address else None
            if mirror is None:
                mirror = _mirrors[address] = ParameterMirror(self._parameter.pinned(), diff)
            self.mirrors[diff] = mirror

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._parameter.shape())

    def _view(self, diff: bool) -> Floats:
        if memory := self._parameter.memory(diff):
            return view_of(memory, self.shape)
        with self._turns.lock:
            return self.mirrors[diff].view().reshape(self.shape)

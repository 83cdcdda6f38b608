"""Learned blobs. On the CPU, their views are the engine's own memory."""

import weakref

from . import _caffe
from ._host_copy import HostCopy
from ._lock import NetLock
from .blob import Blob, Floats, view_of


class ParameterCopy(HostCopy):
    def __init__(self, parameter: _caffe.ParameterHandle, diff: bool) -> None:
        super().__init__()
        self.parameter = parameter
        self.diff = diff

    def shape(self) -> tuple[int, ...]:
        return tuple(self.parameter.shape())

    def has_tensor(self) -> bool:
        """The diff of a parameter that learns nothing has none, and so nothing to keep up with."""
        return self.parameter.identity(self.diff) != 0

    def _read(self, into: Floats) -> None:
        self.parameter.read(self.diff, into)

    def push(self) -> None:
        if self.may_be_edited():
            self.parameter.write(self.diff, self.pull())
            self.pushed()


# By the tensor's address, so that layers and nets that share a tensor share its host copy.
_host_copies = weakref.WeakValueDictionary[int, ParameterCopy]()


class Parameter(Blob):
    def __init__(self, parameter: _caffe.ParameterHandle, net_lock: NetLock) -> None:
        self._parameter = parameter
        self._net_lock = net_lock
        self.find_host_copies()

    def find_host_copies(self) -> None:
        self.host_copies: dict[bool, ParameterCopy] = {}
        for diff in (False, True):
            if self._parameter.is_on_host(diff):
                continue
            address = self._parameter.identity(diff)  # 0 for the diff of one that learns nothing
            host_copy = _host_copies.get(address) if address else None
            if host_copy is None:
                host_copy = _host_copies[address] = ParameterCopy(self._parameter.pinned(), diff)
            self.host_copies[diff] = host_copy

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._parameter.shape())

    def _view(self, diff: bool) -> Floats:
        if memory := self._parameter.memory(diff):
            return view_of(memory, self.shape)
        with self._net_lock.lock:
            return self.host_copies[diff].view().reshape(self.shape)

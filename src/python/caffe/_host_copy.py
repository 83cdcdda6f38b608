"""Host copies of the engine's tensors, which may be channels-last, on a GPU, or about to move."""

import weakref
from abc import ABC, abstractmethod

import numpy as np

from .blob import Floats


class HostCopy(ABC):
    """Copies only when it must: when a script asks for the values, or still holds a view."""

    def __init__(self) -> None:
        self._memory: Floats | None = None
        self._window: weakref.ref[Floats] | None = None
        self._is_stale = True
        self._was_viewed = False  # since the last push

    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def _read(self, into: Floats) -> None: ...

    def last_seen(self) -> Floats | None:
        return None if self._is_stale else self._memory

    def _live_window(self) -> Floats | None:
        return self._window() if self._window else None

    def pull(self) -> Floats:
        """The present values, without counting as a view."""
        shape = self.shape()
        if self._memory is None or self._memory.shape != shape:
            self._memory, self._window = np.zeros(shape, np.float32), None
            self._is_stale = True
        if self._is_stale:
            self._read(self._memory)
            self._is_stale = False
        return self._memory

    def view(self) -> Floats:
        memory = self.pull()
        window = self._live_window()
        if window is None:
            # NumPy makes this the base of all views taken from it, so it lives as long as any does.
            window = np.asarray(memory.data)
            self._window = weakref.ref(window)
        self._was_viewed = True
        return window[...]

    def may_be_edited(self) -> bool:
        return self._was_viewed or self._live_window() is not None

    def pushed(self) -> None:
        self._was_viewed = False

    def detach(self) -> None:
        """Leaves the present views their values for good."""
        if self._memory is not None and self._live_window() is not None:
            self._memory, self._window = self._memory.copy(), None

    def outdate(self) -> None:
        """The engine has newer values."""
        self._is_stale, self._was_viewed = True, False
        if self._live_window() is not None:
            self.pull()

"""Threads and forks."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager


class NetLock:
    """Lets only one thread at a time use a net, or the nets of a solver."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._is_running = False
        self._process: int | None = None
        _locks.add(self)

    def free_after_fork(self) -> None:
        """The thread that held the lock does not exist in the child."""
        if self.lock.acquire(blocking=False):
            self.lock.release()
        else:
            self.lock, self._is_running = threading.RLock(), False

    def forbid_fork(self) -> None:
        """A child has neither its parent's GPU nor the threads of its data layers."""
        self._process = os.getpid()

    def __enter__(self) -> None:
        with self.lock:
            if self._is_running:
                raise RuntimeError("a net cannot be run or changed from within its own pass")
            if self._process and self._process != os.getpid():
                raise RuntimeError("a net with a GPU or data layers must be opened after the fork")
            self._is_running = True
            self.lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._is_running = False
        self.lock.release()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a solver's callbacks, which come between passes."""
        self._is_running = False
        try:
            yield
        finally:
            self._is_running = True


_locks = weakref.WeakSet[NetLock]()


def _free_locks() -> None:
    for lock in _locks:
        lock.free_after_fork()


os.register_at_fork(after_in_child=_free_locks)

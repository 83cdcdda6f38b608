"""The engine's log, and a stopwatch."""

import time

from . import _caffe


def init_log(level: int | None = None, stderr: bool = True) -> None:
    """Hides the messages below `level`: 0 is info, 1 warnings and 2 errors. The log is always
    open, and goes to standard error unless `stderr` is false."""
    if level is not None:
        _caffe.show_log_from(level if stderr else max(level, 2))


def log(message: str) -> None:
    _caffe.log(message)


class Timer:
    def __init__(self) -> None:
        self._started: float | None = None
        self._seconds = 0.0

    def start(self) -> None:
        if self._started is None:
            self._started = time.perf_counter()

    def stop(self) -> None:
        if self._started is not None:
            self._seconds, self._started = time.perf_counter() - self._started, None

    @property
    def ms(self) -> float:
        """The milliseconds from the last start to its stop. Reading them stops the timer."""
        self.stop()
        return 1000 * self._seconds

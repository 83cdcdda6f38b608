"""Where nets and solvers run. A choice holds for those that the calling thread opens after it."""

import threading
from collections.abc import Iterable

from . import _caffe

TRAIN = 0
TEST = 1


class _Mode(threading.local):
    on_gpu = False
    device = 0
    threads = 0
    seed: int | None = None
    avoided_kernels: tuple[str, ...] = ()
    solver_count = 1
    solver_rank = 0


_mode = _Mode()


def set_mode_cpu() -> None:
    _mode.on_gpu = False


def set_mode_gpu() -> None:
    _mode.on_gpu = True


def set_device(index: int) -> None:
    """Chooses the GPU that `set_mode_gpu` means."""
    if index < 0:
        raise ValueError(f"GPUs are numbered from 0, so there is no {index}")
    _mode.device = index


def set_num_threads(count: int) -> None:
    """0 stands for all cores."""
    if count < 0:
        raise ValueError(f"there cannot be {count} threads")
    _mode.threads = count


def set_random_seed(seed: int) -> None:
    """Makes the following nets repeatable, and the solvers that have no `random_seed`."""
    if not 0 <= seed < 2**62:
        raise ValueError(f"a seed lies between 0 and 2**62, and {seed} does not")
    _mode.seed = seed


def avoid_kernels(families: Iterable[str] | None) -> None:
    """Turns these families of tuned kernels off, and the others on, as `-avoid_kernels` does."""
    _mode.avoided_kernels = tuple(name for item in listed(families) for name in item.split(","))


def solver_count() -> int:
    """The number of ranks in data-parallel training, by which data layers divide their samples."""
    return _mode.solver_count


def solver_rank() -> int:
    return _mode.solver_rank


def set_solver_count(count: int) -> None:
    _mode.solver_count = count


def set_solver_rank(rank: int) -> None:
    _mode.solver_rank = rank


def set_multiprocess(value: bool) -> None:
    """Ranks are always processes of their own, so there is nothing to choose."""


def has_nccl() -> bool:
    """Whether a script can join its own solvers with `NCCL`."""
    return False


class NCCL:
    def __init__(self, *_: object) -> None:
        self.new_uid()

    @staticmethod
    def new_uid() -> bytes:
        raise RuntimeError(
            "a script cannot join solvers itself; to train on several GPUs, run "
            "`mpirun -n 2 python3 -m caffe train -solver solver.prototxt -gpu all`"
        )


def is_gpu() -> bool:
    return _mode.on_gpu


def listed(names: Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def opening(
    optimize: bool, keep: Iterable[str] | None, level: int | None, stages: Iterable[str] | None
) -> _caffe.Opening:
    how = _caffe.Opening()
    how.gpu = _mode.device if _mode.on_gpu else None
    how.threads = _mode.threads
    how.avoided_kernels = list(_mode.avoided_kernels)
    how.optimize = optimize
    how.keep = listed(keep)
    how.level = level
    how.stages = listed(stages)
    how.seed = _mode.seed
    if _mode.seed is not None:
        _mode.seed += 1  # two nets in a row get different weights
    return how

"""Training, step by step or to the end."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import ClassVar

from google.protobuf import text_format

from . import _caffe, mode
from ._fixed import FixedList
from ._lock import NetLock
from .net import Net, Path
from .proto import caffe_pb2

Callback = Callable[[], object]


class Solver:
    """Of the type that the file names. `optimize` and `keep` are as for `Net`.

    `param` holds the file's settings. A change of the learning rate and its schedule, the update's
    constants, `max_iter` or an interval takes effect with the next update; any other raises then.
    """

    _type: ClassVar[str | None] = None

    def __init__(
        self, path: Path, *, optimize: bool = False, keep: Iterable[str] | None = None
    ) -> None:
        self._param = _read(path)
        needs_end = self.param.HasField("max_iter") or self.param.lr_policy in ("poly", "cosine")
        needs_end |= self.param.HasField("max_epochs")
        fields = "" if needs_end else "max_iter: 0 "  # a script may only ever step
        if self._type and self._type != _type_of(self.param):
            if self.param.HasField("type") or self.param.HasField("solver_type"):
                warnings.warn(
                    f"{path!s} asks for {_type_of(self.param)}, but this class is {self._type}, "
                    "and so is the update; caffe.get_solver follows the file",
                    stacklevel=2,
                )
            fields += f'type: "{self._type}"'
            self.param.ClearField("solver_type")
            self.param.type = self._type
        removed = [] if self.param.HasField("solver_type") else ["solver_type"]
        how = mode.opening(optimize, keep, None, None)
        self._native = _caffe.SolverHandle(os.fsencode(path), fields, removed, how)
        self._net_lock = NetLock()
        self._nets = []
        for native in self._native.nets():
            self._nets.append(Net.__new__(Net))
            self._nets[-1]._adopt(native, self._net_lock, how)
        if unknown := set(how.keep).difference(*(net.blobs for net in self._nets)):
            raise RuntimeError(f"none of the solver's nets has the blob {unknown.pop()!r}")
        self._in_effect = copy.deepcopy(self.param)
        self._on_start: list[Callback] = []
        self._on_gradients_ready: list[Callback] = []
        self._is_stepping = False

    @property
    def param(self) -> caffe_pb2.SolverParameter:
        return self._param

    @property
    def net(self) -> Net:
        return self._nets[0]

    @property
    def test_nets(self) -> list[Net]:
        return FixedList(self._nets[1:])

    @property
    def iter(self) -> int:
        return self._native.iteration()

    @property
    def lr(self) -> float:
        """The learning rate of the next update."""
        with self._net_lock.lock:
            self._send_settings()
            return self._native.learning_rate()

    def share_weights(self, net: Net) -> None:
        """From now on, that net uses the train net's weights."""
        net.share_with(self.net)

    def add_callback(self, on_start: Callback, on_gradients_ready: Callback) -> None:
        """They are called in each iteration: before its passes, and before its update."""
        self._on_start.append(on_start)
        self._on_gradients_ready.append(on_gradients_ready)

    def _send_settings(self) -> None:
        if self.param == self._in_effect:
            return
        now, before = _entries(self.param), _entries(self._in_effect)
        changed = [name for name in {**before, **now} if now.get(name) != before.get(name)]
        try:
            if fixed := [name for name in changed if name not in _caffe.CHANGEABLE_SETTINGS]:
                raise RuntimeError(f"{fixed[0]} cannot change once a solver is open")
            self._native.change_settings("".join(now.get(name, "") for name in changed), changed)
            self._in_effect.CopyFrom(self.param)
        finally:
            self.param.CopyFrom(self._in_effect)

    def _send(self) -> None:
        self._send_settings()
        for net in self._nets:
            net._send_parameters()

    def _receive(self) -> None:
        for net in self._nets:
            net._receive_parameters()

    @contextmanager
    def _engine(self) -> Iterator[_caffe.SolverHandle]:
        with self._net_lock:
            self._send()
            try:
                yield self._native
            finally:
                self._receive()

    def _train(self, run: Callable[..., None]) -> None:
        # With `test_device`, a test may be under way at any time.
        resting = [self.net] if self.param.HasField("test_device") else self._nets

        def catch_up(nets: list[Net]) -> None:
            for net in nets:
                net._activations.catch_up(backward=net is self.net)

        def send_inputs() -> None:
            for net in resting:
                net._activations.send_inputs()

        def call(callbacks: list[Callback]) -> None:
            catch_up(resting)
            self._receive()
            with self._net_lock.paused():
                for callback in callbacks:
                    callback()
            self._send()
            send_inputs()

        with self._engine():
            if self._is_stepping:
                raise RuntimeError("a solver cannot step from within one of its own callbacks")
            self._is_stepping = True
            try:
                for net in self._nets:
                    net._activations.send_inputs()
                hooks = self._on_start, self._on_gradients_ready
                run(*(partial(call, callbacks) if callbacks else None for callbacks in hooks))
            finally:
                self._is_stepping = False
                catch_up(self._nets)

    def step(self, iterations: int) -> None:
        """Runs that many iterations, with any displays, tests and snapshots that are due."""
        self._train(partial(self._native.step, iterations))

    def solve(self, resume_file: Path | None = None) -> None:
        """Trains up to `max_iter`. Ctrl-C leaves a snapshot, as in `caffe train`."""
        if resume_file is not None:
            self.restore(resume_file)
        try:
            self._train(self._native.solve)
        except KeyboardInterrupt:
            self.snapshot()
            raise

    def apply_update(self) -> None:
        """Ends an iteration whose passes the script has run itself."""
        with self._engine() as solver:
            solver.apply_update()

    def snapshot(self) -> None:
        with self._engine() as solver:
            solver.snapshot()

    def restore(self, solverstate: Path) -> None:
        with self._engine() as solver:
            solver.restore(os.fsencode(solverstate))


class SGDSolver(Solver):
    _type = "SGD"


class NesterovSolver(Solver):
    _type = "Nesterov"


class AdaGradSolver(Solver):
    _type = "AdaGrad"


class RMSPropSolver(Solver):
    _type = "RMSProp"


class AdaDeltaSolver(Solver):
    _type = "AdaDelta"


class AdamSolver(Solver):
    _type = "Adam"


class AdamWSolver(Solver):
    _type = "AdamW"


_CLASSES = {str(kind._type).upper(): kind for kind in Solver.__subclasses__()}


def _read(path: Path) -> caffe_pb2.SolverParameter:
    text = _caffe.solver_text(os.fsencode(path))
    return text_format.Parse(text, caffe_pb2.SolverParameter())


def _entries(solver: caffe_pb2.SolverParameter) -> dict[str, str]:
    """The prototxt of each field that is set."""
    kind = caffe_pb2.SolverParameter
    return {field.name: str(kind(**{field.name: value})) for field, value in solver.ListFields()}


def _type_of(solver: caffe_pb2.SolverParameter) -> str:
    if not solver.HasField("solver_type"):
        return solver.type
    name = caffe_pb2.SolverParameter.SolverType.Name(solver.solver_type)
    return str(_CLASSES[name]._type if name in _CLASSES else name)


def get_solver(path: Path, *, optimize: bool = False, keep: Iterable[str] | None = None) -> Solver:
    name = _type_of(_read(path))
    kind = next((kind for kind in _CLASSES.values() if kind._type == name), Solver)
    return kind(path, optimize=optimize, keep=keep)

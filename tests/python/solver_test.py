import os
import signal
import threading
import time
from pathlib import Path

import caffe
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

NET = """
layer { name: "in" type: "Input" top: "x" top: "t"
        input_param { shape { dim: [4, 3] } shape { dim: [4, 1] } } }
layer { name: "y" type: "InnerProduct" bottom: "x" top: "y" inner_product_param { num_output: 1 } }
layer { name: "loss" type: "EuclideanLoss" bottom: "y" bottom: "t" top: "loss" }
"""
X = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]], np.float32)
T = X @ [[1], [2], [-1]]


@pytest.fixture
def solver_file(write):
    def solver_file(more="max_iter: 300"):
        write("net.prototxt", NET)
        return write(
            "solver.prototxt",
            "net: 'net.prototxt' base_lr: 0.5 lr_policy: 'fixed' snapshot_prefix: 'run' "
            f"test_iter: 1 test_interval: 100000000 test_initialization: false {more}",
        )

    return solver_file


def fed(solver):
    solver.net.blobs["x"].data[...] = X
    solver.net.blobs["t"].data[...] = T
    return solver


def weights(solver):
    return solver.net.params["y"][0].data


@pytest.mark.parametrize("optimize", [False, True])
def test_a_step_is_plain_to_see(solver_file, optimize):
    solver = fed(caffe.SGDSolver(solver_file(), optimize=optimize))
    held = weights(solver)
    solver.step(1)
    assert solver.iter == 1
    assert_allclose(solver.net.blobs["loss"].data, (T**2).sum() / 8)
    assert_allclose(solver.net.params["y"][0].diff, -T.T @ X / 4)
    assert_allclose(held, 0.5 * T.T @ X / 4)
    assert_array_equal(solver.test_nets[0].params["y"][0].data, held)
    held[...] = [1, 2, -1]
    solver.net.params["y"][1].data[...] = 0
    assert solver.test_nets[0].forward(x=X, t=T)["loss"] == 0


def test_solving_and_resuming(solver_file):
    solver = fed(caffe.get_solver(solver_file("max_iter: 300 momentum: 0.5")))
    solver.step(2)
    solver.snapshot()
    solver.solve()
    assert_allclose(weights(solver), [[1, 2, -1]], atol=1e-2)
    again = fed(caffe.get_solver("solver.prototxt"))
    again.solve("run_iter_2.solverstate")
    assert_array_equal(weights(again), weights(solver))
    assert again.iter == again.param.max_iter == 300


def test_classes_and_types(solver_file):
    assert type(caffe.get_solver(solver_file("type: 'Adam'"))) is caffe.AdamSolver
    assert type(caffe.get_solver(solver_file("solver_type: RMSPROP"))) is caffe.RMSPropSolver
    with pytest.warns(UserWarning, match="asks for RMSProp"):
        solver = fed(caffe.SGDSolver("solver.prototxt"))
    solver.step(1)
    assert_allclose(weights(solver), 0.5 * T.T @ X / 4)
    solver = fed(caffe.AdaGradSolver(solver_file()))
    solver.step(1)
    assert_allclose(weights(solver), [[0.5, 0.5, 0.5]], atol=1e-5)


def test_callbacks_and_updates_by_hand(solver_file):
    solver = caffe.SGDSolver(solver_file())

    def halve():
        solver.net.params["y"][0].diff *= 0.5

    solver.add_callback(lambda: fed(solver), halve)
    solver.step(1)
    assert_allclose(weights(solver), 0.25 * T.T @ X / 4)
    solver.add_callback(lambda: solver.step(1), halve)
    with pytest.raises(RuntimeError, match="own callbacks"):
        solver.step(1)

    manual = fed(caffe.SGDSolver("solver.prototxt"))
    manual.net.forward()
    manual.net.backward()
    manual.apply_update()
    assert_allclose(weights(manual), 0.5 * T.T @ X / 4)


def test_settings_change_between_and_within_steps(solver_file):
    solver = fed(caffe.SGDSolver(solver_file()))
    solver.param.base_lr = 0.25
    assert solver.lr == 0.25
    solver.step(1)
    assert_allclose(weights(solver), 0.25 * T.T @ X / 4)
    solver.param.lr_policy, solver.param.gamma, solver.param.weight_decay = "multistep", 0.5, 1
    solver.param.stepvalue.extend([1, 1, 9])
    assert solver.lr == solver.lr == 0.125
    before = weights(solver).copy()
    solver.net.clear_param_diffs()
    solver.apply_update()
    assert_allclose(weights(solver), 0.875 * before)

    def stop_learning():
        solver.param.base_lr, solver.param.max_iter = 0, 4

    solver.add_callback(lambda: None, stop_learning)
    solver.solve()
    assert solver.iter == 4
    assert_allclose(weights(solver), 0.875 * before)


def test_a_setting_that_cannot_change_is_refused_and_put_back(solver_file):
    solver = fed(caffe.SGDSolver(solver_file()))
    for name, value in ("iter_size", 2), ("momentum", 7), ("lr_policy", "fast"):
        setattr(solver.param, name, value)
        with pytest.raises(RuntimeError, match=name):
            solver.step(1)
        assert getattr(solver.param, name) != value
    solver.step(1)
    assert_allclose(weights(solver), 0.5 * T.T @ X / 4)
    other = caffe.Net("net.prototxt", caffe.TEST)
    solver.share_weights(other)
    assert_array_equal(other.params["y"][0].data, weights(solver))


def test_other_threads_run_and_ctrl_c_leaves_a_snapshot(solver_file):
    solver = fed(caffe.SGDSolver(solver_file("max_iter: 99999999")))

    def interrupt():
        while solver.iter < 10:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        solver.solve()
    assert Path(f"run_iter_{solver.iter}.solverstate").exists()
    reached = solver.iter
    solver.step(1)
    assert solver.iter == reached + 1


def test_callbacks_see_the_tests_and_what_is_kept(solver_file, write):
    write("solver.prototxt", Path(solver_file()).read_text().replace("100000000", "1"))
    solver = fed(caffe.SGDSolver("solver.prototxt", optimize=True, keep=["y"]))
    (test,) = solver.test_nets
    test.share_with(solver.net)
    seen = []

    def look():
        seen.append(float(test.blobs["loss"].data))
        test.blobs["x"].data[...], test.blobs["t"].data[...] = X, T

    solver.add_callback(look, lambda: None)
    solver.step(4)
    assert seen[1] > seen[2] > seen[3] > 0
    assert_array_equal(test.blobs["y"].data, solver.net.blobs["y"].data)
    with pytest.raises(RuntimeError, match="no_such"):
        caffe.SGDSolver("solver.prototxt", optimize=True, keep=["no_such"])

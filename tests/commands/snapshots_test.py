"""No work is lost in stopping and resuming."""

import os
import re
from pathlib import Path

import caffe
import numpy as np
import pytest
from prototxt import append, dense, edit, feed, layer

TRAIN = "caffe train -solver solver.prototxt"


@pytest.mark.parametrize(
    ("steps", "rate"), [("[1, 20]", "0.1"), ("[1, 2, 3]", "0.001"), ("[3, 3, 3]", "0.01")]
)
def test_a_resumed_run_has_the_rate_of_the_present_file(project, shell, steps, rate):
    schedule = '1 gamma: 0.1 display: 1 lr_policy: "multistep" stepvalue: [2, 3]'
    edit("solver.prototxt", '0.01 momentum: 0.9 lr_policy: "fixed"', schedule)
    shell(TRAIN)
    edit("solver.prototxt", "[2, 3] max_iter: 4", f"{steps} max_iter: 5")
    log = shell(f"{TRAIN} -snapshot latest")
    assert f"Iteration 4, lr = {rate}\n" in log
    assert f"Iteration 4, lr = {rate}\n" in shell(TRAIN)
    changes = re.findall("changed since the snapshot: (.*)", log)
    assert changes[0] == "max_iter: 4 -> max_iter: 5"
    assert [change.split()[0] for change in changes] == ["max_iter:", "stepvalue:"]


def test_a_finished_run_says_so(trained, shell):
    assert "nothing left to train" in shell(f"{TRAIN} -snapshot latest")


def test_a_prefix_serves_one_process_at_a_time(project, shell):
    solver = caffe.get_solver("solver.prototxt")
    solver.step(2)
    first = Path("run_iter_2.caffemodel").read_bytes()
    edit("solver.prototxt", "random_seed: 1", "random_seed: 2")
    for flags in ("", "-snapshot latest"):
        assert "another run is writing snapshots to run_iter_" in shell(f"{TRAIN} {flags}", 1)
    assert Path("run_iter_2.caffemodel").read_bytes() == first
    solver = caffe.get_solver("solver.prototxt")
    solver.step(1)
    del solver
    shell(TRAIN)
    assert not list(Path().glob(".*"))


def test_latest_does_not_pass_over_what_it_cannot_read(trained, shell):
    os.rename("run_iter_4.caffemodel", "kept")
    os.symlink("run_iter_4.caffemodel", "run_iter_4.caffemodel")  # even root cannot open a loop
    assert "cannot read" in shell(f"{TRAIN} -snapshot latest", 1)
    assert os.path.islink("run_iter_4.caffemodel")


def test_hdf5_snapshots_resume_exactly(project, shell):
    edit("solver.prototxt", "random_seed: 1", 'type: "Adam" snapshot_format: HDF5')
    shell(TRAIN)
    whole = Path("run_iter_4.caffemodel.h5").read_bytes()
    assert whole.startswith(b"\x89HDF")
    shell("mkdir moved; mv run_iter_2.* moved; rm run_iter_4.*")
    append("solver.prototxt", "snapshot_keep: 1")
    shell("sleep 1")  # or a time stamp in the file might be the same
    shell(f"{TRAIN} -snapshot moved/run_iter_2.solverstate.h5")
    assert Path("run_iter_4.caffemodel.h5").read_bytes() == whole
    edit("solver.prototxt", "max_iter: 4", "max_iter: 6")
    assert "Resuming from run_iter_4.solverstate.h5" in shell(f"{TRAIN} -snapshot latest")
    assert sorted(path.name for path in Path().glob("run_*")) == [
        "run_iter_6.caffemodel.h5",
        "run_iter_6.solverstate.h5",
    ]


def test_a_snapshot_that_cannot_be_written_is_known_at_the_start(project, shell, write):
    shared = 'param { name: "w" } loss_weight: 1'  # 600 times 4 MB in a caffemodel
    write("net.prototxt", feed("x", 1, 1000))
    append("net.prototxt", "".join(dense("x", f"y{i}", 1000, shared) for i in range(600)))
    for command in (TRAIN, TRAIN.replace("train", "check")):
        log = shell(command, 1)
        assert "would take 2.4 GB" in log
        assert "snapshot_format: HDF5" in log


class Interrupt(caffe.Layer):
    calls = 0

    def reshape(self, bottom, top):
        pass

    def forward(self, bottom, top):
        self.calls += 1
        if self.calls == 11:
            raise KeyboardInterrupt


@pytest.mark.parametrize("run", [lambda s: s.solve(), lambda s: s.step(5)])
@pytest.mark.parametrize(("iter_size", "finished"), [(4, 2), (3, 3)])
def test_an_interrupted_iteration_leaves_nothing_behind(project, write, run, iter_size, finished):
    write(
        "net.prototxt",
        feed("x", 4, 2)
        + layer("BatchNorm", "x", "bn", "batch_norm_param { moving_average_fraction: 1 }")
        + layer("Scale", "bn", "s", "loss_weight: 1")
        + layer(
            "Python", "x", "i", f'python_param {{ module: "{__name__}" layer: "Interrupt" }}', " "
        ),
    )
    edit("solver.prototxt", "max_iter: 4", f"max_iter: 5 iter_size: {iter_size}")
    solver = caffe.get_solver("solver.prototxt")
    solver.net.params["bn"][2].data[...] = 100
    with pytest.raises(KeyboardInterrupt):
        run(solver)
    assert solver.iter == finished
    assert np.array_equal(solver.net.params["bn"][2].data, [100 + finished * iter_size])

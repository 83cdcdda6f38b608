"""Epochs, the best snapshot, early stopping, resuming with all of them, and watching a run."""

import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from prototxt import append, edit, layer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

TRAIN = "caffe train -solver solver.prototxt"
TEST = "caffe test -solver solver.prototxt"
RECIPE = """net: "net.prototxt" type: "AdamW" base_lr: 0.05 weight_decay: 0.1 lr_policy: "cosine"
max_epochs: 8 rampup_epochs: 1 ema_decay: 0.7 random_seed: 1 display: 2 snapshot_prefix: "out/run"
snapshot_epochs: 1 test_whole_set: true test_interval_epochs: 1 snapshot_best: "loss"
"""


@pytest.fixture
def recipe(project, write):
    """Six samples in batches of two, so that an epoch is three iterations."""
    write("solver.prototxt", RECIPE)
    append("net.prototxt", layer("Accuracy", "fc label", "accuracy", tops="accuracy by_class"))


def scores_in(log, output="loss"):
    found = re.findall(rf"Iteration (\d+), Testing(?:.*\n)+?.*Test net.*: {output} = (\S+)", log)
    return {int(iteration): float(score) for iteration, score in found}


def rates(log):
    return re.findall(r"lr = (\S+)", log)


def test_lengths_in_epochs_are_those_in_iterations(project, shell, write):
    start = 'net: "net.prototxt" base_lr: 0.1 gamma: 0.5 display: 1 test_iter: 1 random_seed: 1'
    for policy, field in ("step", "stepsize"), ("multistep", "stepvalue"):
        logs = []
        for lengths in [
            f"max_iter: 8 test_interval: 2 snapshot: 4 rampup_interval: 1 {field}: 4",
            f"max_epochs: 4 test_interval_epochs: 1 snapshot_epochs: 2 rampup_epochs: 0.5 "
            f"{field}_epochs: 2",
        ]:
            write("solver.prototxt", f'{start} iter_size: 2 lr_policy: "{policy}" {lengths}')
            logs.append(re.findall(r"\] (Iteration \d+, .*|Snapshotting.*)", shell(TRAIN)))
        assert logs[0] == logs[1]
        assert len(logs[0]) > 15


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_epochs: 8", "max_epochs: 8 max_iter: 5", "give max_iter or max_epochs"),
        ("max_epochs: 8", "max_epochs: 0", "max_epochs is 0"),
        ("ema_decay: 0.7", "ema_decay: 1", "below 1"),
        ('best: "loss"', 'best: "acuracy"', 'did you mean "accuracy"'),
        ('best: "loss"', 'best: "by_class"', "needs one score"),
        ('snapshot_best: "loss"', "early_stopping_patience: 2", "needs snapshot_best"),
        ("test_whole_set: true", "test_whole_set: true test_iter: 1", "but not both"),
        ("test_whole_set: true", "", "needs a test net"),
    ],
)
def test_mistakes_are_named(old, new, message, recipe, shell):
    edit("solver.prototxt", old, new)
    assert message in shell(TRAIN, status=1)
    assert message in shell("caffe check -solver solver.prototxt", status=1)


@pytest.mark.parametrize(
    ("fields", "choose"), [('"loss"', min), ('"loss" best_mode: MAX', max), ('"accuracy"', max)]
)
def test_the_best_snapshot_has_the_weights_of_the_best_test(fields, choose, recipe, shell):
    edit("solver.prototxt", 'best: "loss"', f"best: {fields} test_initialization: false")
    output = fields.split('"')[1]
    scores = scores_in(shell(TRAIN), output)
    assert list(scores) == list(range(3, 25, 3))
    best = choose(reversed(scores), key=scores.get)
    kept = Path("out/run_best.caffemodel").read_bytes()
    assert kept == Path(f"out/run_iter_{best}.caffemodel").read_bytes()
    assert f"] {output} = {scores[best]:g}" in shell(TEST)


def test_fine_tuning_from_the_best_snapshot_keeps_a_copy(recipe, shell):
    shell(TRAIN)
    first = Path("out/run_best.caffemodel").read_bytes()
    shell(f"{TRAIN} -weights out/run_best.caffemodel")
    assert Path("out/run_best.caffemodel.original").read_bytes() == first


@pytest.mark.parametrize(
    "fields",
    ["", "snapshot_format: HDF5", "test_device: CPU", "best_mode: MAX early_stopping_patience: 2"],
)
def test_a_resumed_run_is_the_uninterrupted_one(fields, recipe, shell):
    append("solver.prototxt", fields)
    whole = shell(TRAIN)
    assert ("Early stopping at iteration" in whole) == ("patience" in fields)
    last = max(scores_in(whole))
    assert (last < 24) == ("patience" in fields)
    shutil.copytree("out", "whole")
    for path in Path("out").glob("run_iter_*"):
        if int(re.search(r"\d+", path.name)[0]) > 3:
            path.unlink()
    resumed = shell(f"{TRAIN} -snapshot latest")
    assert scores_in(resumed) == {t: score for t, score in scores_in(whole).items() if t >= 3}
    assert re.search("The best .*", resumed)[0] == re.search("The best .*", whole)[0]
    for path in Path("whole").glob("*.caffemodel"):
        assert Path("out", path.name).read_bytes() == path.read_bytes()
    assert max(scores_in(shell(f"{TRAIN} -snapshot latest"))) == last


def test_tensorboard_reads_the_events_of_a_resumed_run(recipe, shell, write):
    write("names.txt", "cat\ndog\nbird\n")
    flags = "-tensorboard board -class_names names.txt"
    log = shell(f"{TRAIN} {flags}")
    shell(f"{TRAIN} {flags} -snapshot out/run_iter_12.solverstate")
    events = EventAccumulator("board").Reload()
    curves = {tag: events.Scalars(tag) for tag in events.Tags()["scalars"]}
    assert "test by_class/dog" in curves
    assert [point.step for point in curves["train/loss"]] == list(range(0, 24, 2))
    seen = [point.value for point in curves["train/learning_rate"]]
    np.testing.assert_allclose(seen, np.float64(rates(log)), rtol=1e-5)
    tested = {point.step: point.value for point in curves["test/loss"]}
    assert tested == pytest.approx(scores_in(log), rel=1e-5)


def test_the_page_has_names_the_best_point_samples_and_settings(recipe, shell, write):
    write("names.txt", "cat\n<i>dog\nbird\n")
    log = shell(f"{TRAIN} -report page.html -class_names names.txt")
    assert re.search(r"by_class = \S+ \(<i>dog\)", log)
    page = Path("page.html").read_text()
    assert "&#60;i&#62;dog" in page
    assert "<i>" not in page
    assert page.count("<title>best: ") == 1
    assert page.count("<img") == 6
    assert re.search(r"<td>ema_decay<td>0\.7", page)
    with_page = Path("out/run_iter_24.caffemodel").read_bytes()
    shell(TRAIN)
    assert Path("out/run_iter_24.caffemodel").read_bytes() == with_page


def test_the_progress_bar_has_the_epoch_the_loss_and_the_best_score(recipe):
    edit("solver.prototxt", "max_epochs: 8", "max_epochs: 100000")
    edit("solver.prototxt", "snapshot_epochs: 1", "")
    screen, terminal = pty.openpty()
    seen = b""
    with subprocess.Popen([*TRAIN.split(), "-minloglevel=1"], stderr=terminal) as process:
        os.close(terminal)
        while b" left" not in seen:
            seen += os.read(screen, 1000)
        process.kill()
    os.close(screen)
    assert re.search(rb"\d+/300000  epoch [\d.]+  loss \S+  best \S+ ", seen)


def test_a_tie_keeps_the_later_weights_but_is_no_improvement(recipe, shell):
    edit("solver.prototxt", "base_lr: 0.05", "base_lr: 0")
    edit("solver.prototxt", 'best: "loss"', 'best: "one" early_stopping_patience: 2')
    append("net.prototxt", layer("DummyData", "", "one", "dummy_data_param { shape { dim: 1 } }"))
    log = shell(TRAIN)
    assert "Early stopping at iteration 6" in log
    assert "The best one is 0, from iteration 6" in log

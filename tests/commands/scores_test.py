"""Scores and verdicts mean what they seem to."""

import re

import caffe
import numpy as np
import pytest
from prototxt import append, conv, edit, feed, layer


def given(name, values):
    shape = f"shape {{ dim: {list(np.shape(values))} }}"
    blob = f"blobs {{ {shape} data: {np.ravel(values).tolist()} }}"
    return layer("Parameter", "", name, f"parameter_param {{ {shape} }} {blob}")


@pytest.fixture
def counted(project, write):
    """Always answers class 0. The batches' labels are 0 0, 0 1, 9 9 and 1 9, where 9 is void."""
    write("list.txt", "".join(f"0.png {label}\n" for label in (0, 0, 0, 1, 9, 9, 1, 9)))
    data = 'image_data_param { source: "list.txt" batch_size: 2 }'
    write(
        "net.prototxt",
        layer("ImageData", "", "data", data, "data label")
        + layer("Silence", "data", "unused", tops=" ")
        + given("scores", [[1, 0], [1, 0]])
        + layer(
            "Accuracy", "scores label", "hits", "accuracy_param { ignore_label: 9 }", "all each"
        )
        + layer("SoftmaxWithLoss", "scores label", "loss", "loss_param { ignore_label: 9 }"),
    )
    edit("solver.prototxt", "base_lr: 0.01", "base_lr: 0 test_interval: 4 test_iter: 4")


def test_accuracy_is_counted_over_the_whole_test(counted, shell):
    log = shell("caffe train -solver solver.prototxt")
    assert re.findall(r"Test net output #\d: (?:all|each) = (\S+)", log) == ["0.6", "1", "0"] * 2
    log = shell("caffe test -model net.prototxt -weights run_iter_4.caffemodel -iterations 4")
    assert re.findall(r"\] (?:all|each) = (\S+)", log) == ["0.6", "1", "0"]
    assert re.findall(r"Batch \d, all = (\S+)", log) == ["1", "0.5", "0", "0"]


def test_a_test_says_how_many_samples_it_saw(trained, shell):
    log = shell(f"caffe test {trained} -iterations 2")
    assert 'sees 4 of the 6 samples of layer "data"; -iterations 3 covers them all' in log
    assert "counts 2 of them once more" in shell(f"caffe test {trained} -iterations 4")


def test_a_test_net_may_have_no_batches(project, shell):
    append("solver.prototxt", "test_interval: 2 test_iter: 0 test_compute_loss: true")
    log = shell("caffe train -solver solver.prototxt")
    assert "Testing net (#0)" in log
    assert "Test net output" not in log


def test_the_verdict_of_check_counts_warnings(project, shell):
    assert shell("caffe check -solver solver.prototxt").endswith("No problems found.\n")
    append("solver.prototxt", "snapshot_diff: true")
    for flags in ("", "-minloglevel 2"):
        log = shell(f"caffe check -solver solver.prototxt {flags}")
        assert log.endswith("No problems found, but 1 warning.\n")


def test_mispairing_is_a_problem(project, shell, write):
    def images(name, source, more=""):
        return layer("ImageData", "", name, f'image_data_param {{ source: "{source}" {more} }}')

    write("labelled.txt", "".join(f"map{i}.png 0\n" for i in range(6)))
    rest = conv("x", "y", "num_output: 3 kernel_size: 1") + layer("SoftmaxWithLoss", "y z", "loss")
    write("net", images("x", "list.txt", "shuffle: true") + images("z", "labelled.txt") + rest)
    assert re.search("problem: .*independently", shell("caffe check -model net", 1))

    shell("mkdir maps; for i in 0 1 2 3 4 5; do cp map$i.png maps/$i.png; done")
    write("reversed.txt", "".join(f"maps/{i}.png\n" for i in reversed(range(6))))
    lists = (
        'image_label_data_param { image_list_path: "images.txt" label_list_path: "reversed.txt" }'
    )
    write("net", layer("ImageLabelListData", "", "x", lists, "x z") + rest)
    assert re.search("problem: .*different orders", shell("caffe check -model net", 1))


def test_a_crop_that_shifts_its_image_is_warned_of(write, shell):
    text = feed("x", 1, 1, 32, 32) + conv("x", "s0", "num_output: 1 kernel_size: 3 pad: 35")
    text += layer("Crop", "s0 x", "c0")
    for i in range(1, 5):
        pooling = "pooling_param { kernel_size: 2 stride: 2 }"
        text += layer("Pooling", f"s{i - 1}", f"s{i}", pooling)
        window = f"num_output: 1 kernel_size: {2 << i} stride: {1 << i}"
        text += conv(f"s{i}", f"u{i}", window, "Deconvolution") + layer("Crop", f"u{i} x", f"c{i}")
    log = shell(f"caffe summary -model {write('net', text)}")
    assert re.findall(r"offset: (\d+)", log) == ["34", "35", "36", "38", "42"]

    aligned = feed("x", 1, 1, 7, 7) + conv(
        "x", "s", "num_output: 1 kernel_size: 3 pad: 1 stride: 2"
    )
    aligned += conv("s", "u", "num_output: 1 kernel_size: 4 stride: 2 pad: 1", "Deconvolution")
    write("net", aligned + layer("Crop", "u x", "c"))
    assert "offset" not in shell("caffe summary -model net")


def test_python_can_avoid_winograd_to_keep_a_nan_in_its_window(write):
    write("net", feed("x", 8, 64, 24, 24) + conv("x", "y", "num_output: 64 kernel_size: 3 pad: 1"))
    image = np.ones((8, 64, 24, 24), "f")
    image[0, 0, 9, 9] = np.nan

    def spoilt_pixels(avoided):
        caffe.avoid_kernels(avoided)
        return np.isnan(caffe.Net("net", caffe.TEST).forward(x=image)["y"][0, 0]).sum()

    assert spoilt_pixels("winograd") == 9
    assert spoilt_pixels(None) > 9

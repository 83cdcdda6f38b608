"""Flags, streams, logs and hints."""

import re
from pathlib import Path

import pytest
from prototxt import conv, edit, feed, layer


def test_closed_streams_do_not_become_files(project, shell):
    shell("convert_imageset ./ list.txt clean; convert_imageset ./ list.txt db <&- >&- 2>&-")
    assert b"Processed" not in Path("db/data.mdb").read_bytes()
    shell("compute_image_mean clean a; compute_image_mean db b; cmp a b")


@pytest.mark.parametrize("command", ["help", "--version", "summary -model net.prototxt"])
@pytest.mark.parametrize("stream", [">/dev/full", ">&-"])
def test_lost_output_is_a_failure(project, shell, command, stream):
    assert "error: cannot write to standard output" in shell(f"caffe {command} {stream}", 1)


def test_scores_that_the_log_loses_are_a_failure(trained, shell):
    shell(f"caffe test {trained} 2>/dev/full", 1)


def test_flagfiles(project, shell, write):
    write("inner", "-phase TEST\n--of_another_program=1\n")
    write(
        "flags", "# timing\r\n--model=net.prototxt\r\n\r\n  --iterations=9\r\n-flagfile=inner\r\n"
    )
    log = shell("caffe time -flagfile flags -iterations 2")
    assert "Testing for 2 iterations" in log
    assert "includes itself" in shell(f"caffe time --flagfile={write('loop', '-flagfile=loop')}", 1)


def test_flags_that_bvlc_caffe_lets_pass(project, shell):
    flags = "-model net.prototxt --sigint-effect=stop -max_log_size 9 -undefok=mine -mine=1"
    log = shell(f"caffe train -solver solver.prototxt {flags}")
    assert re.findall(r"(\S+) has no effect on train", log) == ["-model", "-mine"]


def test_log_files_have_the_format_of_standard_error(project, shell):
    shell("caffe train -solver solver.prototxt -log_dir logs")
    assert re.search(
        r"^I\d{4} [\d:.]+ +\d+ \S+\] Solving", Path("logs/caffe.INFO").read_text(), re.M
    )


def test_cr_line_ends(project, shell):
    clean = shell("caffe summary -model net.prototxt 2>/dev/null")
    text = "# a comment" + Path("net.prototxt").read_text()
    Path("net.prototxt").write_bytes(text.replace("\n", "\r").encode())
    assert shell("caffe summary -model net.prototxt 2>/dev/null") == clean


@pytest.mark.parametrize(
    ("kind", "meant"),
    [("Relu", "ReLU"), ("Convolutoin", "Convolution"), ("Batch_Norm", "BatchNorm")]
    + [(kind, None) for kind in ("ReLU1", "SELU", "RReLU", "TverskyLoss", "Pooling1D", "LN")],
)
@pytest.mark.parametrize("settings", ["", "own_param { smooth: 1 }"])
def test_only_typos_get_a_suggestion(write, shell, kind, meant, settings):
    text = feed("x", 1) + f'layer {{ {settings} type: "{kind}" name: "y" bottom: "x" top: "y" }}'
    log = shell(f"caffe summary -model {write('net', text)}", 1)
    assert f'layer "y": unknown layer type "{kind}"' in log
    assert (f'did you mean "{meant}"?' if meant else 'the choices are "AbsVal", ') in log


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("BoxAnnotatorOHEM", 'layer { box_annotator_ohem_param {} type: "BoxAnnotatorOHEM" }'),
        (
            "SmoothL1LossOHEM",
            'layer { type: "SmoothL1LossOHEM" loss_param { normalization: PRE_FIXED } }',
        ),
        (
            "Yolov3",
            'layer { type: "AnnotatedData" annotated_data_param { yolo_data_type: 1 } }\n'
            'layer { type: "Yolov3" yolov3_param { num: 3 } }',
        ),
        (
            "RegionLoss",
            "layer { transform_param { resize_param {} resize_param {} } }\n"
            'layer { type: "RegionLoss" }',
        ),
        ("CONVOLUTION3D", "layers { type: CONVOLUTION3D convolution_param { kernel_depth: 3 } }"),
        ("FlowWarp", 'layer { type: "FlowWarp" top: "y" }'),
    ],
)
def test_a_fork_s_type_that_is_left_out_is_named_as_the_cause(write, shell, kind, text):
    log = shell(f"caffe summary -model {write('net', text)}", 1)
    assert f"the layer type {kind} is not supported; " in log
    assert "did you mean" not in log


def test_a_type_that_may_be_the_user_s_own_does_not_excuse_a_typo_elsewhere(write, shell):
    text = 'layer { type: "Mine" } layer { type: "ReLU" relu_param { negative_slop: 1 } }'
    assert 'did you mean "negative_slope"' in shell(f"caffe summary -model {write('net', text)}", 1)


def test_other_words_get_the_choices(project, shell):
    edit("solver.prototxt", '"fixed"', '"cyclic"')
    log = shell("caffe train -solver solver.prototxt", 1)
    assert '"cyclic"; the choices are "cosine", "exp", "fixed", "inv", "multistep", "poly"' in log


def test_hole_is_dilation(write, shell):
    text = feed("x", 1, 1, 9, 9) + conv("x", "y", "num_output: 1 kernel_size: 3 hole: 3")
    assert "1x1x3x3" in shell(
        f"caffe summary -model {write('net', text + layer('TanH', 'y', 'z'))}"
    )


@pytest.mark.parametrize(
    ("old", "new", "warning", "rate"),
    [
        ("base_lr: 0.01", "", "base_lr is missing", "0"),
        ("base_lr: 0.01", "base_lr: -0.01", "base_lr is negative", "-0.01"),
        ('"fixed"', '"inv" gamma: 2', "needs power", "0.01"),
        ("momentum: 0.9", "momentum: 1 clip_gradients: 0", "zeroes every gradient", "0.01"),
    ],
)
def test_odd_solvers_run_with_a_warning(project, shell, old, new, warning, rate):
    edit("solver.prototxt", old, f"{new} display: 1")
    log = shell("caffe train -solver solver.prototxt")
    assert log.count(warning) == 1
    assert f"Iteration 3, lr = {rate}\n" in log

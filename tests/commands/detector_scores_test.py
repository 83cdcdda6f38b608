"""A small detector in the hands of every command that scores or compresses one."""

import json
import re
import shlex
import sys
from pathlib import Path

import caffe
import pytest
from caffe.proto.caffe_pb2 import NetParameter
from detector import BODY, TEST, TESTING, TRAIN, TRAINED, TRAINING
from google.protobuf import text_format
from prototxt import append, edit, layer


@pytest.fixture
def training(detector, shell):
    return shell("caffe train -solver solver.prototxt -report page.html")


def scores(log):
    """The lines of the log's last test."""
    last = log.rpartition("Testing net")[2]
    lines = re.findall(r"(?:class AP \d|AP50|AP75|Test net output mAP #0): .*", last)
    assert 0 < float(lines[-1].split()[-1]) < 1
    return lines


def mean(log):
    return float(scores(log)[-1].split()[-1])


def take_saved():
    text = Path("saved/boxes.json").read_text()
    Path("saved/boxes.json").unlink()
    return json.loads(text)


def test_each_image_counts_once_in_every_test(training, shell):
    assert len(scores(training)) == 5
    saved = take_saved()
    assert {entry["image_id"] for entry in saved} == set(range(7))
    assert scores(shell(f"caffe test_detection {TRAINED} -ap_version COCO")) == scores(training)
    assert take_saved() == saved

    in_threes = shell(f"caffe test_detection {TRAINED} -iterations 3")
    assert "once more" not in in_threes
    edit("net.prototxt", "batch_size: 3", "batch_size: 1")
    assert scores(shell(f"caffe test {TRAINED} -iterations 7")) == scores(in_threes)
    assert scores(shell(f"caffe test_detection {TRAINED} -ap_version COCO")) == scores(training)
    assert "only 6 of the 7 images" in shell(f"caffe test_detection {TRAINED} -iterations 6")


def test_ranks_give_the_scores_and_the_files_of_one(training, shell):
    if not (Path(caffe.__file__).parents[2] / "lib/libcaffe_mpi.so").exists():
        pytest.skip("no MPI")
    saved = take_saved()
    edit("net.prototxt", "batch_size: 3", "batch_size: 2")
    edit("solver.prototxt", "max_iter: 20", "max_iter: 0")
    mpirun = "mpirun --allow-run-as-root --oversubscribe -n 2"
    log = shell(f"{mpirun} caffe train -solver solver.prototxt -weights run_iter_20.caffemodel")
    assert scores(log) == scores(training)
    assert [entry["image_id"] for entry in take_saved()] == [entry["image_id"] for entry in saved]


def test_the_page_has_the_mean_and_each_class(training):
    page = Path("page.html").read_text()
    for words in "eval, mAP (COCO)", "eval, AP75", "eval, class AP", "blue", "green":
        assert words in page
    assert "class 0" not in page


def test_eval_type_refuses_other_outputs_and_is_otherwise_optional(detector, shell):
    edit("net.prototxt", f"{TRAIN} multibox", "multibox")
    for command in "train", "check":
        log = shell(f"caffe {command} -solver solver.prototxt", status=1)
        assert re.search('test output "loss" has shape .*, but eval_type', log)
        assert "Iteration" not in log
    edit("solver.prototxt", 'eval_type: "detection"', "")
    log = shell("caffe train -solver solver.prototxt")
    assert len(scores(log)) == 5
    assert "Test net output #0: loss" in log
    assert "no effect" not in log


def test_sizes_that_cannot_follow_the_images_are_a_problem(detector, shell):
    edit("net.prototxt", "batch_size: 3", "batch_size: 3 shuffle: true")
    assert "shuffles" in shell("caffe check -solver solver.prototxt", status=1)
    append("sizes", "more 1 1\n")
    assert 'lists 8 images, but layer "data" has 7' in shell("caffe train -solver solver.prototxt")
    Path("sizes").unlink()
    assert "Iteration" not in shell("caffe train -solver solver.prototxt", status=1)
    shell("caffe time -model net.prototxt -phase TEST -synthetic 2,3,16,16 -iterations 1")


def test_a_folder_that_cannot_be_made_stops_a_test_before_it_starts(detector, shell, write):
    write("saved", "a file")
    log = shell("caffe train -solver solver.prototxt", status=1)
    assert "cannot create the folder saved" in log
    assert "Iteration" not in log
    assert caffe.Net("net.prototxt", caffe.TEST).forward()["eval"].shape[3] == 5


def test_predict_and_convert_end_at_the_detections(training, shell):
    take_saved()
    boxes = shell(f"caffe predict {TRAINED} -min_score 0 -minloglevel 1 -output out list.txt")
    assert "class 1  blue  box" in boxes
    assert "\tgreen\t" in Path("out/detections.tsv").read_text()
    assert not Path("saved/boxes.json").exists()
    shell(f"caffe convert {TRAINED} -to jacinto-0.17 -output deploy")
    assert caffe.Net("deploy.prototxt", "deploy.caffemodel", caffe.TEST).outputs == ["found"]
    Path("map.prototxt").rename("moved.prototxt")
    deployed = "caffe predict -model deploy.prototxt -weights deploy.caffemodel -min_score 0"
    assert "class 1  box" in shell(f"{deployed} 0.png")
    assert shell(f"{deployed} -minloglevel 1 -label_map_file moved.prototxt list.txt") == boxes


def test_folding_and_quantizing_leave_the_boxes_alone(training, shell):
    exact = mean(shell(f"caffe test_detection {TRAINED}"))
    assert mean(shell(f"caffe test_detection {TRAINED} -optimize_net")) == pytest.approx(exact)
    append("net.prototxt", layer("Concat", "found", "copy", TEST))
    append("net.prototxt", layer("Silence", "copy", "quiet", TEST, tops=" "))
    take_saved()
    table = shell(f"caffe quantize {TRAINED} -output_model calibrated")
    assert re.search(rf"eval, mAP \(11point\) +{exact:.4f} ", table)
    assert not Path("saved/boxes.json").exists()
    append("net.prototxt", "quantize: true")
    shell(f"caffe test_detection {TRAINED} -output_model observed")
    for stem in "calibrated", "observed":
        net = text_format.Parse(Path(f"{stem}.prototxt").read_text(), NetParameter())
        quantized = [
            top
            for each in net.layer
            for top, entry in zip(each.top, each.quantization_param.qparam_out, strict=False)
            if entry.quantize
        ]
        assert quantized == ["data", "x", "loc0", "conf0"]
        log = shell(f"caffe test_detection -model {stem}.prototxt -weights {stem}.caffemodel")
        assert mean(log) == pytest.approx(exact, abs=0.1)


def test_the_compression_recipe_scores_by_map(detector, shell, write, root):
    write("train.prototxt", "".join(BODY + TRAINING))
    write("test.prototxt", "".join(BODY + TESTING))
    edit("solver.prototxt", 'net: "net', 'train_net: "train.prototxt" test_net: "test')
    script = str(root / "scripts/compress.py")
    table = shell(shlex.join([sys.executable, script, "solver.prototxt", "out"]))
    assert re.search("stage +steps +mAP, % +zeros", table)
    initial = 100 * mean(Path("out/seed_1/initial.log").read_text())
    assert re.search(rf"initial +20 +{initial:.2f} ", table)
    assert re.search(r"tuned +\d+ +\d+\.\d\d +[1-9]", table)


def test_a_script_can_repeat_a_batch_and_edit_its_labels(detector):
    net = caffe.Net("net.prototxt", caffe.TRAIN)
    loss = float(net.forward()["loss"])
    assert net.forward(start="x")["loss"] == loss > 0
    net.blobs["label"].data[...] = -1
    assert net.forward(start="x")["loss"] == 0


def test_layers_that_disagree_are_warned_of(detector, shell):
    assert "code_type" not in shell("caffe check -solver solver.prototxt")
    edit("net.prototxt", "multibox_loss_param {", "multibox_loss_param { code_type: CENTER_SIZE")
    edit("net.prototxt", "evaluate_param { num_classes: 3", "evaluate_param { num_classes: 4")
    for command in "check -model net.prototxt", "train -solver solver.prototxt":
        log = shell(f"caffe {command}")
        assert "code_type is CORNER, but code_type is CENTER_SIZE at net.prototxt" in log
        assert "num_classes is 4, but num_classes is 3 at net.prototxt" in log


def test_a_file_of_one_phase(training, shell, write):
    for name, rule, layers in [("train", TRAIN, TRAINING), ("test", TEST, TESTING)]:
        data = BODY[0].replace("data_param", f"{rule} data_param", 1)
        write(f"{name}.prototxt", "".join([data, *BODY[1:], *layers]))
        shell(f"caffe time -model {name}.prototxt -iterations 1")
        shell(f"caffe summary -model {name}.prototxt -synthetic 2,3,16,16")
    weights = "-weights run_iter_20.caffemodel -output out"
    for command in "optimize", "convert -to onnx":
        log = shell(f"caffe {command} -model train.prototxt {weights}", 1)
        assert 'the rules of layer "data" leave it out of the TEST net' in log
    write("bare.prototxt", "".join(BODY + TRAINING).replace(TRAIN, ""))
    assert "no layer makes detections" in shell(
        f"caffe predict -model bare.prototxt {weights} .", 1
    )

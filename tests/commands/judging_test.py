"""Tests of the whole set and of whole images, and their reports."""

import json
import re
from pathlib import Path

import caffe
import cv2
import numpy as np
import pytest
from prototxt import append, conv, edit, layer

PAIRS = """image_label_data_param { image_list_path: "images.txt" label_list_path: "maps.txt"
batch_size: 2 } transform_param { crop_size: 24 scale: 0.02 mean_value: 128 }"""
DOWN = conv("data", "down", "num_output: 6 kernel_size: 3 stride: 2 pad: 1") + conv(
    "down", "deep", "num_output: 6 kernel_size: 3 stride: 2 pad: 1"
)
UP = conv("deep", "scores", "num_output: 3 kernel_size: 4 stride: 4", "Deconvolution")
# Each has the layers from the image to the scores, and from the labels to the truth.
SEGMENTERS = {
    "strided": DOWN + UP + layer("Split", "label", "truth"),
    "coarse": DOWN
    + conv("deep", "scores", "num_output: 3 kernel_size: 1")
    + layer("Resize", "label scores", "truth", "resize_param { mode: NEAREST }"),
    "unpadded": conv("data", "scores", "num_output: 3 kernel_size: 5")
    + layer("Crop", "label scores", "truth", "crop_param { offset: 2 }"),
}


def results(shell, flags):
    shell(f"caffe test {flags} -json out.json")
    return json.loads(Path("out.json").read_text())


def test_the_whole_set_counts_each_sample_once(trained, shell):
    append("net.prototxt", layer("Accuracy", "fc label", "accuracy"))
    edit("net.prototxt", "batch_size: 2", "batch_size: 1")
    exact = results(shell, f"{trained} -iterations 6")
    edit("net.prototxt", "batch_size: 1", "batch_size: 4 shuffle: true rand_skip: 3")
    whole = results(shell, f"{trained} -iterations all")
    assert whole["samples"] == 6
    assert whole["scores"] == pytest.approx(exact["scores"], rel=1e-5)
    assert whole["loss"] == pytest.approx(exact["loss"], rel=1e-5)
    assert whole["confusion_matrix"] == exact["confusion_matrix"]
    assert np.sum(whole["confusion_matrix"], axis=1).tolist() == [2, 2, 2]
    assert np.trace(whole["confusion_matrix"]) / 6 == pytest.approx(whole["scores"]["accuracy"])
    assert len(whole["worst"]) == 6 - np.trace(whole["confusion_matrix"])
    assert "-iterations all counts each" in shell(f"caffe test {trained} -iterations 2")


def test_the_whole_set_of_hdf5_rows(shell, write):
    store = layer("HDF5Output", "data label", "out", 'hdf5_output_param { file_name: "a.h5" }')
    inputs = 'input: ["data", "label"] input_shape { dim: [5, 1] } input_shape { dim: [5, 1] }'
    values = np.arange(5.0)[:, None]
    writer = caffe.Net(write("a.prototxt", inputs + store.replace('top: "out"', "")), caffe.TEST)
    writer.forward(data=values, label=0 * values)
    del writer
    rows = f'hdf5_data_param {{ source: "{write("list", "a.h5")}" batch_size: 2 shuffle: true }}'
    net = layer("HDF5Data", "", "in", rows, "data label") + layer("L1Loss", "data label", "loss")
    caffe.Net(write("net.prototxt", net), caffe.TEST).save("none")
    assert results(shell, "-model net.prototxt -weights none -iterations all")["loss"] == 2


@pytest.mark.parametrize("kind", SEGMENTERS)
def test_whole_images_are_scored_as_predict_labels_them(kind, shell, write):
    random = np.random.default_rng(1)
    truths = [
        random.integers(3, size=size, dtype=np.uint8) for size in [(29, 35), (42, 25), (9, 30)]
    ]
    for i, truth in enumerate(truths):
        cv2.imwrite(f"{i}.png", random.integers(256, size=(*truth.shape, 3), dtype=np.uint8))
        cv2.imwrite(f"map{i}.png", truth)
    write("images.txt", "0.png\n1.png\n2.png")
    write("maps.txt", "map0.png\nmap1.png\nmap2.png")
    data = layer("ImageLabelListData", "", "data", PAIRS, "data label")
    write(
        "net.prototxt", data + SEGMENTERS[kind] + layer("SoftmaxWithLoss", "scores truth", "loss")
    )
    caffe.Net("net.prototxt", caffe.TEST).save("weights")
    model = "-model net.prototxt -weights weights"
    shell(f"caffe predict {model} -nopalette -output out images.txt")
    expected = np.zeros((3, 3), int)
    for i, truth in enumerate(truths):
        np.add.at(expected, (truth, cv2.imread(f"out/{i}_labels.png", cv2.IMREAD_GRAYSCALE)), 1)
    whole = results(shell, f"{model} -whole_images -report page.html")
    assert whole["confusion_matrix"] == expected.tolist()
    assert Path("page.html").read_text().count("<img") == 3

    hits = np.diag(expected)
    mean_iou = np.mean(hits / (expected.sum(0) + expected.sum(1) - hits))
    log = shell(f"caffe test_segmentation {model} -whole_images")
    assert float(re.search(r"Mean IoU.* = (\S+)", log)[1]) == pytest.approx(mean_iou, abs=1e-5)
    write(
        "solver.prototxt",
        """net: "net.prototxt" weights: "weights" base_lr: 0 lr_policy: "fixed" max_iter: 0
           test_interval: 1 test_whole_set: true test_whole_images: true""",
    )
    assert f"loss = {whole['loss']:g}" in shell("caffe train -solver solver.prototxt")
    write("solver.prototxt", 'net: "net.prototxt" test_interval: 1 test_iter: 1')
    of_solver = "-solver solver.prototxt -weights weights"
    assert results(shell, f"{of_solver} -whole_images")["confusion_matrix"] == expected.tolist()
    refusal = shell(f"caffe test {of_solver} -optimize_net -output_model net", status=1)
    assert "net.prototxt" in refusal.splitlines()[-1]


def test_a_classifier_has_no_whole_images(trained, shell):
    assert "need a segmentation net" in shell(f"caffe test {trained} -whole_images", status=1)


def test_names_stay_text(trained, shell, write):
    write("names.txt", 'a "cat"\n<script>\nbird\n')
    printed = shell(f"caffe test {trained} -class_names names.txt -confusion_matrix -report a.html")
    assert re.search(r'true \\ predicted +a "cat" +<script> +bird', printed)
    assert "<script>" not in Path("a.html").read_text()
    classes = results(shell, f"{trained} -class_names names.txt")["classes"]
    assert [each["name"] for each in classes] == ['a "cat"', "<script>", "bird"]
    write("names.txt", "cat\ndog\n")
    assert "2 class names for its 3" in shell(f"caffe test {trained} -class_names names.txt")


def test_a_detectors_report_counts_each_object_once(detector, shell):
    shell("caffe train -solver solver.prototxt")
    counted = shell("caffe check -solver solver.prototxt")
    objects = {
        int(label): int(count) for label, count in re.findall(r"^ +(\d) +(\d+) ", counted, re.M)
    }
    whole = results(shell, "-solver solver.prototxt -iterations all -report page.html")
    assert {each["label"]: each["count"] for each in whole["classes"]} == objects
    assert np.sum(whole["confusion_matrix"], axis=1)[:-1].tolist() == list(objects.values())
    assert np.mean([each["ap"] for each in whole["classes"]]) == pytest.approx(
        whole["scores"]["eval"]
    )
    assert Path("page.html").read_text().count("<img") == len(whole["worst"]) > 0

"""The data layers and the metric of DeepLab, PSPNet, ENet and NVCaffe, against NumPy and OpenCV."""

import re
from pathlib import Path

import caffe
import cv2
import numpy as np
import pytest
from prototxt import conv, feed, layer

MEAN = [104.008, 116.669, 122.675]


@pytest.fixture
def pairs(project, write):
    write("pairs.txt", "".join(f"/{i}.png /map{i}.png\n" for i in range(6)))


def source(transform="", data="source: 'pairs.txt' label_type: PIXEL", tops="data label dim"):
    blocks = f"transform_param {{ mean_value: {MEAN} scale: 0.5 {transform} }}"
    blocks += f" image_data_param {{ root_folder: '.' batch_size: 1 {data} }}"
    return layer("ImageSegData", "", "data", blocks, tops)


def first_batch(text, phase=caffe.TEST):
    Path("data.prototxt").write_text(text)
    return caffe.Net("data.prototxt", phase).forward()


def planes(image):
    return (image.transpose(2, 0, 1)[None] - np.reshape(MEAN, (3, 1, 1))) / 2


def test_an_image_is_scaled_padded_and_cropped(pairs):
    data = "source: 'pairs.txt' label_type: PIXEL ignore_label: -1"
    batch = first_batch(source("scale_factors: 0.9 crop_height: 15 crop_width: 10", data))
    image = cv2.resize(cv2.imread("0.png"), (14, 12))
    labels = cv2.resize(cv2.imread("map0.png", 0), (14, 12), interpolation=cv2.INTER_NEAREST)
    np.testing.assert_allclose(batch["data"][:, :, :12], planes(image[:, 2:12]), atol=0.51)
    np.testing.assert_array_equal(batch["label"][0, 0, :12], labels[:, 2:12])
    np.testing.assert_array_equal(batch["data"][:, :, 12:], np.zeros((1, 3, 3, 10)))
    np.testing.assert_array_equal(batch["label"][:, :, 12:], np.full((1, 1, 3, 10), -1))
    assert batch["dim"].tolist() == [[[[14, 10]]]]


def test_each_scale_and_both_mirror_images_are_drawn(pairs, write):
    net = caffe.Net(write("net", source("scale_factors: [0.5, 1] crop_size: 16 mirror: true")), 0)
    seen = set()
    for _ in range(40):
        batch = net.forward()
        valid = batch["label"][0, 0] != 255
        np.testing.assert_array_equal(valid, batch["data"][0, 0] != 0)
        seen.add((valid.sum(), valid[0, 0], valid[0, -1]))
        assert batch["dim"].ravel().tolist() == [14, 16]
    assert seen == {(14 * 16, True, True), (7 * 8, True, False), (7 * 8, False, True)}


@pytest.mark.parametrize(
    ("line", "kind", "label"),
    [("/0.png 2", "IMAGE", 2), ("/0.png", "NONE", 300), ("/0.png /map0.png", "NONE", 300)],
)
def test_a_list_without_label_maps(project, write, line, kind, label):
    data = f"source: '{write('one.txt', line)}' label_type: {kind} ignore_label: 300"
    batch = first_batch(source("scale_factors: 2", data, "data label"))
    np.testing.assert_array_equal(batch["label"], np.full((1, 1, 28, 32), label))


def test_label_maps_can_be_smaller_than_their_images(pairs):
    block = "source: 'pairs.txt' root_folder: '.' batch_size: 1 new_height: 12 new_width: 20"
    block = f"dense_image_data_param {{ {block} label_divide_factor: 4 }}"
    batch = first_batch(layer("DenseImageData", "", "data", block, "data label"))
    expected = cv2.resize(cv2.imread("map0.png", 0), (5, 3), interpolation=cv2.INTER_NEAREST)
    assert batch["data"].shape == (1, 3, 12, 20)
    np.testing.assert_array_equal(batch["label"][0, 0], expected)


def test_a_random_short_side_with_a_mean_image_of_another_size(project, shell, write):
    shell("convert_imageset ./ list.txt db && compute_image_mean db mean")
    mean = np.mean([cv2.imread(f"{i}.png") for i in range(6)], axis=0)[4:10, 5:11]

    def data(sides):
        sides = "img_rand_resize_lower: {} img_rand_resize_upper: {}".format(*sides)
        blocks = f"transform_param {{ {sides} crop_size: 6 mean_file: 'mean' }}"
        return layer("Data", "", "data", blocks + " data_param { source: 'db' batch_size: 1 }")

    small = cv2.resize(cv2.imread("0.png"), (8, 7), interpolation=cv2.INTER_NEAREST)
    got = first_batch(data([7, 7]))["data"][0].transpose(1, 2, 0)
    np.testing.assert_allclose(got, small[:6, 1:7] - mean, atol=1e-4)
    net = caffe.Net(write("net", data([7, 9])), caffe.TEST)
    of_first_image = [net.forward()["data"].tobytes() for _ in range(120)][::6]
    assert len(set(of_first_image)) == 3


def scores_of(predictions, labels, classes):
    hits = [np.sum((predictions == c) & (labels == c)) for c in range(classes)]
    unions = [np.sum((predictions == c) | (labels == c)) for c in range(classes)]
    recalls = [hits[c] / np.sum(labels == c) for c in np.unique(labels)]
    ious = [hit / union if union else 1 for hit, union in zip(hits, unions, strict=True)]
    return [sum(hits) / labels.size, np.mean(recalls), np.mean(ious)]


@pytest.mark.parametrize("reset", [True, False])
def test_seg_accuracy(write, reset):
    block = f"seg_accuracy_param {{ ignore_label: [255, 0, 9] reset: {reset} }}"
    text = feed("x", 2, 5, 6, 7) + feed("z", 2, 1, 6, 7) + layer("SegAccuracy", "x z", "y", block)
    net = caffe.Net(write("net", text), caffe.TEST)
    random = np.random.default_rng(1)
    scores = random.integers(1, 4, (4, 5, 6, 7)) * np.reshape([1, 1, 1, 1, 0], (5, 1, 1))
    labels = random.choice([0, 1, 2, 9, 255], (4, 1, 6, 7))
    net.forward(x=scores[:2], z=labels[:2])
    got = net.forward(x=scores[2:], z=labels[2:])["y"]
    counted = slice(2 if reset else 0, 4)
    predictions, truth = 4 - scores[counted, ::-1].argmax(axis=1), labels[counted, 0]
    kept = np.isin(truth, [1, 2])
    np.testing.assert_allclose(got, [[[scores_of(predictions[kept], truth[kept], 5)]]], rtol=1e-6)


def test_a_net_like_deeplab_is_checked_trained_and_deployed(pairs, shell, write):
    text = source("crop_size: 17 mirror: true scale_factors: [0.75, 1, 1.5]")
    text += conv("data", "scores", "num_output: 3 kernel_size: 3 pad: 1 stride: 4")
    text += layer("Interp", "label", "small", "interp_param { shrink_factor: 4 }")
    text += layer("SoftmaxWithLoss", "scores small", "loss", "loss_param { ignore_label: 255 }")
    text += layer("SegAccuracy", "scores small", "hits", "seg_accuracy_param { ignore_label: 255 }")
    write("net.prototxt", text + 'layer { name: "quiet" type: "Silence" bottom: "dim" }')
    shell("caffe check -solver solver.prototxt && caffe train -solver solver.prototxt")
    trained = "-model net.prototxt -weights run_iter_4.caffemodel"
    shell(f"caffe predict {trained} -output out 0.png")
    assert cv2.imread("out/0_labels.png", 0).shape == (14, 16)
    assert "mean 104.008" in shell(f"caffe convert {trained} -to bvlc -output deploy")
    shell("caffe time -model net.prototxt -synthetic 1,3,17,17 -iterations 1")
    cv2.imwrite("map3.png", np.full((14, 16), 7, np.uint8))
    assert re.search("label 7 .*map3.png", shell("caffe check -solver solver.prototxt", status=1))

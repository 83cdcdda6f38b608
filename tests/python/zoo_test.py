"""The published nets of other forks, in ../shared/zoo, as they are."""

import os
import sys

import caffe
import faster_rcnn_layers
import numpy as np
import pytest

pytest.importorskip("cv2", reason="one environment is enough for nets this large")
pytestmark = pytest.mark.skipif("CAFFE_TEST_GPU" in os.environ, reason="too large for mock CUDA")

RANDOM = np.random.default_rng(1)
NOISE = RANDOM.standard_normal(100_003, np.float32)


@pytest.fixture(autouse=True)
def python_layers(monkeypatch):
    for module in faster_rcnn_layers.MODULES:
        monkeypatch.setitem(sys.modules, module, faster_rcnn_layers)


def randomize(net):
    """Most of these nets have no fillers, since they expect trained weights."""
    for layer in net.layers:
        if layer.type in ("Convolution", "InnerProduct"):
            weights = layer.blobs[0].data
            weights[...] = np.resize(NOISE / np.float32(weights[0].size ** 0.5), weights.shape)
        elif layer.type == "BatchNorm":
            layer.blobs[1].data[...] = layer.blobs[2].data[...] = 1


def open_deployed(path, size=None):
    net = caffe.Net(path, caffe.TEST, optimize=True)
    randomize(net)
    image = net.blobs[net.inputs[0]]
    image.reshape(1, image.channels, *(size or image.shape[2:]))
    image.data[...] = np.resize(NOISE, image.shape)
    return net


def test_every_deploy_net_runs(shared):
    paths = sorted((shared / "zoo/deploy").glob("*.prototxt"))
    assert len(paths) >= 13
    for path in paths:
        outputs = open_deployed(path).forward()
        assert outputs, path.name
        for name, values in outputs.items():
            assert values.size > 0, f"{name} of {path.name}"
            assert np.isfinite(values).all(), f"{name} of {path.name}"


@pytest.mark.parametrize("name", ["faster_rcnn_zf", "rfcn_resnet18"])
def test_an_image_without_proposals_leaves_no_trace(shared, name):
    net = open_deployed(shared / f"zoo/deploy/{name}.prototxt", size=(96, 128))
    first = net.forward()["cls_prob"].copy()
    assert first.shape[:2] == (faster_rcnn_layers.REGIONS["TEST"], 21)
    net.layer_dict["proposal"].threshold = 1
    assert net.forward()["cls_prob"].shape == (0, *first.shape[1:])
    net.layer_dict["proposal"].threshold = 0
    np.testing.assert_array_equal(net.forward()["cls_prob"], first)


def test_faster_rcnn_learns_from_images_of_different_sizes(shared, write):
    path = shared / "zoo/train/faster_rcnn_zf.prototxt"
    text = f"train_net: '{path}' base_lr: 0.003 lr_policy: 'fixed' snapshot_after_train: false"
    solver = caffe.SGDSolver(write("solver.prototxt", text))
    randomize(solver.net)
    solver.net.layers[0].set_roidb(
        [
            (RANDOM.normal(size=(3, 80, 112)), [[10, 20, 60, 70, 3]]),
            (RANDOM.normal(size=(3, 96, 64)), [[0, 30, 40, 90, 7], [20, 20, 60, 50, 12]]),
        ]
    )
    losses = []
    for _ in range(8):
        solver.step(1)
        losses.append({name: float(solver.net.blobs[name].data) for name in solver.net.outputs})
    assert len(losses[0]) == 4
    for name in "cls_loss", "rpn_cls_loss", "rpn_loss_bbox":
        assert losses[-2][name] + losses[-1][name] < losses[0][name] + losses[1][name], name

"""The losses, AdamW and the cosine schedule against PyTorch's results; the weights' average."""

from pathlib import Path

import caffe
import numpy as np
import pytest

PYTORCH = np.load(Path(__file__).parent / "recorded/recipe.npz")
WEIGHTS = "label_weights: [0.5, 2, 1, 3, 1.5]"
LOSSES = {
    "smoothed": ("SoftmaxWithLoss", "label_smoothing: 0.1", ""),
    "smoothed_weighted": ("SoftmaxWithLoss", f"label_smoothing: 0.2 {WEIGHTS}", ""),
    "focal": ("FocalLoss", "", ""),
    "focal_weighted": ("FocalLoss", WEIGHTS, "focal_loss_param { gamma: 0.5 alpha: 0.25 }"),
    "dice": ("DiceLoss", "", ""),
    "dice_smooth": ("DiceLoss", "", "dice_loss_param { smooth: 1 }"),
}
LINEAR = """
input: "x" input_shape { dim: [4, 6] } input: "y" input_shape { dim: [4, 3] }
layer { name: "fc" type: "InnerProduct" bottom: "x" top: "fc"
        inner_product_param { num_output: 3 bias_term: false weight_filler { type: "xavier" } } }
layer { name: "loss" type: "EuclideanLoss" bottom: "fc" bottom: "y" top: "loss" }"""
ADAMW = """net: "net.prototxt" type: "AdamW" base_lr: 0.05 weight_decay: 0.1 delta: 0.01
lr_policy: "cosine" min_lr: 0.001 max_iter: 30 snapshot_prefix: "run" """


def loss_net(write, name, scores):
    kind, common, own = LOSSES[name]
    text = f"""force_backward: true
        input: "scores" input_shape {{ dim: [2, 5, 4, 3] }}
        input: "labels" input_shape {{ dim: [2, 1, 4, 3] }}
        layer {{ name: "loss" type: "{kind}" bottom: "scores" bottom: "labels" top: "loss"
                 loss_param {{ ignore_label: 255 {common} }} {own} }}"""
    net = caffe.Net(write("net.prototxt", text), caffe.TRAIN)
    net.forward(scores=scores, labels=PYTORCH["labels"][:, None])
    net.backward()
    return net


@pytest.mark.parametrize("name", LOSSES)
def test_losses_equal_pytorchs(name, write, tolerance):
    net = loss_net(write, name, PYTORCH["scores"])
    np.testing.assert_allclose(net.blobs["loss"].data, PYTORCH[name], rtol=tolerance)
    expected = PYTORCH[f"{name}_gradient"]
    np.testing.assert_allclose(
        net.blobs["scores"].diff, expected, rtol=0, atol=tolerance * np.abs(expected).max()
    )


@pytest.mark.parametrize("name", LOSSES)
def test_losses_stay_finite_for_huge_scores(name, write):
    net = loss_net(write, name, 1000 * PYTORCH["scores"])
    assert 0 < net.blobs["loss"].data < np.inf
    assert np.isfinite(net.blobs["scores"].diff).all()


@pytest.fixture
def linear_solver(write):
    def linear_solver(fields=""):
        write("net.prototxt", LINEAR)
        solver = caffe.get_solver(write("solver.prototxt", ADAMW + fields))
        solver.net.params["fc"][0].data[...] = PYTORCH["first_weights"]
        for name in "x", "y":
            solver.net.blobs[name].data[...] = PYTORCH[name]
        return solver

    return linear_solver


def test_adamw_with_a_cosine_schedule_equals_pytorchs(linear_solver, tolerance):
    solver = linear_solver()
    assert isinstance(solver, caffe.AdamWSolver)
    solver.step(30)
    weights = solver.net.params["fc"][0].data
    np.testing.assert_allclose(weights, PYTORCH["last_weights"], rtol=0, atol=tolerance)


def test_a_snapshot_has_the_average_of_the_weights(linear_solver, tolerance):
    solver = linear_solver("ema_decay: 0.6")
    for t in range(30):
        solver.step(1)
        weights = solver.net.params["fc"][0].data.copy()
        if t == 0:
            average = weights
        decay = min(0.6, (1 + t) / (10 + t))
        average = decay * average + (1 - decay) * weights
    solver.snapshot()
    np.testing.assert_allclose(weights, PYTORCH["last_weights"], rtol=0, atol=tolerance)
    np.testing.assert_array_equal(solver.net.params["fc"][0].data, weights)
    saved = caffe.Net("net.prototxt", "run_iter_30.caffemodel", caffe.TEST).params["fc"][0].data
    np.testing.assert_allclose(saved, average, rtol=0, atol=tolerance)
    assert np.abs(saved - weights).max() > 1e-3

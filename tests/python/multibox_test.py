from pathlib import Path

import caffe
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from google.protobuf import text_format
from multibox_reference import multibox_loss

IMAGES = 3
MINING = [
    "mining_type: MAX_NEGATIVE neg_pos_ratio: 1.5",
    "mining_type: HARD_EXAMPLE sample_size: 9",
    "mining_type: NONE",
    "mining_type: NONE share_location: false",
    "nms_param { nms_threshold: 0.2 }",
    "mining_type: HARD_EXAMPLE nms_param { nms_threshold: 0.3 top_k: 20 } use_prior_for_nms: true",
]
OPTIONS = [
    "use_prior_for_matching: false",
    "ignore_difficult_gt: true",
    "use_difficult_gt: false",
    "ignore_cross_boundary_bbox: true",
    "bp_inside: true",
    "encode_variance_in_target: true",
    "conf_loss_type: LOGISTIC",
    "loc_loss_type: L2",
    "match_type: BIPARTITE",
    "loc_weight: 0.5",
    "overlap_threshold: 0.3",
]


def loss_net(settings, arrays, more=""):
    shapes = " ".join(f"shape {{ dim: {list(a.shape)} }}" for a in arrays)
    Path("net.prototxt").write_text(f"""force_backward: true
        layer {{ name: "in" type: "Input" top: ["loc", "conf", "priors", "label"]
                 input_param {{ {shapes} }} }}
        layer {{ name: "loss" type: "MultiBoxLoss" bottom: ["loc", "conf", "priors", "label"]
                 top: "loss" multibox_loss_param {{ {settings} }} {more} }}""")
    net = caffe.Net("net.prototxt", caffe.TRAIN)
    for name, array in zip(net.inputs, arrays, strict=True):
        net.blobs[name].data[...] = array
    return net


def random_batch(rng, classes, slots):
    def boxes(count):
        centres, sizes = rng.uniform(0.1, 0.9, (count, 2)), rng.uniform(0.05, 0.3, (count, 2))
        return np.c_[centres - sizes, centres + sizes]

    count = int(rng.integers(20, 45))
    priors = np.stack([boxes(count), rng.uniform(0.1, 0.2, (count, 4))])
    # In no order, with labels out of range, unused rows, twins, and a box without area.
    rows = np.c_[
        rng.integers(-1, IMAGES, 16),
        rng.integers(0, 5, 16),
        np.zeros(16),
        boxes(16),
        rng.random(16) < 0.3,
    ]
    rows[1:3, [0, 3, 4, 5, 6]] = rows[0, [0, 3, 4, 5, 6]]
    rows[3, 5] = rows[3, 3]
    loc = rng.normal(0, 0.3, (IMAGES, count, slots, 4))
    arrays = loc, rng.normal(0, 2, (IMAGES, count, classes)), priors, rows
    return [array.astype(np.float32).astype(float) for array in arrays]


@pytest.mark.parametrize("seed", range(24))
def test_any_settings_give_the_definitions_result(seed, tolerance):
    rng = np.random.default_rng(seed)
    code = rng.choice(["CORNER", "CENTER_SIZE", "CORNER_SIZE"])
    classes = "num_classes: 4" if seed % 5 else "num_classes: 2 map_object_to_agnostic: true"
    options = [option for option in OPTIONS if rng.random() < 0.35]
    settings = " ".join([classes, f"code_type: {code}", MINING[seed % len(MINING)], *options])
    p = text_format.Parse(settings, caffe_pb2.MultiBoxLossParameter())
    arrays = random_batch(rng, p.num_classes, 1 if p.share_location else p.num_classes)

    net = loss_net(settings, arrays)
    net.forward()
    net.backward()
    got = net.blobs["loss"].data, net.blobs["loc"].diff, net.blobs["conf"].diff
    for ours, expected in zip(got, multibox_loss(*arrays, p, code), strict=True):
        bound = tolerance * max(1, np.abs(expected).max())
        np.testing.assert_allclose(ours, expected, 0, bound, err_msg=settings)


def test_each_forward_pass_matches_its_own_batch():
    arrays = random_batch(np.random.default_rng(1), 4, 1)
    net = loss_net("num_classes: 4", arrays)
    assert net.forward()["loss"] > 0
    net.blobs["label"].data[...] = -1
    assert net.forward()["loss"] == 0


def test_a_bottom_without_a_gradient_is_left_out_of_the_loss(tolerance):
    arrays = random_batch(np.random.default_rng(2), 4, 1)

    def loss(flags):
        more = f"propagate_down: [{flags}, false, false]"
        return float(loss_net("num_classes: 4", arrays, more).forward()["loss"])

    parts = loss("true, false"), loss("false, true")
    assert min(parts) > 0
    assert sum(parts) == pytest.approx(loss("true, true"), tolerance)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("num_classes: 5", "scores for each image"),
        ("num_classes: 4 share_location: false", "needs mining_type: NONE"),
        ("num_classes: 4 do_neg_mining: false", "contradicts the mining_type"),
        ("num_classes: 4 background_label_id: 3", "only labels above background_label_id"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(RuntimeError, match=message):
        loss_net(settings, random_batch(np.random.default_rng(3), 4, 1))

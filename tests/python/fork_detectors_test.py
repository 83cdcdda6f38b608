"""The layers of Faster R-CNN, R-FCN, YOLO and RefineDet, against NumPy, OpenCV and ONNX Runtime."""

import math

import caffe
import numpy as np
import pytest
from detection_layers_test import inputs, layer, run
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = np.random.default_rng(2)
F = np.float32
# It changes nothing, but makes "x" channels-last in an optimized net.
CHANNELS_LAST = layer("Pooling", "in", "x", "pooling_param { kernel_size: 1 }")


@pytest.fixture
def build(write):
    def build(text, arrays, phase=caffe.TEST, **how):
        shapes = {name: list(np.shape(array)) for name, array in arrays.items()}
        return caffe.Net(write("net.prototxt", inputs(**shapes) + text), phase, **how)

    return build


@pytest.fixture
def exported(build, shell):
    """Exports a net at the shapes of some arrays, and returns what runs it on others."""
    onnxruntime = pytest.importorskip("onnxruntime")

    def exported(text, arrays):
        build(text, arrays).save("net.caffemodel")
        shell("caffe convert -model net.prototxt -weights net.caffemodel -to onnx -output out")
        session = onnxruntime.InferenceSession("out.onnx")
        return lambda given: session.run(["y"], {k: np.asarray(v, F) for k, v in given.items()})[0]

    return exported


def in_opencv(arrays):
    net = pytest.importorskip("cv2").dnn.readNetFromCaffe("net.prototxt")
    for name, values in arrays.items():
        net.setInput(np.asarray(values, F), name)
    return net.forward()


# ---- Pooling over regions

ROI = layer(
    "ROIPooling", "x rois", "y", "roi_pooling_param { pooled_h: 3 pooled_w: 2 spatial_scale: 0.25 }"
)
PSROI = layer(
    "PSROIPooling",
    "x rois",
    "y",
    "psroi_pooling_param { output_dim: 19 group_size: 2 spatial_scale: 0.25 }",
)


def regions_of(images, count, rows=9, columns=11):
    """They have corners at halves, and some are inverted or outside the image."""
    corners = RANDOM.integers(-12, 90, (count, 2)) / 2
    sizes = RANDOM.integers(-6, 70, (count, 2)) / 2
    rois = np.c_[RANDOM.integers(images, size=count), corners, corners + sizes]
    return {"in": RANDOM.normal(size=(images, 76, rows, columns)).astype(F), "rois": rois.astype(F)}


def c_round(x):
    return math.copysign(math.floor(abs(x) + 0.5), x)


def fast_rcnn_bin(low, high, i, parts):
    start = int(c_round(low / 4))
    step = F(max(c_round(high / 4) - start + 1, 1)) / F(parts)
    return start + math.floor(F(i) * step), start + math.ceil(F(i + 1) * step)


def rfcn_bin(low, high, i, parts):
    start = c_round(low) / 4
    step = max((c_round(high) + 1) / 4 - start, 0.1) / parts
    return math.floor(start + i * step), math.ceil(start + (i + 1) * step)


def pooled(text, x, rois, dy=None):
    """The top, and the gradient of x for `dy`."""
    bin_of, shape = (fast_rcnn_bin, (76, 3, 2)) if text == ROI else (rfcn_bin, (19, 2, 2))
    y, dx = np.zeros((len(rois), *shape)), np.zeros(x.shape)
    for r, c, i, j in np.ndindex(y.shape):
        image, x1, y1, x2, y2 = rois[r]
        rows = slice(*(max(end, 0) for end in bin_of(y1, y2, i, shape[1])))
        columns = slice(*(max(end, 0) for end in bin_of(x1, x2, j, shape[2])))
        at = int(image), c if text == ROI else (c * 2 + i) * 2 + j, rows, columns
        if x[at].size:
            shares = x[at] == x[at].max() if text == ROI else np.full(x[at].shape, 1 / x[at].size)
            y[r, c, i, j] = (x[at] * shares).sum()
            dx[at] += 0 if dy is None else shares * dy[r, c, i, j]
    return y, dx


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("text", [ROI, PSROI], ids=["max", "mean"])
def test_pooling_over_any_number_of_regions(build, text, optimize, tolerance):
    net = build("force_backward: true " + CHANNELS_LAST + text, regions_of(1, 1), optimize=optimize)
    for images, count in (2, 14), (1, 0), (3, 3):
        given = regions_of(images, count)
        y = run(net, **given)["y"]
        dy = RANDOM.normal(size=y.shape)
        expected, dx = pooled(text, given["in"], given["rois"], dy)
        assert y.shape == expected.shape
        assert_allclose(y, expected, 0, tolerance)
        assert_allclose(net.backward(y=dy)["in"], dx, 0, tolerance)


@pytest.mark.parametrize("text", [ROI, PSROI], ids=["max", "mean"])
def test_pooling_over_regions_elsewhere(build, exported, text):
    in_onnx = exported(CHANNELS_LAST + text, regions_of(1, 1))
    for given in regions_of(1, 40), regions_of(3, 20, rows=5, columns=14):
        y = run(build(CHANNELS_LAST + text, given), **given)["y"]
        assert_allclose(in_onnx(given), y, 0, 1e-5)
        assert_allclose(in_opencv(given), y, 0, 1e-5)


@pytest.mark.parametrize("text", [ROI, PSROI], ids=["max", "mean"])
def test_bad_regions(build, text):
    given = regions_of(2, 3)
    net = build(CHANNELS_LAST + text, given, optimize=True)
    given["rois"][:, 1:] = [[np.nan] * 4, [-np.inf, 0, np.inf, 1e30], [3e38, 3e38, -3e38, 0]]
    assert np.isfinite(run(net, **given)["y"]).all()
    given["rois"][1, 0] = 2
    with pytest.raises(RuntimeError, match="region 1 lies in image 2, but the batch has 2 images"):
        run(net, **given)
    with pytest.raises(RuntimeError, match="its regions must be R x 5"):
        run(net, rois=np.zeros((3, 4)))


# ---- Lists of detections


def iou(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


BIASES = [10, 14, 23, 27, 37, 58, 81, 82]
YOLO = CHANNELS_LAST + layer(
    "Yolov3DetectionOutput",
    "x fine",
    "y",
    f"""yolov3_detection_output_param {{ num_classes: 4 num_box: 2 biases: {BIASES}
        mask: [2, 3, 0, 1] anchors_scale: [32, 16] confidence_threshold: 0.3 }}""",
)


def yolo_maps(images, rows, columns, zoom=2):
    return {
        "in": RANDOM.normal(size=(images, 18, rows, columns)),
        "fine": RANDOM.normal(size=(images, 18, zoom * rows, zoom * columns)),
    }


def yolo_rows(maps, image):
    """Every class of every box is a candidate."""
    candidates = []
    for x, anchors, stride in zip(maps.values(), [(2, 3), (0, 1)], [32, 16], strict=True):
        grid = np.array(x.shape[:1:-1])
        for n, row, column in np.ndindex(2, *x.shape[2:]):
            raw = x[image, 9 * n : 9 * n + 9, row, column]
            odds = 1 / (1 + np.exp(-raw))
            centre = (odds[:2] + np.array([column, row])) / grid
            size = np.exp(raw[2:4]) * BIASES[2 * anchors[n] :][:2] / (grid * stride)
            for label, score in enumerate(odds[5:] * odds[4], 1):
                candidates.append(np.r_[image, label, score, centre - size / 2, centre + size / 2])
    kept = []
    for row in sorted(candidates, key=lambda row: -row[2]):
        if row[2] > 0.3 and all(iou(row[3:], other[3:]) < 0.45 for other in kept):
            kept.append(row)
    return kept


@pytest.mark.parametrize("optimize", [False, True])
def test_yolo(build, optimize, tolerance):
    maps = yolo_maps(2, 3, 4)
    net = build(YOLO, maps, optimize=optimize)
    expected = yolo_rows(maps, 0) + yolo_rows(maps, 1)
    assert len(expected) > 50
    assert_allclose(run(net, **maps)["y"][0, 0], expected, tolerance, tolerance)
    nothing = run(net, **{name: x - 9 for name, x in maps.items()})["y"]
    assert nothing.tolist() == [[[[0] + [-1] * 6, [1] + [-1] * 6]]]


def test_predict_draws_yolos_boxes_with_darknets_names(build, write, shell):
    cv2 = pytest.importorskip("cv2")
    head = layer("Convolution", "data", "x", "convolution_param { num_output: 7 kernel_size: 32 }")
    settings = (
        "num_classes: 2 num_box: 1 mask_group_num: 1 biases: [16, 8] mask: 0 anchors_scale: 32"
    )
    found = layer(
        "Yolov3DetectionOutput", "x", "y", f"yolov3_detection_output_param {{ {settings} }}"
    )
    net = build(head + found, {"data": np.zeros((1, 3, 32, 32))})
    net.params["Convolution x"][1].data[4:] = [9, 9, -9]
    net.save("net.caffemodel")
    cv2.imwrite("black.png", np.zeros((64, 64, 3), np.uint8))
    model = "-model net.prototxt -weights net.caffemodel"
    names = write("names.txt", "cat\ndog\n")
    shell(f"caffe predict {model} -class_names {names} -output out black.png")
    with open("out/detections.tsv") as table:
        assert "cat" in table.read()
    drawn = cv2.imread("out/black_boxes.png").any(2)
    assert drawn[39:41, 17:47].any(0).all()  # the box's lower edge
    assert not drawn[44:].any()


def test_yolo_in_onnx(build, exported):
    in_onnx = exported(YOLO, yolo_maps(1, 2, 2, zoom=1))
    maps = yolo_maps(2, 3, 4, zoom=1)
    for given in maps, {name: x - 9 for name, x in maps.items()}:
        assert_allclose(in_onnx(given), run(build(YOLO, given), **given)["y"], 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num_classes: 4", "", "num_classes is missing"),
        ("num_classes: 4", "num_classes: 5", "need 20 channels"),
        ("[2, 3, 0, 1]", "[2, 4, 0, 1]", "mask names anchor 4, but biases holds only 4 pairs"),
        ("[2, 3, 0, 1]", "[2, 3, 0]", "mask needs 2 anchors"),
        ("[32, 16]", "32", "each bottom needs an anchors_scale"),
        ("num_box: 2", "num_box: 2 mask_group_num: 3", "but the layer has 2 bottoms"),
    ],
)
def test_yolo_settings_that_do_not_fit(build, old, new, message):
    with pytest.raises(RuntimeError, match=message):
        build(YOLO.replace(old, new), yolo_maps(1, 2, 2))


def detection_output(bottoms, more=""):
    block = f"""num_classes: 3 code_type: CENTER_SIZE confidence_threshold: 0.2 keep_top_k: 30
                nms_param {{ nms_threshold: 0.45 }} {more}"""
    return layer("DetectionOutput", bottoms, "y", f"detection_output_param {{ {block} }}")


def two_stages(images):
    centres, reach = RANDOM.uniform(0.1, 0.9, (40, 2)), RANDOM.uniform(0.05, 0.2, (40, 2))
    priors = np.c_[centres - reach, centres + reach]
    return {
        "offsets": RANDOM.normal(size=(images, 160)),
        "odds": RANDOM.random((images, 120)),
        "priors": np.reshape([priors, np.tile([0.1, 0.1, 0.2, 0.2], (40, 1))], (1, 2, -1)),
        "objectness": RANDOM.random((images, 80)),
        "moves": RANDOM.normal(size=(images, 160)),
    }


@pytest.mark.parametrize("moves", [False, True])
def test_refinedet_is_ssd_on_what_its_first_stage_leaves(build, moves, tolerance):
    given = two_stages(2)
    if not moves:
        del given["moves"]
    net = build(detection_output(" ".join(given), "objectness_score: 0.4"), given)
    found = run(net, **given)["y"][0, 0].copy()
    for image in 0, 1:
        priors, variances = given["priors"].reshape(2, -1, 4)
        if moves:
            step = given["moves"][image].reshape(-1, 4) * variances
            size = priors[:, 2:] - priors[:, :2]
            centre = priors[:, :2] + size * (0.5 + step[:, :2])
            reach = size * np.exp(step[:, 2:]) / 2
            priors = np.c_[centre - reach, centre + reach]
        odds = given["odds"][image].reshape(-1, 3).copy()
        odds[given["objectness"][image, 1::2] < 0.4] = 1, 0, 0
        plain = {
            "offsets": given["offsets"][image : image + 1],
            "odds": odds.reshape(1, -1),
            "priors": np.reshape([priors, variances], (1, 2, -1)),
        }
        expected = run(build(detection_output(" ".join(plain)), plain), **plain)["y"][0, 0]
        assert len(expected) > 10
        assert_allclose(found[found[:, 0] == image, 1:], expected[:, 1:], 0, tolerance)


def test_refinedet_in_onnx(build, exported):
    given = two_stages(2)
    text = detection_output(" ".join(given), "objectness_score: 0.4")
    assert_allclose(exported(text, given)(given), run(build(text, given), **given)["y"], 0, 1e-5)


def test_refinedet_refusals(build):
    given = two_stages(1) | {"label": np.zeros((1, 1, 1, 8))}
    with pytest.raises(RuntimeError, match="the first stage needs 80 probabilities"):
        build(detection_output("offsets odds priors moves objectness"), given)
    block = "multibox_loss_param { num_classes: 3 objectness_score: 0.01 }"
    with pytest.raises(RuntimeError, match=r"RefineDet's loss.* is not supported"):
        build(
            layer("MultiBoxLoss", "offsets odds priors label objectness moves", "y", block), given
        )


def test_netspec_gives_a_deconvolution_its_keywords():
    top = caffe.layers.Deconvolution(caffe.layers.Input(), num_output=3, param={"lr_mult": 2})
    written = top.to_proto().layer[-1]
    assert (written.convolution_param.num_output, written.param[0].lr_mult) == (3, 2)
    resized = caffe.layers.Resize(top, scale_h=2, mode=caffe.params.ResizeLayer.LINEAR)
    assert resized.to_proto().layer[-1].resize_param.scale_h == 2


# ---- The smaller ones


@pytest.mark.parametrize("stride", [2, 3])
def test_reorg(build, exported, stride):
    text = layer("Reorg", "x", "y", f"reorg_param {{ stride: {stride} }}")
    given = {"x": RANDOM.normal(size=(2, 36, 6, 12)).astype(F)}
    y = run(build(text, given), **given)["y"]
    moved = given["x"].reshape(2, -1, 6, stride, 12, stride).transpose(0, 3, 5, 1, 2, 4)
    assert_array_equal(y, moved.reshape(2, -1, 6 // stride, 12 // stride))
    assert_array_equal(exported(text, {"x": np.zeros((1, 36, 18, 6))})(given), y)
    if stride == 2:  # OpenCV does not read the stride
        build(text, given)
        assert_array_equal(in_opencv(given), y)


UNSCALED = layer("Dropout", "x", "y", "dropout_param { dropout_ratio: 0.25 scale_train: false }")


def test_dropout_that_scales_in_testing(build):
    given = {"x": np.full((20, 100), 8)}
    for phase, values in (caffe.TRAIN, {0, 8}), (caffe.TEST, {6}):
        net = build("force_backward: true " + UNSCALED, given, phase)
        y = run(net, **given)["y"]
        assert set(y.ravel()) == values
        assert y.mean() == pytest.approx(6, abs=0.3)
        assert_array_equal(net.backward(y=given["x"])["x"], y)


def test_dropout_that_scales_in_testing_elsewhere(exported, shell):
    given = {"x": np.full((2, 3), 8)}
    assert_array_equal(exported(UNSCALED, given)(given), 6)
    assert_array_equal(in_opencv(given), 6)
    shell("caffe convert -model net.prototxt -weights net.caffemodel -to bvlc -output bvlc")
    assert "scale_train" not in shell("cat bvlc.prototxt")
    assert_array_equal(run(caffe.Net("bvlc.prototxt", caffe.TEST), **given)["y"], 6)


def test_smooth_l1_loss_with_sigma_and_both_weights(build, tolerance):
    given = {name: RANDOM.normal(size=(3, 40)) / 2 for name in "ptuv"}
    text = layer("SmoothL1Loss", "p t u v", "y", "smooth_l1_loss_param { sigma: 3 }")
    p, t, u, v = given.values()
    d = abs(u * (p - t))
    expected = (v * np.where(d < 1 / 9, 9 * d * d / 2, d - 1 / 18)).sum() / 3
    assert_allclose(run(build(text, given), **given)["y"], expected, 0, tolerance)

"""The commands on ONNX models: images, the other Caffes, timing."""

import cv2
import numpy as np
import pytest
from onnx_models import Graph, assert_matches, convert, expected, layer_types, noise, refusal, run
from PIL import Image

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
IMAGENET = "-mean 0.485,0.456,0.406 -std 0.229,0.224,0.225"


def scores(model, flags=""):
    run(f"predict {model} -blobs y -output out {flags} picture.png")
    return np.load("out/y.npy")


@pytest.mark.parametrize(
    ("first", "flags", "is_folded"),
    [
        ("convolution", IMAGENET, True),
        ("convolution", "-mean 123.675,116.28,103.53 -std 58.395,57.12,57.375", True),
        ("channels last", IMAGENET, True),
        ("depthwise", IMAGENET, False),
    ],
)
def test_images_are_prepared_as_the_model_expects(first, flags, is_folded):
    pixels = np.random.default_rng(2).integers(0, 256, (8, 10, 3), np.uint8)
    cv2.imwrite("picture.png", pixels)
    x = (pixels[None, ..., ::-1] / np.float32(255) - MEAN) / STD
    if first == "channels last":
        g = Graph("n", "h", "w", 3)
        image = g.Transpose(g.x, perm=[0, 3, 1, 2])
    else:
        g = Graph("n", 3, "h", "w")
        image, x = g.x, x.transpose(0, 3, 1, 2)
    g.save(g.conv(image, 3, 6, group=3 if first == "depthwise" else 1, name="y"))
    wanted = expected(x)["y"]

    np.testing.assert_allclose(scores("-model model.onnx", flags), wanted, atol=1e-4)
    for target in ("doppio", "bvlc"):
        assert "in BGR order, with mean 103.53, 116.28, 123.675" in convert(flags, target)
        assert layer_types() == {"Convolution": 1 if is_folded else 2}
        converted = "-model net.prototxt -weights net.caffemodel"
        np.testing.assert_allclose(scores(converted), wanted, atol=1e-4)
    run(f"convert {converted} -to onnx -output again")
    np.testing.assert_allclose(scores("-model again.onnx"), wanted, atol=1e-4)


@pytest.mark.parametrize("ending", ["channels last", "classes", "both"])
def test_predict_finds_the_scores_behind_a_models_last_steps(ending):
    pixels = np.random.default_rng(2).integers(0, 256, (8, 10, 3), np.uint8)
    cv2.imwrite("picture.png", pixels)
    g = Graph("n", 3, "h", "w")
    y = g.conv(g.x, 3, 4)
    y = y if ending == "classes" else g.Transpose(y, perm=[0, 2, 3, 1])
    if ending != "channels last":
        y = g.Cast(g.ArgMax(y, axis=1 if ending == "classes" else 3, keepdims=0), to=1)
    g.save(y)
    run("predict -model model.onnx -output out -norgb picture.png")
    wanted = expected(np.float32(pixels.transpose(2, 0, 1)[None]))[y][0]
    labels = np.array(Image.open("out/picture_labels.png"))
    np.testing.assert_array_equal(labels, wanted.argmax(2) if wanted.ndim == 3 else wanted)


def test_flags_for_images_that_do_not_fit():
    g = Graph(1, 3, 4, 4)
    g.save(g.conv(g.x, 3, 2, name="y"))
    assert "-mean has 2 values, but the input has 3 channels" in refusal("-mean 1,2")
    assert "-std must be above 0" in refusal("-std 0")
    assert "-weights is for a prototxt" in refusal("-weights other.caffemodel")
    cv2.imwrite("picture.png", np.zeros((4, 4, 3), np.uint8))
    warning = run("predict -model model.onnx -output out picture.png")
    assert "does not say how to prepare images" in warning


@pytest.mark.parametrize("target", ["bvlc", "jacinto-0.15", "jacinto-0.17"])
def test_a_u_net_is_written_in_another_caffes_layers(target):
    g = Graph(1, 3, 8, 12)
    skip = g.Clip(g.norm(g.conv(g.x, 3, 4), 4), 0.0, 6.0)
    y = g.MaxPool(skip, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = g.Resize(g.conv(y, 4, 4, pads=[0, 0, 1, 1], strides=[2, 2]), "", [1.0, 1.0, 2.0, 2.0])
    y = g.ConvTranspose(y, noise(4, 4, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1])
    g.save(g.conv(g.Concat(g.HardSwish(y), skip, axis=1), 8, 2, 1))
    assert "the outputs agree" in convert(to=target)
    assert not layer_types().keys() & {"ReLU6", "Pad", "Resize", "StridedSlice", "HardSwish"}
    assert_matches(g.shape)


def test_a_small_bound_survives_the_rewrite_of_clip():
    g = Graph(2, 30)
    g.save(g.Log(g.Clip(g.x, 1e-9, 1.0)))
    convert(to="bvlc")
    assert_matches(g.shape)


def test_all_that_another_caffe_cannot_express_is_listed():
    g = Graph(1, 3, 4, 5)
    g.save(g.Erf(g.Gelu(g.x, name="turn"), name="bend"))
    message = refusal(to="bvlc")
    assert '"turn"' in message
    assert '"bend"' in message


def test_summary_and_time_take_a_model_and_other_commands_say_what_to_do():
    g = Graph("n", 3, "h", "w")
    g.save(g.Relu(g.conv(g.x, 3, 5, name="first")))
    assert "1x5x224x224" in run("summary -model model.onnx")
    assert "2x5x8x8" in run("summary -model model.onnx -synthetic 2,3,8,8")
    assert "first" in run("time -model model.onnx -iterations 2 -synthetic 1,3,8,8")
    assert "caffe convert -to doppio" in run("test -model model.onnx -weights w", status=1)

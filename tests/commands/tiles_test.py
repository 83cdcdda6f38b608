"""`predict` on large images, and the pictures that it writes."""

import caffe
import cv2
import numpy as np
import pytest
from PIL import Image
from prototxt import conv, feed, layer

DOWN = conv("data", "a", "num_output: 6 kernel_size: 3 stride: 2 pad: 1") + conv(
    "a", "b", "num_output: 6 kernel_size: 3 stride: 2 pad: 2 dilation: 2"
)
LINEAR = "resize_param { mode: LINEAR scale_h: 2 scale_w: 2 }"
NETS = {
    "deconvolved": DOWN
    + conv("b", "scores", "num_output: 5 kernel_size: 8 stride: 4 pad: 2", "Deconvolution"),
    "coarse": DOWN,
    "unpadded": conv("data", "a", "num_output: 6 kernel_size: 7")
    + layer("Pooling", "a", "b", "pooling_param { kernel_size: 2 stride: 2 }")
    + conv("b", "scores", "num_output: 5 kernel_size: 2 stride: 2", "Deconvolution"),
    "cropped": DOWN
    + layer("Resize", "b", "up", LINEAR)
    + layer("Crop", "up a", "cut")
    + layer("Eltwise", "cut a", "scores"),
    "stretched": DOWN
    + layer("Resize", "b a", "up", "resize_param { mode: LINEAR }")
    + layer("Eltwise", "up a", "scores"),
    "corners aligned": DOWN
    + layer("Resize", "b", "scores", LINEAR.replace("LINEAR", "CUBIC coordinates: ALIGN_CORNERS")),
    "unpadded, then stretched": conv("data", "a", "num_output: 6 kernel_size: 5 stride: 3")
    + layer("Resize", "a data", "scores", "resize_param { mode: NEAREST }"),
    "stride 9": conv("data", "a", "num_output: 6 kernel_size: 3 stride: 3")
    + layer("Pooling", "a", "b", "pooling_param { kernel_size: 3 stride: 3 }")
    + conv("b", "scores", "num_output: 5 kernel_size: 9 stride: 9", "Deconvolution"),
    "interpolated": DOWN
    + layer("Interp", "b data", "scores", "interp_param { use_blob_size: true pad_beg: -1 }"),
}


@pytest.fixture
def predict(shell, write):
    noise = np.random.default_rng(1).integers(256, size=(150, 209, 3), dtype=np.uint8)
    cv2.imwrite("a.png", noise)

    def predict(layers, flags):
        image = feed("data", 1, 3, 32, 32).replace(
            "} }", "} } preprocessing_param { any_size: true mean_value: 128 }", 1
        )
        caffe.set_random_seed(1)
        caffe.Net(write("net.prototxt", image + layers), caffe.TEST).save("weights")
        log = shell(f"caffe predict -model net.prototxt -weights weights -output out {flags} a.png")
        return np.array(Image.open("out/a_labels.png")), log

    return predict


@pytest.mark.parametrize("name", NETS)
def test_tiles_give_the_labels_of_one_pass(name, predict):
    whole, _ = predict(NETS[name], "-tile 0")
    assert len(np.unique(whole)) > 3
    np.testing.assert_array_equal(predict(NETS[name], "")[0], whole)
    for side in 64, 100, 170:
        tiled, log = predict(NETS[name], f"-tile {side}")
        assert "overlapping tiles" in log
        assert (tiled == whole).mean() > 0.999
    assert predict(NETS[name], "-tile 1 -tile_overlap 0")[0].shape == whole.shape


def test_a_photo_may_have_more_pixels_than_a_pooling_mask_can_number(predict, shell, write):
    net = (
        conv("data", "a", "num_output: 2 kernel_size: 1")
        + layer("Pooling", "a", "b mask", "pooling_param { kernel_size: 2 stride: 2 }")
        + layer("Upsample", "b mask", "scores", "upsample_param { scale: 2 }")
    )
    small, _ = predict(net, "")
    times = 29, 20
    cv2.imwrite("b.ppm", np.tile(cv2.imread("a.png")[:, :208], (*times, 1)))
    data = """layer { name: "data" type: "ImageLabelListData" top: "data" top: "label"
        transform_param { mean_value: 128 }
        image_label_data_param { image_list_path: "x" label_list_path: "y" batch_size: 1 } }"""
    write("train.prototxt", data + net)
    log = shell("caffe predict -model train.prototxt -weights weights -output out b.ppm")
    assert "overlapping tiles" in log
    labels = np.array(Image.open("out/b_labels.png"))
    assert labels.size > 2**24
    assert (labels == np.tile(small[:, :208], times)).mean() > 0.9999


def test_a_net_that_looks_at_the_whole_image_is_named(predict):
    assert (
        '"norm" looks at the whole image'
        in predict(DOWN + layer("MVN", "b", "norm"), "-tile 64")[1]
    )


def test_labels_have_a_palette_and_overlays_a_legend(predict, write):
    labels, _ = predict(NETS["deconvolved"], "-nolegend")
    colours = cv2.imread("out/a_labels.png")
    plain = cv2.imread("out/a_overlay.png")
    np.testing.assert_allclose(plain, 0.55 * cv2.imread("a.png") + 0.45 * colours, atol=0.51)
    assert (
        len(np.unique(np.reshape(Image.open("out/a_labels.png").getpalette(), (-1, 3)), axis=0))
        == 256
    )

    names = write("names.txt", "sky\nroad\ncar\ntree\nsign\n")
    predict(NETS["deconvolved"], f"-nopalette -class_names {names}")
    np.testing.assert_array_equal(cv2.imread("out/a_labels.png", cv2.IMREAD_UNCHANGED), labels)
    changed = (cv2.imread("out/a_overlay.png") != plain).any(axis=(1, 2))
    assert changed[-1]
    assert not changed[:-30].any()

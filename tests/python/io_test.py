from pathlib import Path

import caffe
import numpy as np
import pytest
from caffe import io
from numpy.testing import assert_allclose, assert_array_equal
from pycaffe_clients import png

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 4), np.uint8)


def test_messages():
    for array in PIXELS, PIXELS / 4:
        datum = io.array_to_datum(array, label=7)
        assert (datum.label, bool(datum.data)) == (7, array.dtype == np.uint8)
        assert_array_equal(io.datum_to_array(datum), array)
    with pytest.raises(ValueError, match="shape"):
        io.array_to_datum(PIXELS[0])
    blob = io.array_to_blobproto(PIXELS, diff=PIXELS / 2)
    assert_array_equal(io.blobproto_to_array(blob, return_diff=True), PIXELS / 2)
    old = io.caffe_pb2.BlobProto(num=1, channels=6, height=8, width=4, raw_data_type="FLOAT16")
    old.raw_data = PIXELS.astype("<f2").tobytes()
    assert_array_equal(io.blobproto_to_array(old), PIXELS[None])


def test_loading_images():
    for channels in 3, 4:
        assert_allclose(io.load_image(png(PIXELS[:, :, :channels])), PIXELS[:, :, :3] / 255, 1e-6)
    grey = PIXELS[:, :, :1]
    assert_allclose(io.load_image(png(grey)), grey.repeat(3, 2) / 255, 1e-6)
    assert_allclose(io.load_image(png(grey), color=False), grey / 255, 1e-6)
    with pytest.raises(RuntimeError, match="missing"):
        io.load_image("missing.png")


def test_loading_keeps_16_bits():
    for channels in 1, 3:
        deep = PIXELS[:, :, :channels].astype(np.uint16) * 201
        assert_allclose(io.load_image(png(deep))[:, :, :channels], deep / 65535, 1e-6)


@pytest.mark.parametrize("kind", ["bmp", "ppm", "tif", "webp"])
def test_loading_other_formats(kind):
    cv2 = pytest.importorskip("cv2")
    if not (Path(caffe.__file__).parents[2] / "lib/libcaffe_imgcodecs.so").exists():
        pytest.skip("no imgcodecs")
    cv2.imwrite(f"image.{kind}", PIXELS[:, :, 2::-1])
    assert_allclose(io.load_image(f"image.{kind}"), PIXELS[:, :, :3] / 255, 1e-6)


def test_resizing_and_cropping():
    assert_array_equal(io.resize_image(PIXELS[:1, :1, :3], (2, 1)), PIXELS[[0, 0], :1, :3])
    with pytest.raises(ValueError, match="0 to 5"):
        io.resize_image(PIXELS, (3, 4), 6)
    crops = io.oversample([PIXELS], (2, 4))
    assert_array_equal(crops[1], PIXELS[:2, 4:])
    assert_array_equal(crops[9], PIXELS[2:4, 5:1:-1])


def test_the_transformer():
    transformer = io.Transformer({"data": (1, 3, 6, 8)})
    transformer.set_transpose("data", (2, 0, 1))
    transformer.set_channel_swap("data", (1, 2, 0))
    transformer.set_raw_scale("data", 2)
    transformer.set_mean("data", np.arange(3).repeat(4).reshape(3, 2, 2))
    transformer.set_input_scale("data", 0.5)
    image = PIXELS[:, :, :3].astype(np.float32)
    item = transformer.preprocess("data", image)
    assert_array_equal(image, PIXELS[:, :, :3])
    assert_allclose(item[1], image[:, :, 2] - 0.5)
    assert_allclose(transformer.deprocess("data", item), image)
    with pytest.raises(ValueError, match="3 channels"):
        transformer.set_mean("data", [1, 2])


def test_classifier_and_detector(write):
    text = """layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [4, 3, 4, 4] } } }
      layer { name: "y" type: "Pooling" bottom: "x" top: "y"
              pooling_param { pool: AVE global_pooling: true } }"""
    caffe.Net(write("net.prototxt", text), caffe.TEST).save("w")
    pixels = PIXELS[:, :, :3]
    images = [io.load_image(png(pixels))] * 2
    classifier = caffe.Classifier("net.prototxt", "w", (6, 8), raw_scale=255)
    central = classifier.predict(images, oversample=False)
    assert_allclose(central[1].ravel(), pixels[1:5, 2:6].mean((0, 1)), 1e-5)
    assert_allclose(
        classifier.predict(images)[1], io.oversample([pixels], (4, 4)).mean((0, 1, 2)), 1e-5
    )
    detector = caffe.Detector("net.prototxt", "w", raw_scale=255, context_pad=1)
    (found,) = detector.detect_windows([("image.png", [(0, 0, 2, 2)])])
    assert_allclose(found["prediction"], pixels[:3, :3].sum((0, 1)) / 16, 1e-5)

"""Random resizing, rotation, flips and scales, in each layer that loads images."""

import re
from pathlib import Path

import caffe
import cv2
import numpy as np
import pytest
from prototxt import edit, layer

SOURCES = {
    "ImageData": 'image_data_param { source: "classes.txt" }',
    "Data": 'data_param { source: "lmdb" batch_size: 1 }',
    "AnnotatedData": 'data_param { source: "boxes.txt" batch_size: 1 }',
    "DenseImageData": 'dense_image_data_param { source: "pairs.txt" batch_size: 1 }',
    "ImageSegData": 'image_data_param { source: "pairs.txt" label_type: PIXEL }',
    "ImageLabelListData": """image_label_data_param {
        image_list_path: "images.txt" label_list_path: "maps.txt" }""",
}
WITH_MAPS = ["DenseImageData", "ImageSegData", "ImageLabelListData"]


@pytest.fixture
def samples(write, shell):
    """An image of 60 x 40, with a white object off its centre, which is class 1."""
    labels = np.zeros((40, 60), np.uint8)
    labels[8:20, 10:30] = 1
    cv2.imwrite("map.png", labels)
    cv2.imwrite("a.png", np.dstack([50 + 200 * labels] * 3))
    write("a.txt", "1 10 8 30 20")
    lists = {"classes": "a.png 0", "boxes": "a.png a.txt", "pairs": "a.png map.png"}
    for name, line in (lists | {"images": "a.png", "maps": "map.png"}).items():
        write(f"{name}.txt", line)
    shell("convert_imageset ./ classes.txt lmdb")

    def samples(kind, fields, count=20):
        text = layer(kind, "", "in", f"{SOURCES[kind]} transform_param {{ {fields} }}", "x y")
        net = caffe.Net(write("net.prototxt", text), caffe.TRAIN)
        return [
            (out["x"][0].copy(), out["y"].copy()) for out in (net.forward() for _ in range(count))
        ]

    return samples


@pytest.mark.parametrize("kind", SOURCES)
def test_random_sizes(kind, samples):
    def sizes(fields):
        return np.array([image.shape[1:] for image, _ in samples(kind, fields)]).T

    rows, columns = sizes("img_rand_resize_lower: 20 img_rand_resize_upper: 30")
    assert 20 <= rows.min() < rows.max() <= 30
    np.testing.assert_allclose(columns, 1.5 * rows, atol=0.5)

    ratio = "rand_resize_ratio_lower: 2 rand_resize_ratio_upper: 3"
    rows, columns = sizes(f"{ratio} allow_upscale: true")
    assert set(rows) == {40}
    assert 80 <= columns.min() < columns.max() <= 120
    assert set(sizes(ratio)[1]) == {60}

    rows, columns = sizes("""vertical_stretch_lower: 0.5 vertical_stretch_upper: 0.5
        horizontal_stretch_lower: 1 horizontal_stretch_upper: 2 allow_upscale: true""")
    assert set(rows) == {20}
    assert 60 <= columns.min() < columns.max() <= 120

    rows, columns = sizes("vertical_stretch_lower: 0.1 crop_h: 30 crop_w: 50")
    assert (set(rows), set(columns)) == ({30}, {50})


@pytest.mark.parametrize("kind", SOURCES)
def test_flips_and_channel_scales(kind, samples):
    plain = samples(kind, "", 1)[0][0]
    seen = {image.tobytes() for image, _ in samples(kind, "vertical_flip: true")}
    assert seen == {plain.tobytes(), plain[:, ::-1].tobytes()}
    scaled = samples(kind, "mean_value: 10 scale: 0.5 channel_scale: [1, 2, 4]", 1)[0][0]
    np.testing.assert_array_equal(scaled, (plain - 10) * np.reshape([0.5, 1, 2], (3, 1, 1)))


@pytest.mark.parametrize("kind", WITH_MAPS)
def test_label_maps_follow_their_images(kind, samples):
    fields = """max_rotation: 40 vertical_flip: true mean_value: 150 crop_h: 30 crop_w: 44
                horizontal_stretch_lower: 0.8 interpolation_algo_down: INTER_NEAREST"""
    voids = []
    for image, labels in samples(kind, fields):
        expected = np.select([image[0] > 50, image[0] < -50], [1, 0], 255)
        is_plain = np.isin(image[0], [-100, 0, 100])  # and so not on an edge
        assert is_plain.mean() > 0.8
        assert (labels[0, 0] == expected)[is_plain].mean() > 0.995
        voids.append((labels == 255).mean())
    assert 0 < np.mean(voids) < 0.3


def test_boxes_follow_their_images(samples):
    for image, rows in samples(
        "AnnotatedData", "max_rotation: 20 vertical_flip: true mirror: true"
    ):
        y, x = np.nonzero(image[0] > 150)
        drawn = [x.min(), y.min(), x.max() + 1, y.max() + 1]
        np.testing.assert_allclose(rows[0, 0, 0, 3:7] * [60, 40, 60, 40], drawn, atol=1.3)


def test_a_deploy_net_keeps_the_channel_scales(project, shell):
    edit("net.prototxt", "scale: 0.013", "scale: 0.013 channel_scale: [1, 2, 3] max_rotation: 30")
    shell("caffe train -solver solver.prototxt")
    trained = "-model net.prototxt -weights run_iter_4.caffemodel"
    shell(f"caffe convert {trained} -to bvlc -output deploy")
    shell(f"caffe predict {trained} -blobs data -output a 0.png")
    deployed = "-model deploy.prototxt -weights deploy.caffemodel"
    shell(f"caffe predict {deployed} -blobs data -output b 0.png")
    pixels = cv2.resize(cv2.imread("0.png"), (12, 10))[1:9, 2:10]
    expected = ((pixels - [90, 110, 130.5]) * 0.013 * [1, 2, 3]).transpose(2, 0, 1)
    for folder in "a", "b":
        np.testing.assert_allclose(np.load(f"{folder}/data.npy")[0], expected, atol=0.05)


@pytest.mark.parametrize("kind", ["ImageData", "AnnotatedData", "DenseImageData"])
def test_the_preview_draws_the_labels_on_augmented_samples(kind, samples, shell, write):
    samples(kind, "vertical_flip: true", 1)
    write("names.txt", "<b>ground</b>\nthing\n")
    assert "out/index.html" in shell(
        "caffe check -model net.prototxt -preview out -class_names names.txt"
    )
    pictures = [cv2.imread(path) for path in sorted(Path("out").glob("test_*.jpg"))]
    assert len(pictures) == 16
    assert len({picture.tobytes() for picture in pictures}) == 2
    assert np.ptp(pictures[0], axis=2).max() > 50  # the image itself is grey
    page = Path("out/index.html").read_text()
    assert len(re.findall("<img", page)) == 16
    assert "<b>ground" not in page

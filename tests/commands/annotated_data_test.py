"""AnnotatedData and the transforms, against OpenCV and against the objects that pictures show."""

import re
from pathlib import Path

import caffe
import cv2
import numpy as np
import pytest
from PIL import Image
from prototxt import conv, layer

HEIGHT, WIDTH = 90, 120
# Label, then corners. Each object fills its box, in the channel of its label.
OBJECTS = [(2, 12, 9, 60, 45), (1, 66, 54, 108, 81)]
WHOLE = [(1, 0, 0, WIDTH, HEIGHT)]
INTERPOLATIONS = ["LINEAR", "AREA", "NEAREST", "CUBIC", "LANCZOS4"]
WINDOWS = "sampler { min_scale: 0.3 min_aspect_ratio: 0.5 max_aspect_ratio: 2 }"
SAMPLER = f"batch_sampler {{ {WINDOWS} max_sample: 1 }}"
EXPAND = "expand_param { prob: 0.7 max_expand_ratio: 3 }"
DISTORT = """distort_param { brightness_prob: 0.5 brightness_delta: 32 random_order_prob: 0.5
    contrast_prob: 0.5 contrast_lower: 0.5 contrast_upper: 1.5 hue_prob: 0.5 hue_delta: 18
    saturation_prob: 0.5 saturation_lower: 0.5 saturation_upper: 1.5 }"""
PHOTO = cv2.blur(np.random.default_rng(1).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8), (2, 2))
# Each pixel says where it is.
RULER = np.dstack([*np.indices((HEIGHT, WIDTH))[::-1], np.ones((HEIGHT, WIDTH))]).astype(np.uint8)


def scene():
    picture = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for label, left, top, right, bottom in OBJECTS:
        picture[top:bottom, left:right, label] = 255
    return picture


def store(*samples):
    for i, (picture, objects) in enumerate(samples):
        cv2.imwrite(f"{i}.png", picture)
        Path(f"{i}.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in objects))
    Path("list").write_text("".join(f"{i}.png {i}.txt\n" for i in range(len(samples))))


def resize(height, width, more=""):
    return f"resize_param {{ height: {height} width: {width} {more} }}"


def annotated(transform="", samplers="", batch=1, source="list"):
    settings = f"""data_param {{ source: "{source}" batch_size: {batch} }}
        transform_param {{ {transform} }} annotated_data_param {{ {samplers} }}"""
    return layer("AnnotatedData", "", "data", settings, "data label")


def batches(text, count=1, phase=caffe.TRAIN):
    """Pairs of channels-last pictures and labels."""
    Path("net").write_text(text)
    net = caffe.Net("net", phase)
    for _ in range(count):
        net.forward()
        yield net.blobs["data"].data.transpose(0, 2, 3, 1).copy(), net.blobs["label"].data.copy()


def samples(*settings, count=1, phase=caffe.TRAIN):
    """Pairs of a picture and its rows."""
    return [(data[0], rows[0, 0]) for data, rows in batches(annotated(*settings), count, phase)]


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def in_pixels(row, picture):
    return row[3:7] * np.tile(picture.shape[1::-1], 2)


def test_rows_are_exact_and_odd_pictures_load(shell):
    odd = [(1, 5, 5, 5, 5), (2, -12, 45, 60, 180)]
    store((PHOTO, OBJECTS), (PHOTO[..., 0], []), (PHOTO, odd), (PHOTO, []), (PHOTO, []))
    shell("convert_annoset -anno_type detection -label_type txt ./ list raw")
    shell("convert_annoset -anno_type detection -label_type txt -encoded ./ list encoded")
    expected = [
        [0, 2, 0, 0.1, 0.1, 0.5, 0.5, 0],
        [0, 1, 0, 0.55, 0.6, 0.9, 0.9, 0],
        [2, 2, 0, 0, 0.5, 0.5, 1, 0],
    ]
    for source in "list", "raw", "encoded":
        [(data, rows)] = batches(annotated(batch=3, source=source))
        np.testing.assert_allclose(rows, [[expected]], atol=1e-6)
        np.testing.assert_array_equal(data[:2], [PHOTO, PHOTO[..., [0, 0, 0]]])
    np.testing.assert_array_equal(samples(count=2)[1][1], np.full((1, 8), -1))


def test_a_grey_database_has_one_channel_unless_colour_is_asked_for(shell):
    store((PHOTO[..., 0], OBJECTS))
    shell("convert_annoset -anno_type detection -label_type txt -gray ./ list db")
    for transform, channels in {"": 1, "force_color: true": 3, "mean_value: [1, 2, 3]": 3}.items():
        text = annotated(f"{transform} {DISTORT} {EXPAND} {resize(8, 9)}", SAMPLER, 8, "db")
        assert next(batches(text))[0].shape == (8, 8, 9, channels)


def test_records_without_an_annotation_type_give_class_numbers(shell, write):
    store((PHOTO, []))
    write("classes", "0.png 4\n0.png 7\n")
    shell("convert_annoset ./ classes db")
    [(_, labels)] = batches(annotated(resize(8, 8), SAMPLER, 2, "db"))
    assert labels.tolist() == [[[[4]]], [[[7]]]]
    [(_, labels)] = batches(annotated("", "anno_type: BBOX", 2, "db"))
    assert labels.tolist() == [[[[-1] * 8]]]


@pytest.mark.parametrize("mode", ["WARP", "FIT_SMALL_SIZE", "FIT_LARGE_SIZE_AND_PAD"])
def test_boxes_frame_their_objects(mode):
    store((scene(), OBJECTS))
    resizing = resize(100, 140, f"resize_mode: {mode} interp_mode: [{', '.join(INTERPOLATIONS)}]")
    transform = f"{EXPAND} {resizing} crop_h: 90 crop_w: 110 mirror: true"
    seen = 0
    for picture, rows in samples(transform, SAMPLER, count=100):
        for label in 1, 2:
            mask, own = picture[..., label] > 127, rows[rows[:, 1] == label]
            if mask.any() and min(np.diff(extent(mask).reshape(2, 2), axis=0)[0]) > 6:
                np.testing.assert_allclose(in_pixels(own[0], picture), extent(mask), atol=3)
                seen += 1
    assert seen > 100


@pytest.mark.parametrize("name", INTERPOLATIONS)
@pytest.mark.parametrize("size", [(31, 47), (200, 100)])
def test_resizing_is_opencvs_even_of_a_canvas(name, size):
    store((PHOTO, WHOLE))
    resizing = resize(*size, f"interp_mode: {name}")

    def error(picture, original):
        expected = cv2.resize(original, size[::-1], interpolation=getattr(cv2, f"INTER_{name}"))
        return np.abs(picture - expected).max()

    assert error(samples(resizing)[0][0], PHOTO) <= 1  # OpenCV's releases round differently
    mean = [9, 99, 199]
    transform = f"{EXPAND} random_seed: 1 mean_value: {mean}"
    canvases = samples(transform, SAMPLER, count=12)
    results = samples(f"{transform} {resizing}", SAMPLER, count=12)
    for (canvas, _), (picture, _) in zip(canvases, results, strict=True):
        assert error(picture + mean, np.uint8(canvas + mean)) <= 1


@pytest.mark.parametrize(
    ("mode", "border"),
    {"CONSTANT pad_value: 7": "constant", "MIRRORED": "reflect", "REPEAT_NEAREST": "edge"}.items(),
)
def test_padding_is_floored_for_pixels_only(mode, border):
    store((PHOTO, WHOLE))
    more = f"resize_mode: FIT_LARGE_SIZE_AND_PAD pad_mode: {mode}"
    [(picture, rows)] = samples(resize(50, 50, more))
    value = {"constant_values": 7} if border == "constant" else {}
    expected = np.pad(cv2.resize(PHOTO, (50, 37)), [(6, 7), (0, 0), (0, 0)], border, **value)
    np.testing.assert_allclose(picture, expected, atol=1)
    np.testing.assert_allclose(in_pixels(rows[0], picture), [0, 6.25, 50, 43.75], atol=1e-4)


def test_covering_can_give_boxes_in_other_units():
    store((PHOTO, WHOLE))
    more = "resize_mode: FIT_SMALL_SIZE height_scale: 100 width_scale: 200"
    [(picture, rows)] = samples(resize(50, 50, more))
    assert picture.shape == (50, 66, 3)
    np.testing.assert_allclose(rows[0, 3:7], [0, 0, 0.33, 0.5], atol=1e-6)


def test_expansion_draws_its_ratio_and_place():
    store((RULER, WHOLE))
    ratios, places = [], []
    for picture, rows in samples(f"{EXPAND} mean_value: 50", count=200):
        left, top, right, bottom = box = extent(picture[..., 2] != 0)
        np.testing.assert_array_equal(picture[top:bottom, left:right] + 50, RULER)
        np.testing.assert_allclose(in_pixels(rows[0], picture), box, atol=1e-3)
        if picture.shape != RULER.shape:
            ratios.append(picture.shape[1] / WIDTH)
            places.append(left / (picture.shape[1] - WIDTH))
    assert 120 < len(ratios) < 160
    np.testing.assert_allclose(np.percentile(ratios, [0, 50, 100]), [1, 2, 3], atol=0.2)
    np.testing.assert_allclose(np.percentile(places, [0, 50, 100]), [0, 0.5, 1], atol=0.1)


def window_and_object(picture):
    """The window that a picture of the ruler shows, and its overlaps with the first object."""
    window = np.r_[picture[0, 0, :2], picture[-1, -1, :2] + 1]
    box = np.array(OBJECTS[0][1:])
    shared = (np.minimum(window, box)[2:] - np.maximum(window, box)[:2]).clip(0).prod()
    area, box_area = ((each[2:] - each[:2]).prod() for each in (window, box))
    return window, {
        "jaccard_overlap": shared / (area + box_area - shared),
        "sample_coverage": shared / area,
        "object_coverage": shared / box_area,
    }


def test_a_window_meets_every_kind_of_bound():
    store((RULER, OBJECTS[:1]))
    bounds = {"jaccard_overlap": (0.2, 0.5), "sample_coverage": (0.3, 0.6)}
    bounds["object_coverage"] = (0.5, 0.8)
    text = " ".join(f"min_{name}: {low} max_{name}: {high}" for name, (low, high) in bounds.items())
    sampler = f"batch_sampler {{ {WINDOWS} sample_constraint {{ {text} }} max_trials: 2000 }}"
    for picture, _ in samples("", sampler, count=50):
        for name, overlap in window_and_object(picture)[1].items():
            assert bounds[name][0] - 0.04 < overlap < bounds[name][1] + 0.04  # whole pixels


def test_each_accepted_window_is_as_likely():
    store((RULER, OBJECTS))
    samplers = """batch_sampler { max_trials: 1 }
        batch_sampler { sampler { min_scale: 0.5 max_scale: 0.5 } max_sample: 3 }
        batch_sampler { sampler { min_scale: 0.1 max_scale: 0.1 } use_original_image: false }
        batch_sampler { sampler { min_scale: 0.1 max_scale: 0.1 }
                        sample_constraint { min_jaccard_overlap: 0.9 } }"""
    shapes = [picture.shape[:2] for picture, _ in samples("", samplers, count=1000)]
    assert set(shapes) == {(90, 120), (45, 60)}
    assert 205 < shapes.count((90, 120)) < 295


@pytest.mark.parametrize("rule", ["", "emit_type: MIN_OVERLAP emit_overlap: 0.3"])
def test_emit_constraint(rule):
    store((RULER, OBJECTS[:1]))
    kept = []
    for picture, rows in samples(f"emit_constraint {{ {rule} }}", SAMPLER, count=100):
        window, overlaps = window_and_object(picture)
        has_centre = window[0] <= 36 <= window[2] and window[1] <= 27 <= window[3]
        kept.append(rows[0, 0] == 0)
        assert kept[-1] == (overlaps["object_coverage"] > 0.3 if rule else has_centre)
    assert 10 < sum(kept) < 90


def scaled(picture, factor=1.0, offset=0):
    return np.uint8(np.rint(picture * np.float32(factor) + offset).clip(0, 255))


def in_hsv(picture, channel, **change):
    hsv = cv2.cvtColor(picture, cv2.COLOR_BGR2HSV)
    hsv[..., channel] = scaled(hsv[..., channel], **change)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)


@pytest.mark.parametrize(
    ("fields", "outcomes"),
    {
        "brightness_prob: 1 brightness_delta: 3": [scaled(PHOTO, offset=d) for d in range(-3, 4)],
        "hue_prob: 1 hue_delta: 2": [in_hsv(PHOTO, 0, offset=d) for d in range(-2, 3)],
        "random_order_prob: 1": [
            PHOTO[..., [a, b, 3 - a - b]] for a in range(3) for b in range(3) if a != b
        ],
        "contrast_prob: 1 contrast_lower: 1.75 contrast_upper: 1.75 "
        "saturation_prob: 0.5 saturation_lower: 0.25 saturation_upper: 0.25": [
            scaled(PHOTO, 1.75),
            in_hsv(scaled(PHOTO, 1.75), 1, factor=0.25),
            scaled(in_hsv(PHOTO, 1, factor=0.25), 1.75),
        ],
    }.items(),
    ids=["brightness", "hue", "channels", "contrast and saturation"],
)
def test_distortion_has_these_outcomes(fields, outcomes):
    store((PHOTO, OBJECTS))
    [(pictures, _)] = batches(annotated(f"distort_param {{ {fields} }}", batch=60))
    errors = np.array([np.abs(pictures - each).max(axis=(1, 2, 3)) for each in outcomes])
    assert errors.min(axis=0).max() <= 2  # OpenCV's releases round HSV differently
    assert len({picture.tobytes() for picture in pictures}) == len(outcomes)


def with_luma(change):
    picture = cv2.cvtColor(PHOTO, cv2.COLOR_BGR2YCrCb)
    picture[..., 0] = change(picture[..., 0])
    return cv2.cvtColor(picture, cv2.COLOR_YCrCb2BGR)


NOISES = {
    "decolorize: true": cv2.cvtColor(PHOTO, cv2.COLOR_BGR2GRAY)[..., None].repeat(3, 2),
    "gauss_blur: true": cv2.GaussianBlur(PHOTO, (7, 7), 1.5),
    "hist_eq: true": with_luma(cv2.equalizeHist),
    "clahe: true": with_luma(cv2.createCLAHE(4).apply),
    "jpeg: 20": cv2.imdecode(cv2.imencode(".jpg", PHOTO, [cv2.IMWRITE_JPEG_QUALITY, 20])[1], 1),
    "erode: true": cv2.erode(PHOTO, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))),
    "posterize: true inverse: true": 255 - (PHOTO // 64 * 64 + 32),
    "convert_to_hsv: true": cv2.cvtColor(PHOTO, cv2.COLOR_BGR2HSV),
    "convert_to_lab: true": cv2.cvtColor(PHOTO, cv2.COLOR_BGR2Lab),
}


def test_noise():
    store((PHOTO, OBJECTS))
    for fields, expected in NOISES.items():
        for picture, _ in samples(f"noise_param {{ {fields} }}", count=2):  # the second is cached
            np.testing.assert_allclose(picture, expected, atol=1, err_msg=fields)
    speckles = "saltpepper: true saltpepper_param { fraction: 0.1 value: [1, 2, 3] }"
    [(picture, _)] = samples(f"noise_param {{ {speckles} }}")
    changed = (picture != PHOTO).any(axis=2)
    assert 0.09 < changed.mean() <= 0.1
    assert (picture[changed] == [1, 2, 3]).all()


def test_label_maps_move_with_their_images(write):
    store((scene(), []))
    cv2.imwrite("map.png", np.uint8(scene().argmax(axis=2)))
    resizing = resize(60, 60, "resize_mode: FIT_LARGE_SIZE_AND_PAD interp_mode: NEAREST")
    settings = f"""dense_image_data_param {{ source: "{write("pairs", "0.png map.png")}"
        batch_size: 30 mirror: true }} transform_param {{ {EXPAND} {resizing} crop_h: 56 crop_w: 50
        distort_param {{ brightness_prob: 1 brightness_delta: 9 }} }}"""
    [(pictures, maps)] = batches(layer("DenseImageData", "", "data", settings, "data label"))
    assert maps.shape == (30, 1, 56, 50)
    assert set(np.unique(maps)) == {0, 1, 2, 255}
    np.testing.assert_array_equal(maps[:, 0] % 255, pictures.argmax(axis=3))
    assert not pictures[maps[:, 0] == 255].any()


@pytest.mark.parametrize(
    ("transform", "sampler"),
    [
        ("", "sampler { min_scale: 1e-30 max_scale: 1e-30 }"),
        ("", "sampler { min_scale: 0.01 min_aspect_ratio: 1e-6 max_aspect_ratio: 1e6 }"),
        ("", "sample_constraint { min_jaccard_overlap: 2 } max_trials: 4294967295"),
        ("expand_param { max_expand_ratio: 30 }", WINDOWS),
    ],
)
def test_extreme_settings_load(transform, sampler):
    store((PHOTO, OBJECTS), (PHOTO[:1, :1], []))
    resizing = resize(9, 9, f"interp_mode: [{', '.join(INTERPOLATIONS)}]")
    text = annotated(f"{transform} {DISTORT} {resizing}", f"batch_sampler {{ {sampler} }}", 8)
    [(pictures, rows)] = batches(text)
    assert pictures.shape == (8, 9, 9, 3)
    assert np.isfinite(rows).all()


@pytest.mark.parametrize(
    ("transform", "sampler", "message"),
    [
        ("", "sampler { min_scale: 0 }", "min_scale must be above 0"),
        ("", "sampler { max_scale: 0.5 }", "min_scale 1 exceeds max_scale 0.5"),
        ("expand_param { max_expand_ratio: 1e9 }", "", "from 1 to 100"),
        ("expand_param { max_expand_ratio: 0.5 }", "", "max_expand_ratio is 0.5"),
        ("resize_param { height: 4 }", "", "width"),
        (resize(9, 9, "resize_mode: FIT_SMALL_SIZE"), "", "batch_size 1"),
        (resize(9, 9, "resize_mode: FIT_LARGE_SIZE_AND_PAD pad_value: [1, 2]"), "", "pad_value"),
        ("crop_h: 4", "", "both crop_h and crop_w"),
        ("crop_h: 4 crop_w: 400", "", "120x90, smaller than the crop of 400x4"),
    ],
)
def test_bad_settings_are_named(transform, sampler, message):
    store((PHOTO, OBJECTS))
    with pytest.raises(RuntimeError, match=f"net:.*{message}"):
        next(batches(annotated(transform, f"batch_sampler {{ {sampler} }}", 2)))


def detector(source, output):
    """It has one prior, the middle half of its input, and does not move that."""
    prior = "prior_box_param { min_size: 4 img_size: 8 step: 8 }"
    return (
        source
        + layer("Pooling", "data", "mean", "pooling_param { pool: AVE global_pooling: true }")
        + layer("Convolution", "mean", "loc", "convolution_param { num_output: 4 kernel_size: 1 }")
        + conv("mean", "conf", "num_output: 2 kernel_size: 1")
        + layer("PriorBox", "mean data", "priors", prior)
        + output
    )


LOSS = layer(
    "MultiBoxLoss", "loc conf priors label", "loss", "multibox_loss_param {num_classes: 2}"
)
FOUND = layer("Softmax", "conf", "odds") + layer(
    "DetectionOutput", "loc odds priors", "found", "detection_output_param { num_classes: 2 }"
)
SOLVER = """net: "net" base_lr: 1e-5 lr_policy: "fixed" max_iter: 6 snapshot: 3 random_seed: 1
    snapshot_prefix: "run" solver_mode: CPU"""


def test_training_repeats_resumes_and_warns_of_unknown_classes(shell, write):
    store((PHOTO, OBJECTS), (scene(), WHOLE), (PHOTO[..., 0], []))
    resizing = resize(20, 20, f"interp_mode: [{', '.join(INTERPOLATIONS)}]")
    write("net", detector(annotated(f"{DISTORT} {EXPAND} {resizing}", SAMPLER, 4), LOSS))
    weights = set()
    for flags in "-threads 1 -cache_mb 0", "-threads 1", "-threads 1 -snapshot run_iter_3*state":
        log = shell(f"caffe train -solver {write('solver', SOLVER)} {flags}")
        assert len(re.findall(r"label 2 is outside the valid range 0 to 1, in \S*0.png", log)) == 1
        weights.add(Path("run_iter_6.caffemodel").read_bytes())
    assert len(weights) == 1


def test_check_reads_every_box(shell, write):
    store((PHOTO, OBJECTS[1:] * 2), (PHOTO, [(1, 5, 5, 5, 5)]), (PHOTO, [(1, 9, 9, 130, 20)]))
    write("net", detector(annotated("crop_h: 40 crop_w: 40", batch=2), LOSS))
    report = shell("caffe check -model net")
    assert re.search(r"1 +4 +100.00% +3\n", report)
    assert re.search(r"1 object with a box of no area.*1.png", report)
    assert re.search(r"1 object with a box that reaches outside.*2.png", report)

    store((PHOTO, OBJECTS), (cv2.resize(PHOTO, (200, 200)), OBJECTS))
    write("net", detector(annotated("crop_h: 40 crop_w: 40", SAMPLER, 2), LOSS))
    report = shell("caffe check -model net", 1)
    assert re.search(r"0.png.*smaller than the crop of 40x40", report)
    assert re.search(r"label 2 is outside the valid range 0 to 1, in \S*1.png", report)


@pytest.mark.parametrize(
    ("transform", "box"),
    {
        resize(30, 50): "30 22 90 68",
        resize(40, 40, "resize_mode: FIT_LARGE_SIZE_AND_PAD pad_value: 9"): "30 15 90 75",
        resize(30, 30, "resize_mode: FIT_SMALL_SIZE")
        + "noise_param { inverse: true }": "30 22 90 68",
        resize(45, 60) + "crop_h: 25 crop_w: 40": "40 32 80 58",
        "crop_h: 40 crop_w: 80": "40 35 80 55",
    }.items(),
)
def test_predict_prepares_pictures_as_a_test_does(shell, write, transform, box):
    store((PHOTO, OBJECTS))
    transform += " mean_value: [9, 99, 199] scale: 0.01"
    [(expected, _)] = samples(transform, phase=caffe.TEST)
    caffe.Net(write("net", detector(annotated(transform), FOUND)), caffe.TEST).save("weights")
    varied = annotated(f"{transform} {DISTORT} {EXPAND} mirror: true", SAMPLER, source="absent")
    write("net", detector(varied, FOUND))
    shell("caffe convert -model net -weights weights -to jacinto-0.17 -output deploy")
    for model in "net -weights weights", "deploy.prototxt -weights deploy.caffemodel":
        printed = shell(f"caffe predict -model {model} -min_score 0 -blobs data -output out 0.png")
        found = re.search(r"box (\d+) (\d+) (\d+) (\d+)", printed).groups()
        np.testing.assert_allclose(np.float32(found), np.float32(box.split()), atol=1)
        np.testing.assert_allclose(
            np.load("out/data.npy")[0].transpose(1, 2, 0), expected, atol=1e-6
        )


def test_predict_cuts_the_padding_off_a_label_map(shell, write):
    store((scene() | np.uint8([1, 0, 0]), []))  # so that no scores tie
    resizing = resize(60, 40, "resize_mode: FIT_LARGE_SIZE_AND_PAD")
    settings = f"""image_data_param {{ source: "{write("classes", "0.png 0")}" }}
        transform_param {{ {resizing} }}"""
    text = layer("ImageData", "", "data", settings) + layer("Scale", "data", "scores")
    caffe.Net(write("net", text), caffe.TEST).save("weights")
    shell("caffe predict -model net -weights weights -output out 0.png")
    np.testing.assert_array_equal(Image.open("out/0_labels.png"), scene().argmax(axis=2))

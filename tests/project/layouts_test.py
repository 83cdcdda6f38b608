"""`caffe init` and the converters on folders as people have them."""

import re
import shutil
from pathlib import Path

import caffe
import folders
import numpy as np
import pytest
from folders import COUNT, NAMES, coco, images, in_colour, masks, place, voc, yolo
from PIL import Image, ImageFilter


def number_in(path):
    return int(re.findall(r"\d+", path.replace("2017", "").replace("8bit", ""))[-1])


def validation_batches(count):
    net = caffe.Net("project/train_val.prototxt", caffe.TEST)
    return [net.forward(blobs=["label"])["label"].copy() for _ in range(count)]


def class_names():
    return Path("project/lists/classes.txt").read_text().splitlines()


@pytest.mark.parametrize(
    "pattern",
    [
        "{name}/{i}.jpg",
        "{split}/{name}/IMG {i}.JPG",
        "{name}/{split}/{i}, copy.Png",
        "my photos/seg_{split}/seg_{split}/{name}/it's {i}.jpeg",
    ],
)
def test_class_folders(pattern, init, listed):
    images(pattern)
    folders.clutter()
    assert "W" not in {line[0] for line in init().splitlines() if re.match(r"\w\d{4} ", line)}
    assert class_names() == sorted(NAMES)
    train, val = listed("train"), listed("val")
    assert sorted(number_in(path) for path, _ in train + val) == list(range(COUNT))
    assert all(
        class_names()[int(label)] == NAMES[number_in(path) % 2] for path, label in train + val
    )
    assert len(val) == (3 if "{split}" in pattern else 2)
    assert {label for _, label in val} == {"0", "1"}
    assert validation_batches(1)[0][:2].tolist() == [int(label) for _, label in val[:2]]


@pytest.mark.parametrize(
    "names",
    [
        ("train", "car"),
        ("mask", "no_mask"),
        ("with_mask", "bare"),
        ("toy train", "goods train"),
        ("car", "train", "test tube"),
    ],
)
def test_classes_with_misleading_names(names, init):
    for name in names:
        images(name + "/{i}.png")
    init()
    assert class_names() == sorted(names)


def test_class_folders_with_oddities(init):
    images("{split}/{name}/{i}.jpg")
    place("val/blue").rename(place("val/Blue"))
    Image.new("L", (9, 9)).save(place("train/blue/1.png"))  # as a mask would lie beside 1.jpg
    place("train/blue/2.gif").write_text("")
    assert re.search("must first be converted.*2.gif", init())
    assert class_names() == sorted(NAMES)


def test_a_classifier_leaves_out_the_masks(init):
    images("{name}/{i}.png")
    masks("{name}/{i}_mask.png")
    assert "8 images for training" in init("-task classify")


MASK_LAYOUTS = [
    ("frames/frame_00{i}.jpg", "masks/mask-{i}.png"),
    ("images/{i}.jpg", "masks/{i}.png"),
    ("{split}/Images/a {i}.JPG", "{split}/Labels/A {i}.PNG"),
    ("img_dir/{split}/{i}.jpg", "ann_dir/{split}/{i}_L.png"),
    ("{split}/{i}.png", "{split}annot/{i}.png"),
    ("{i}.png", "{i}_mask.png"),
    ("all/{i}.png", "all/{i}_p.png"),
    ("{i}.jpg", "{i}.png"),
    ("images/img_{i}.jpg", "gt/mask_{i}.png"),
    ("images/{i}.jpg", "masks/{i}.jpg.png"),
    ("case {i}/image.png", "case {i}/mask.png"),
    (
        "leftImg8bit/{split}/town/t_{i}_leftImg8bit.png",
        "gtFine/{split}/town/t_{i}_gtFine_labelIds.png",
    ),
    ("VOC/JPEGImages/{i}.jpg", "VOC/SegmentationClass/{i}.png"),
]


@pytest.mark.parametrize(("image", "mask"), MASK_LAYOUTS)
def test_masks_are_paired_by_name(image, mask, init, listed):
    images(image)
    masks(mask)
    if "labelIds" in mask or "Class" in mask:
        masks(mask.replace("labelIds", "color").replace("Class", "Object"), in_colour)
    folders.clutter()
    init()
    for split in "train", "val":
        numbers = [
            [number_in(path) for (path,) in listed(f"{split}_{kind}")]
            for kind in ("images", "labels")
        ]
        assert numbers[0] == numbers[1]
    assert len(listed("train_images")) == (7 if "{split}" in image else 8)
    np.testing.assert_array_equal(validation_batches(1)[0][0, 0], folders.labels(numbers[0][0]))
    assert not Path("project/masks").exists()


def blurred(classes):
    return in_colour(classes).filter(ImageFilter.GaussianBlur(0.7))


def with_own_palette(classes):
    return in_colour(classes).quantize(2)


# The file's ending, how it is painted, and a table of classes.
MASK_FORMS = {
    "colours": ("png", in_colour, None),
    "greys": ("png", lambda classes: Image.fromarray(127 * classes), None),
    "16 bits": ("png", lambda classes: Image.fromarray(1000 * classes.astype(np.uint16)), None),
    "palettes that differ": ("png", with_own_palette, None),
    "blurred": ("png", blurred, None),
    "jpeg": ("jpg", in_colour, None),
    "bmp": ("bmp", in_colour, None),
    "csv": ("png", in_colour, "name,r,g,b\nground,0,0,0\nred cell,200,30,30\nblue, 30, 30, 220"),
    "cvat": (
        "png",
        in_colour,
        "# label:color\nground:0,0,0::\nred cell:200,30,30::\nblue:30,30,220::",
    ),
    "palette and csv": (
        "png",
        with_own_palette,
        "ground,0,0,0\nred cell,200,30,30\nblue,30,30,220",
    ),
    "dark greys": ("png", lambda classes: Image.fromarray(20 * classes), None),
    "floats": ("tif", lambda classes: Image.fromarray(classes.astype(np.float32)), None),
    "from 1": ("png", lambda classes: Image.fromarray(classes + 1), "ground\nred cell\nblue"),
    "labelme": ("png", Image.fromarray, "__ignore__\nground\nred cell\nblue"),
    "names": ("png", Image.fromarray, "ground\r\nred cell\r\nblue\r\n"),
    "numbered names": (
        "png",
        Image.fromarray,
        "Pixel Value, Class\n2, blue\n0, ground\n1, red cell",
    ),
    "more columns": (
        "png",
        Image.fromarray,
        'id,kind,Class Name\n0,none,ground\n1,"cell, round",red cell\n2,cell, blue',
    ),
}


@pytest.mark.parametrize("form", MASK_FORMS)
def test_each_value_of_the_masks_becomes_a_class(form, init, listed, shell):
    ending, paint, table = MASK_FORMS[form]
    images("{split}/images/{i}.png")
    masks("{split}/masks/{i}." + ending, paint)
    if table:
        place("classes.csv").write_text(table)
    init()
    assert len(class_names()) == 3
    found = np.array(validation_batches(3))[:, 0, 0]
    expected = np.array([folders.labels(i) for i in range(7, 10)])
    if table:
        assert class_names() == ["ground", *NAMES]
    elif paint in (in_colour, blurred, with_own_palette):
        expected = np.uint8([0, 2, 1])[expected]  # colours are in the order of their R, G and B
    assert (found == expected).mean() >= (0.97 if form in ("jpeg", "blurred") else 1)

    shell("convert_image_labels -split val data images_lmdb labels_lmdb")
    Path("net.prototxt").write_text("""layer { name: "in" type: "Data" top: "maps"
        data_param { source: "labels_lmdb" batch_size: 3 } }""")
    np.testing.assert_array_equal(
        caffe.Net("net.prototxt", caffe.TEST).forward()["maps"][:, 0], found
    )


@pytest.mark.parametrize("table", ["a 1\na 2\na 3", "id,name\n2,a 3\n0,a 1\n1,a 2"])
def test_names_may_have_numbers(table, init):
    images("images/{i}.png")
    masks("masks/{i}.png")
    place("classes.txt").write_text(table)
    init()
    assert class_names() == ["a 1", "a 2", "a 3"]


def in_alpha(classes):
    return Image.fromarray(np.uint8([0, 0, 0, 255]) * (classes > 0)[..., None])


def as_1_or_255(classes):
    return Image.fromarray(np.uint8([0, 1, 255])[classes])


@pytest.mark.parametrize("paint", [in_alpha, as_1_or_255])
def test_other_binary_masks(paint, init):
    images("{split}/images/{i}.png")
    masks("{split}/masks/{i}.png", paint)
    init()
    expected = [folders.labels(i) > 0 for i in (7, 8)]
    np.testing.assert_array_equal(np.array(validation_batches(2))[:, 0, 0], expected)


@pytest.mark.parametrize("mode", ["L", "1", "RGB"])
def test_white_is_the_foreground_of_a_binary_mask(mode, init):
    images("{split}/images/{i}.png")
    masks("{split}/masks/{i}.png", lambda classes: Image.fromarray(classes > 0).convert(mode))
    init()
    assert class_names() == ["background", "foreground"]
    np.testing.assert_array_equal(validation_batches(1)[0][0, 0], folders.labels(7) > 0)


def with_names(file, text):
    return lambda: place(file).write_text(text)


YAML = with_names("data.yaml", f"names: {NAMES}")
BOX_LAYOUTS = {
    "voc": ["JPEGImages/{i}.jpg", lambda: voc("Annotations/{i}.xml")],
    "voc beside": ["{split}/a b{i}.JPG", lambda: voc("{split}/a b{i}.XML")],
    "ultralytics": ["images/{split}/{i}.jpg", lambda: yolo("labels/{split}/{i}.txt"), YAML],
    "other yaml": [
        "{split}/images/{i}.jpg",
        lambda: yolo("{split}/labels/{i}.txt"),
        with_names("cells.yaml", f"names: {NAMES}"),
    ],
    "darknet": [
        "obj/{i}.jpg",
        lambda: yolo("obj/{i}.txt"),
        with_names("obj.names", "\n".join(NAMES)),
    ],
    "labelImg": ["{i}.jpg", lambda: yolo("{i}.txt"), with_names("classes.txt", "\n".join(NAMES))],
    "coco": [
        "{split}2017/{i}.jpg",
        lambda: coco("annotations/instances_{split}2017.json", "{i}.jpg"),
        lambda: coco("annotations/person_keypoints_{split}2017.json", "{i}.jpg"),
        with_names("annotations/captions.json", '{"images": [], "annotations": [{"image_id": 1}]}'),
    ],
    "roboflow": ["{split}/{i}.jpg", lambda: coco("{split}/_annotations.coco.json", "{i}.jpg")],
    "label studio": ["images/{i}.jpg", lambda: coco("result.json", "../../upload/{i}.jpg")],
    "one coco file": ["images/{i}.jpg", lambda: coco("result.json", "images\\{i}.jpg")],
}


@pytest.mark.parametrize("layout", BOX_LAYOUTS)
def test_boxes(layout, init, listed, shell):
    pattern, *writers = BOX_LAYOUTS[layout]
    images(pattern)
    for write in writers:
        write()
    folders.clutter()
    init()
    names = re.findall(r'display_name: "(.*)"', Path("project/lists/labelmap.prototxt").read_text())
    assert sorted(names[1:]) == sorted(NAMES)
    val = listed("val")
    assert len(val) == (3 if "{split}" in pattern else 2)
    for (path, _), row in zip(val, validation_batches(1)[0][0, 0], strict=False):
        assert names[int(row[1])] == NAMES[number_in(path) % 2]
        np.testing.assert_allclose(
            row[3:7] * [48, 32, 48, 32], folders.box(number_in(path)), atol=0.01
        )
    converted = shell("convert_annoset -split val data lmdb")
    assert f"Processed {len(val)} files" in converted
    assert f'Class 2 is "{names[2]}"' in converted


def test_splits_come_from_lists(init, listed):
    images("JPEGImages/{i}.jpg")
    voc("Annotations/{i}.xml")
    lists = {
        "trainval": "0\n1\n2\n3\n4\n5",
        "val": "4\r\n5\r\n",
        "test": "6 1 1\n7 2 1",
        "blue_val": "0 -1",
    }
    for name, text in lists.items():
        place(f"ImageSets/Main/{name}.txt").write_text(text)
    assert "Leaving out 2 images in none of those lists" in init()
    numbers = [[number_in(path) for path, _ in listed(split)] for split in ("train", "val", "test")]
    assert numbers == [[0, 1, 2, 3], [4, 5], [6, 7]]


def test_splits_come_from_ultralytics_file(init, listed):
    images("images/{name}/{i}.jpg")
    yolo("labels/{name}/{i}.txt")
    place("data.yaml").write_text(f"train: images/red cell\nval: [./images/blue]\nnames: {NAMES}")
    init()
    assert [number_in(path) for path, _ in listed("val")] == [1, 3, 5, 7, 9]


def test_bad_files_are_named_and_left_out(init, listed):
    images("images/{i}.png")
    masks("masks/{i}.png")
    place("images/1.png").write_bytes(place("images/1.png").read_bytes()[:100])
    place("masks/2.png").unlink()
    Image.new("L", (5, 5)).save(place("masks/3.png"))
    place("masks/4.png").write_text("")
    place("images/5.png").unlink()
    Image.new("F", Image.open(place("masks/5.png")).size).save(place("images/5.tif"))
    printed = init()
    for cause in (
        r"1\.png.*cut short",
        r'without a mask: "images/2\.png',
        r"3\.png is 5x5",
        r"4\.png.*empty",
        r"5\.tif.*holds floats",
    ):
        assert re.search(cause, printed)
    assert len(listed("train_images") + listed("val_images")) == COUNT - 5


# What is in the folder, the message, and the flags that settle it.
REFUSALS = [
    ([], "holds no images", None),
    ([lambda: images("{i}.jpg")], "no mask, VOC or YOLO file.*two or more class folders", None),
    (
        [lambda: images("images/{i}.jpg"), lambda: masks("masks/x9{i}y.png")],
        "no image has its name",
        None,
    ),
    (
        [lambda: images("images/{i}.jpg"), lambda: masks("masks/{i}.jpg")],
        "JPEG does not keep",
        None,
    ),
    (
        [lambda: images("images/{i}.jpg"), lambda: coco("a.json", "{i}.png")],
        "none is in the folder",
        None,
    ),
    (
        [
            lambda: images("images/{i}.jpg"),
            lambda: images("images/{i}.bmp"),
            lambda: voc("{i}.xml"),
        ],
        "may belong to",
        None,
    ),
    (
        [
            lambda: images("i/{i}.jpg"),
            lambda: masks("masks/{i}.png", in_colour),
            with_names("classes.txt", "a 0 0 0\nb 9 200 9"),
        ],
        "colour 30,30,220",
        None,
    ),
    (
        [lambda: images("images/{i}.jpg"), lambda: masks("masks/{i}.png"), lambda: voc("{i}.xml")],
        "both masks.*and boxes",
        "-task segment",
    ),
    (
        [
            lambda: images("images/{i}.jpg"),
            lambda: masks("masks/{i}.png"),
            lambda: masks("masks_old/{i}.png"),
        ],
        "ambiguous.*-labels",
        "-labels masks/",
    ),
    (
        [lambda: images("{i}.jpg"), lambda: voc("{i}.xml"), lambda: yolo("{i}.txt")],
        "ambiguous",
        "-labels .xml",
    ),
    ([lambda: images("A/{i}.png"), lambda: masks("B/{i}.png")], "look like masks", "-labels B/"),
]


@pytest.mark.parametrize(("writers", "message", "remedy"), REFUSALS)
def test_a_refusal_says_why(writers, message, remedy, init):
    place("notes.zip").write_text("")
    for write in writers:
        write()
    assert re.search(f"error: .*{message}", init(status=1))
    assert not Path("project").exists()
    if remedy:
        assert "8 images for training" in init(remedy)


def test_nothing_is_overwritten_and_a_project_is_no_data(init, shell):
    images("images/{i}.png")
    masks("masks/{i}.png", in_colour)
    init()
    assert "is in use" in init(status=1)
    shutil.move("project", "data/project")
    shell("cd data; caffe check -solver project/solver.prototxt -preview preview")
    assert "8 images for training" in init()


def test_converters_and_predict_take_the_folders(init, shell):
    images("{split}/{name}/{i}.png")
    assert "give -split train" in shell("convert_imageset data lmdb", status=1)
    assert "Processed 7 files" in shell("convert_imageset -split train data train_lmdb")
    assert "Processed 3 files" in shell("convert_imageset data/val val_lmdb")

    shutil.rmtree("data")
    images("images/{i}.PNG")
    masks("masks/{i}_mask.png", in_colour)
    assert "Processed 10 files" in shell("convert_image_labels data/images data/masks a b")
    init("-epochs 1")
    shell("caffe train -solver project/solver.prototxt")
    model = "-model project/train_val.prototxt -weights project/snapshots/net_best.caffemodel"
    for _ in range(2):
        assert "for 10 images" in shell(f"caffe predict {model} -output data/results data")

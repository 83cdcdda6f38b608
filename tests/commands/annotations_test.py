"""convert_annoset, create_label_map and get_image_size."""

import ctypes
import ctypes.util
import json
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from google.protobuf import text_format
from prototxt import layer

DETECT = "convert_annoset -anno_type detection"
MAPPED = f"{DETECT} -label_map_file map.prototxt"

# In a picture of 40x20, as a file has them, and then as a record has them.
MARKS = [("dog", 4, 2, 20, 10), ("café & bar", 0, 0, 40, 20), ("dog", 10.5, 5, 30, 15.25)]
STORED = [(2, 0, 0.1, 0.1, 0.5, 0.5), (2, 1, 0.2625, 0.25, 0.75, 0.7625), (1, 0, 0, 0, 1, 1)]
LABELS = {"café & bar": 1, "dog": 2}
IDS = {"café & bar": 7, "dog": 90}


def values(database):
    """The keys and values of a database, by LMDB's own library."""

    class Value(ctypes.Structure):
        _fields_ = (("size", ctypes.c_size_t), ("data", ctypes.c_void_p))

    read_only, no_lock, to_next = 0x20000, 0x400000, 8
    lmdb, at = ctypes.CDLL(ctypes.util.find_library("lmdb")), ctypes.byref
    environment, transaction, cursor = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    table, key, value = ctypes.c_uint(), Value(), Value()
    assert not (
        lmdb.mdb_env_create(at(environment))
        or lmdb.mdb_env_open(environment, bytes(Path(database)), read_only | no_lock, 0)
        or lmdb.mdb_txn_begin(environment, None, read_only, at(transaction))
        or lmdb.mdb_dbi_open(transaction, None, 0, at(table))
        or lmdb.mdb_cursor_open(transaction, table, at(cursor))
    )
    found = {}
    while lmdb.mdb_cursor_get(cursor, at(key), at(value), to_next) == 0:
        name = ctypes.string_at(key.data, key.size).decode()
        found[name] = ctypes.string_at(value.data, value.size)
    lmdb.mdb_cursor_close(cursor)
    lmdb.mdb_txn_abort(transaction)
    lmdb.mdb_env_close(environment)
    return found


def records(database="db"):
    return [caffe_pb2.AnnotatedDatum.FromString(value) for value in values(database).values()]


def assert_objects(record, expected):
    rows = [
        (group.group_label, it.instance_id, it.bbox.xmin, it.bbox.ymin, it.bbox.xmax, it.bbox.ymax)
        for group in record.annotation_group
        for it in group.annotation
    ]
    assert record.HasField("type")
    np.testing.assert_allclose(rows, expected, atol=1e-6)


def voc(marks=MARKS, size=(40, 20)):
    form = (
        "<object><name>\n {} </name><part><name>leg</name></part>\n<bndbox><xmin>{}</xmin>"
        "<ymin>{}</ymin><xmax>{}</xmax><ymax> {} </ymax></bndbox></object>\n"
    )
    objects = "".join(form.format(name.replace("&", "&amp;"), *box) for name, *box in marks)
    stated = "<size><width>{}</width><height>{}</height></size>\n".format(*size)
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotation>{stated}{objects}</annotation>'


def json_objects(**more):
    return [
        {"category_id": IDS[name], "bbox": [x, y, right - x, bottom - y], **more}
        for name, x, y, right, bottom in MARKS
    ]


def coco(**changed):
    parts = {
        "annotations": json_objects(image_id=139, segmentation=[[1, 2, 3, 4, 5, 6]]),
        "images": [
            {"id": 139, "file_name": "images/a b.png", "width": 40, "height": 20},
            {"id": "none", "file_name": "images\\empty.png"},
        ],
        "categories": [{"id": IDS[name], "name": name} for name in reversed(IDS)],
    }
    return json.dumps(parts | changed)


SSD_JSON = json.dumps({"annotation": json_objects()})
SSD_TEXT = "".join(f"{LABELS[name]} {' '.join(map(str, box))}\n" for name, *box in MARKS)
YOLO = "1 .3 .3 .4 .4\n\n0 0.5 0.5 1 1 0.9\n1 0.2625 0.5 0.5 0.25 0.75 0.7625\n"


@pytest.fixture
def convert(write, shell):
    """Converts one annotation file of a picture, and returns the log."""
    Path("images").mkdir()
    Path("labels").mkdir()
    for name in "a b", "empty":
        cv2.imwrite(f"images/{name}.png", np.arange(2400, dtype=np.uint8).reshape(20, 40, 3))
    items = (f'item {{ name: "{name}" label: {label} }}' for name, label in LABELS.items())
    write("map.prototxt", "".join(items))

    def convert(name, text, command=MAPPED, status=0, encoding="utf-8"):
        Path(name).write_text(text, encoding=encoding)
        write("list.txt", f"images/a b.png {name}")
        return shell(f"{command} ./ list.txt db", status)

    return convert


@pytest.mark.parametrize("name", ["raw", "xml", "json", "txt"])
def test_the_databases_of_the_original_tool(shared, shell, name):
    folder = shared / "detection/golden/lmdb"
    kind = name.replace("raw", "xml")
    classes = folder / ("labelmap_json.prototxt" if kind == "json" else "labelmap.prototxt")
    encoding = "" if name == "raw" else "--encoded --encode_type=png"
    log = shell(
        f"{DETECT} --label_type={kind} --label_map_file={classes} {encoding} "
        f"{folder}/ {folder}/list_{kind}.txt db"
    )
    assert values("db") == values(folder / f"{name}_lmdb")
    assert "reaches outside" in log


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.xml", voc()), ("a.XML", voc(size=(0, 0))), ("a.txt", SSD_TEXT), ("a.txt", YOLO)],
)
def test_each_form_gives_the_same_objects(convert, name, text, encoding):
    assert "W" not in {line[0] for line in convert(name, text, encoding=encoding).splitlines()}
    assert_objects(records()[0], STORED)


def test_xml_in_latin_1(convert):
    convert("a.xml", voc().replace("\n", "\r\n"), encoding="latin-1")
    assert_objects(records()[0], STORED)


def test_ssd_json_names_classes_by_id(convert, write, shell):
    write("ids.txt", "7 1\n90 2 a dog")
    shell("create_label_map ids.txt map.prototxt")
    convert("a.json", SSD_JSON)
    assert_objects(records()[0], STORED)


@pytest.mark.parametrize("classes", ["", "map.prototxt", "ids.prototxt"])
@pytest.mark.parametrize("source", ["coco.json", "list.txt"])
def test_coco(convert, write, shell, source, classes):
    write("coco.json", coco())
    write("list.txt", "images/a b.png coco.json\n./images/empty.png coco.json")
    shell("create_label_map coco.json ids.prototxt")
    shell(f"{DETECT} -label_map_file='{classes}' ./ {source} db")
    full, empty = records()
    assert_objects(full, STORED)
    assert_objects(empty, [])


def test_coco_categories_named_by_numbers_are_not_taken_for_ids(convert, write):
    write("map.prototxt", 'item { name: "0" label: 1 } item { name: "7" label: 2 }')
    convert("a.json", coco(categories=[{"id": 7, "name": "0"}, {"id": 90, "name": "7"}]))
    assert_objects(records()[0], STORED)


def test_yolo_labels_are_found_from_the_images(convert, write, shell):
    write(
        "labels/a b.txt",
        YOLO.replace("\n1", "\n0").replace("1 .3", "0 .3").replace("0 0.5", "1 0.5", 1),
    )
    write("labels/classes.txt", "dog\ncafé & bar\n")
    write("list.txt", "images/a b.png\nimages/empty.png")
    assert "labels/empty.txt" in shell(f"{MAPPED} -label_type yolo ./ list.txt db", 1)
    write("images/empty.txt", "")
    shell(f"{MAPPED} ./ list.txt db")
    full, empty = records()
    assert_objects(full, STORED)
    assert_objects(empty, [])
    write("images/empty.txt", "2 0.5 0.5 0.1 0.1")
    write("obj.names", "dog\ncat")
    assert "obj.names names 0 to 1" in shell(f"{DETECT} ./ list.txt other", 1)


@pytest.mark.parametrize("names", ["['dog', \"café & bar\"]", "\n  1: café & bar\n  0: dog"])
def test_an_export_of_ultralytics_needs_no_list(convert, write, shell, names):
    shell("mkdir -p set/train/labels; cp -r images set/train")
    write("set/train/labels/a b.txt", "0 .3 .3 .4 .4")
    write("set/train/labels/empty.txt", "")
    write("set/data.yaml", f"train: ../train/images  # a comment\nnc: 2\nnames: {names}\n")
    shell(f"{MAPPED} ./ set/train/images db")
    assert_objects(records()[0], STORED[:1])
    shell("create_label_map set/data.yaml own.prototxt")
    assert 'name: "dog"\n  label: 1' in Path("own.prototxt").read_text()
    assert "one split's images" in shell(f"{MAPPED} ./ set/data.yaml other", 1)
    for text, cause in [("names: [a", "cannot be read"), ("names: {1: a}", "numbered from 0")]:
        write("set/data.yaml", text)
        assert cause in shell(f"{MAPPED} ./ set/train/images other", 1)


BAD_FILES = [
    ("a.xml", voc()[:-5], "a.xml:12: malformed XML"),
    ("a.xml", "", "malformed XML"),
    ("a.xml", "<a>" * 100_000 + "</a>" * 100_000, 'root element is "a"'),
    ("a.xml", voc([("dgo", 1, 2, 3, 4)]), 'a.xml:3: the class "dgo" is not in the label map'),
    ("a.xml", voc([("dog", 1, "nan", 3, 4)]), 'ymin is "nan"'),
    ("a.xml", voc([("dog", "", 2, 3, 4)]), "xmin is missing"),
    ("a.xml", voc().replace("bndbox", "polygon"), "no <bndbox>"),
    ("a.json", SSD_JSON[:-5], "malformed JSON"),
    ("a.json", "[" * 100_000 + "]" * 100_000, "neither COCO's"),
    ("a.json", SSD_JSON, 'the class "90" is not in the label map'),
    ("a.json", coco(annotations=[{"image_id": 139, "bbox": [1]}]), "annotations[0]: bbox must"),
    ("a.json", coco(annotations=json_objects(image_id=5)), 'image_id "5"'),
    ("a.json", coco(categories=[{"id": 90, "name": "wolf"}]), 'the class "wolf"'),
    ("a.json", coco(images=[{"id": 139, "file_name": "b.png"}]), "has no image of this"),
    ("a.txt", "1 2 3 4 5\n1 2 3 4", "a.txt:2: the row has 4 values"),
    ("a.txt", "3 2 3 4 5", "has no label 3"),
    ("a.txt", "0 0,5 0,5 0,2 0,2", '"0,5"'),
    ("a.csv", "", "label_type"),
]


@pytest.mark.parametrize(("name", "text", "cause"), BAD_FILES, ids=[row[2] for row in BAD_FILES])
def test_bad_annotations_are_named(convert, name, text, cause):
    message = convert(name, text, status=1)
    assert name in message
    assert "list.txt:1" in message
    assert cause in message
    assert not Path("db").exists()


def test_the_two_text_forms_are_not_confused(convert):
    assert "label_type is yolo" in convert("a.txt", YOLO, f"{DETECT} -label_type txt", 1)
    assert "label_type is txt" in convert("a.txt", SSD_TEXT, f"{DETECT} -label_type yolo", 1)
    convert("a.txt", "1 0.5 0.5 1.5 1.5\n1 4 2 20 10", f"{DETECT} -label_type txt")
    assert_objects(records()[0], [(1, 0, 0.0125, 0.025, 0.0375, 0.075), (1, 1, 0.1, 0.1, 0.5, 0.5)])


def test_odd_boxes_are_named_and_kept(convert):
    log = convert("a.xml", voc([("dog", 20, 10, 44, 20), ("dog", 20, 10, 10, 20)]))
    assert 'a.xml:3: the box (20, 10, 44, 20) of class "dog" reaches outside' in log
    assert "is inverted" in log
    assert_objects(records()[0], [(2, 0, 0.5, 0.5, 1.1, 1), (2, 1, 0.5, 0.5, 0.25, 1)])


def test_bad_samples_are_skipped_only_on_request(convert, write, shell):
    write("a.xml", voc())
    write("list.txt", "gone.png a.xml\nimages/a b.png a.xml\nimages/empty.png gone.xml")
    assert "gone.xml" in shell(f"{MAPPED} ./ list.txt db", 1)
    log = shell(f"{MAPPED} -skip_unreadable ./ list.txt db")
    assert "gone.xml" in log
    assert "gone.png" in log
    assert list(values("db")) == ["00000001_images/a b.png"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_before_an_exif_rotation_turn_with_the_image(write, shell, orientation):
    picture = np.zeros((32, 64), np.uint8)
    picture[:8, 8:32] = 255
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, orientation, 0, 0)
    segment = b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif
    jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
    Path("a.jpg").write_bytes(jpeg[:2] + segment + jpeg[2:])
    write("a.xml", voc([("dog", 8, 0, 32, 8)], (64, 32)))
    write("obj.names", "dog")
    write("list.txt", "a.jpg")
    assert "EXIF" in shell(f"{DETECT} -gray -label_map_file obj.names ./ list.txt db")
    (record,) = records()
    y, x = np.nonzero(np.frombuffer(record.datum.data, np.uint8).reshape(64, 32) > 128)
    bright = (x.min() / 32, y.min() / 64, (x.max() + 1) / 32, (y.max() + 1) / 64)
    assert_objects(record, [(1, 0, *bright)])


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ("-gray -resize_width 8 -resize_height 6", (1, 6, 8)),
        ("-min_dim 10 -check_size", (3, 20, 40)),
        ("-min_dim 30 -resize_width 8 -resize_height 6", (3, 30, 60)),
        ("-min_dim 30 -max_dim 50", (3, 25, 50)),
        ("-max_dim 10 -encode_type jpg", (3, 5, 10)),
    ],
)
def test_resizing_keeps_the_boxes(convert, flags, shape):
    convert("a.txt", SSD_TEXT, f"{DETECT} -encoded {flags}")
    (record,) = records()
    image = cv2.imdecode(np.frombuffer(record.datum.data, np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.atleast_3d(image).transpose(2, 0, 1).shape == shape
    assert (record.datum.channels, record.datum.height, record.datum.width) == shape
    assert_objects(record, STORED)


def test_a_grey_file_keeps_its_bytes_and_is_read_as_colour(convert, write, shell):
    cv2.imwrite("grey.png", np.full((20, 40), 9, np.uint8))
    cv2.imwrite("colour.png", np.full((20, 40, 3), (1, 3, 5), np.uint8))
    write("a.txt", YOLO)
    write("list.txt", "grey.png a.txt\ncolour.png a.txt")
    shell(f"{DETECT} -encoded ./ list.txt db")
    assert records()[0].datum.data == Path("grey.png").read_bytes()
    assert "channel [2]: 7" in shell("compute_image_mean db")


def test_a_data_layer_takes_class_labels_but_not_boxes(convert, write, shell):
    convert("a.txt", YOLO)
    write("net", layer("Data", "", "in", 'data_param { source: "db" batch_size: 1 }', "x y"))
    assert "AnnotatedData" in shell("caffe time -model net -iterations 1", 1)
    assert "-anno_type detection" in shell("convert_annoset ./ list.txt other", 1)
    write("list.txt", "images/empty.png 5")
    shell("rm -r db; convert_annoset ./ list.txt db; caffe time -model net -iterations 1")
    (record,) = records()
    assert (record.datum.label, record.HasField("type")) == (5, False)


def test_check_label_refuses_a_name_twice(convert, write):
    write("map.prototxt", 'item { name: "dog" label: 1 } item { name: "dog" label: 2 }')
    assert 'duplicate name: "dog"' in convert("a.txt", SSD_TEXT, f"{MAPPED} -check_label", 1)


BACKGROUND = ("none_of_the_above", 0, "background")


@pytest.mark.parametrize(
    ("flags", "text", "items"),
    [
        ("", 'cat\r\n\r\nhot "dog" \r\n', [("cat", 0, "cat"), ('hot "dog"', 1, 'hot "dog"')]),
        ("--include_background", "cat", [BACKGROUND, ("cat", 1, "cat")]),
        ("", "17 3 a cat\nhot dog\t5", [("17", 3, "a cat"), ("hot dog", 5, "hot dog")]),
        ("--delimiter=,", "boeing 747, 4, jet", [("boeing 747", 4, "jet")]),
    ],
)
def test_create_label_map(write, shell, flags, text, items):
    shell(f"create_label_map {flags} {write('classes.txt', text)} map")
    written = text_format.Parse(Path("map").read_text(), caffe_pb2.LabelMap())
    assert [(item.name, item.label, item.display_name) for item in written.item] == items


def test_create_label_map_does_not_guess(write, shell):
    write("classes.txt", "cat 1\ndog")
    assert 'classes.txt:2: "dog" has no label' in shell("create_label_map classes.txt map", 1)


def test_get_image_size(convert, write, shell):
    def sizes(arguments):
        shell(f"get_image_size {arguments} sizes")
        return Path("sizes").read_text()

    write("list.txt", "images/a b.png a.xml\nimages/empty.png")
    write("ids", "empty 7\na b 139")
    assert sizes("./ list.txt") == "a b 20 40\nempty 20 40\n"
    assert sizes("--name_id_file=ids ./ list.txt") == "139 20 40\n7 20 40\n"
    assert sizes(f"./ {write('coco.json', coco())}") == "139 20 40\nnone 20 40\n"
    write("ids", "empty 7")
    assert 'no id for "a b"' in shell("get_image_size -name_id_file ids ./ list.txt sizes", 1)

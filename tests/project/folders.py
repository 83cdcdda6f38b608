"""Writes small data sets, in any layout. Image i has one bright box, of class i % 2."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

COUNT = 10
COLOURS = np.uint8([[0, 0, 0], [200, 30, 30], [30, 30, 220]])
NAMES = ["red cell", "blue"]


def box(i):
    return 4 + i, 6, 24 + i, 26


def labels(i):
    left, top, right, bottom = box(i)
    classes = np.zeros((32, 48), np.uint8)
    classes[top:bottom, left:right] = 1 + i % 2
    return classes


def place(pattern, i=0):
    split = "train" if i < 7 else "val"
    path = Path("data", pattern.format(i=i, split=split, name=NAMES[i % 2]))
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def images(pattern):
    for i in range(COUNT):
        noise = np.random.default_rng(i).integers(30, size=(32, 48, 3), dtype=np.uint8)
        Image.fromarray(COLOURS[labels(i)] + noise).save(place(pattern, i), quality=95)


def masks(pattern, paint=Image.fromarray):
    for i in range(COUNT):
        paint(labels(i)).save(place(pattern, i), quality=90)


def in_colour(classes):
    return Image.fromarray(COLOURS[classes])


def voc(pattern):
    for i in range(COUNT):
        sides = zip(["xmin", "ymin", "xmax", "ymax"], box(i), strict=True)
        corners = "".join(f"<{side}>{value}</{side}>" for side, value in sides)
        thing = f"<object><name>{NAMES[i % 2]}</name><bndbox>{corners}</bndbox></object>"
        place(pattern, i).write_text(f"<annotation>{thing}</annotation>")


def yolo(pattern):
    for i in range(COUNT):
        place(pattern, i).write_text(f"{i % 2} {(14 + i) / 48} 0.5 {20 / 48} 0.625\n")


def coco(pattern, file_name):
    files = {}
    for i in range(COUNT):
        categories = [{"id": 0, "name": "unused"}]
        categories += [{"id": 5 + 2 * k, "name": name} for k, name in enumerate(NAMES)]
        file = files.setdefault(
            place(pattern, i), {"images": [], "annotations": [], "categories": categories}
        )
        file["images"].append({"id": i, "file_name": file_name.format(i=i)})
        thing = {"image_id": i, "category_id": 5 + 2 * (i % 2), "bbox": [*box(i)[:2], 20, 20]}
        file["annotations"].append(thing)
    for path, contents in files.items():
        path.write_text(json.dumps(contents))


def clutter():
    """What real folders gather."""
    for folder in [path for path in [Path("data"), *Path("data").rglob("*")] if path.is_dir()]:
        for name in ".DS_Store", "Thumbs.db", "._0.jpg", "notes.md", ".ipynb_checkpoints/0.png":
            place(f"{folder.relative_to('data')}/{name}").write_bytes(b"\0junk")
    place("__MACOSX/images/1.jpg").write_bytes(b"\0junk")
    place("README.txt").write_text("About these pictures")
    Path("data/again").symlink_to(".")

"""Runs init, train and test, with no file edited, on CamVid, BCCD and crops of BCCD's cells.

It then labels a 12-megapixel mosaic of CamVid's frames, in tiles and in one pass.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from contest import print_table
from PIL import Image

CORNERS = "xmin", "ymin", "xmax", "ymax"


def run(*command: str | Path) -> tuple[float, float]:
    """Gives the seconds, and the peak of resident memory in MB."""
    start = time.monotonic()
    child = subprocess.Popen([*command, "-minloglevel=1"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command[1]} failed")
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6


def crop_cells(bccd: Path, folder: Path) -> Path:
    """Writes a folder for each split and class."""
    for split in "train", "val":
        for line in (bccd / f"{split}.txt").read_text().splitlines():
            name = Path(line.split()[0]).stem
            image = Image.open(bccd / f"JPEGImages/{name}.jpg")
            for i, cell in enumerate(
                ElementTree.parse(bccd / f"Annotations/{name}.xml").iter("object")
            ):
                left, top, right, bottom = (
                    float(cell.findtext(f"bndbox/{c}", "")) for c in CORNERS
                )
                if min(right - left, bottom - top) >= 8:
                    path = folder / split / cell.findtext("name", "") / f"{name}_{i}.png"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    image.crop((left, top, right, bottom)).save(path)
    return folder


def train_project(caffe: str, data: Path, project: Path, score: str, flags: list[str]) -> list[str]:
    solver, result = f"-solver={project}/solver.prototxt", project / "test.json"
    commands = [
        ["init", str(data), f"-output={project}", *flags],
        ["train", solver],
        ["test", solver, f"-json={result}"],
    ]
    seconds = sum(run(caffe, *command)[0] for command in commands)
    value = json.loads(result.read_text())["scores"][score]
    return [project.name, score, f"{value:.3f}", f"{seconds / 60:.1f}"]


def write_mosaic(project: Path, camvid: Path, path: Path) -> None:
    names = (project / "lists/val_images.txt").read_text().splitlines()
    frames = [Image.open(camvid / name) for name in names]
    mosaic = Image.new("RGB", (4000, 3000))
    places = itertools.product(range(0, 4000, frames[0].width), range(0, 3000, frames[0].height))
    for place, frame in zip(places, itertools.cycle(frames)):
        mosaic.paste(frame, place)
    mosaic.save(path, quality=92)


def label_mosaic(caffe: str, camvid: Path, project: Path) -> None:
    write_mosaic(project, camvid, photo := project / "mosaic.jpg")
    net = (
        f"-model={project}/train_val.prototxt",
        f"-weights={project}/snapshots/net_best.caffemodel",
    )
    ways = {"one pass": ["-tile=0"], "tiles": []}
    costs = {
        way: run(caffe, "predict", *net, f"-output={project / way}", *flags, photo)
        for way, flags in ways.items()
    }
    labels = {way: np.array(Image.open(project / way / "mosaic_labels.png")) for way in ways}
    rows = [
        [way, f"{seconds:.1f}", f"{mb:.0f}", str((labels[way] != labels["one pass"]).sum())]
        for way, (seconds, mb) in costs.items()
    ]
    print_table("A photo of 4000x3000", ["way", "seconds", "MB", "labels that differ"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("bccd", type=Path, help="with train.txt and val.txt at its top")
    parser.add_argument("--caffe", required=True)
    parser.add_argument("--output", type=Path, help="a new folder, in which to keep the projects")
    options, flags = parser.parse_known_args()  # the others are for init
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.output or Path(temporary)
        rows = [
            train_project(options.caffe, data, folder / name, score, flags)
            for name, data, score in [
                ("CamVid", options.camvid, "mean_iou"),
                ("BCCD", options.bccd, "mAP"),
                ("cells", crop_cells(options.bccd, folder / "crops"), "accuracy"),
            ]
        ]
        print_table("Init, train and test", ["project", "score", "value", "minutes"], rows)
        label_mosaic(options.caffe, options.camvid, folder / "CamVid")


if __name__ == "__main__":
    main()

"""The loader's throughput on frames the size of Cityscapes', with nothing else to compute."""

import statistics
import subprocess
from pathlib import Path

import cv2
import numpy
from contest import numbers, print_table

FRAMES = 24
BATCH = 8
NET = """layer {{
  name: "data" type: "{type}" top: "data" top: "label"
  transform_param {{ crop_size: 640 mirror: true }}
  image_label_data_param {{
    image_list_path: "{images}" label_list_path: "{labels}"
    batch_size: {batch} shuffle: true scale_prob: 0.5 scale_min: 0.75 scale_max: 1.25
  }}
}}"""


def draw_frames(folder: Path) -> None:
    """Smooth shapes under sensor noise, which compress about as street photographs do."""
    random = numpy.random.default_rng(0)
    for i in range(FRAMES):
        shapes = random.integers(0, 256, (32, 64, 3), numpy.uint8)
        smooth = cv2.resize(shapes, (2048, 1024), interpolation=cv2.INTER_CUBIC)
        image = cv2.add(smooth, random.integers(0, 4, smooth.shape, numpy.uint8))
        for name, pixels in [("png", image), ("jpg", image), ("labels.png", smooth[..., 0] // 64)]:
            cv2.imwrite(str(folder / f"{i}.{name}"), pixels)
    for name in ["png", "jpg", "labels.png"]:
        (folder / f"{name}.txt").write_text("".join(f"{i}.{name}\n" for i in range(FRAMES)))


def measure(caffe: str, threads: int, folder: Path) -> None:
    def run(*arguments: str) -> str:
        command = [caffe, *arguments, f"--threads={threads}"]
        return subprocess.check_output(command, cwd=folder, stderr=subprocess.STDOUT, text=True)

    def rates(name: str, kind: str, images: str, labels: str) -> list[str]:
        (folder / "net.prototxt").write_text(
            NET.format(type=kind, images=images, labels=labels, batch=BATCH)
        )
        logs = [
            run("time", "--model=net.prototxt", "--iterations=24", f"--cache_mb={size}")
            for size in ["0", "1000"]
        ]
        later = [numbers("forward-backward time: # ms", log)[FRAMES // BATCH :] for log in logs]
        return [name, *(f"{1000 * BATCH / statistics.mean(times):.0f}" for times in later)]

    draw_frames(folder)
    rows = []
    for name, kind in [("PNG", "png"), ("JPEG", "jpg")]:
        rows.append(rates(f"{name}, lists", "ImageLabelListData", f"{kind}.txt", "labels.png.txt"))
        run(
            "convert_image_labels",
            "--encoded",
            f"{kind}.txt",
            "labels.png.txt",
            kind,
            f"{kind}_labels",
        )
        rows.append(rates(f"{name}, LMDB", "ImageLabelData", kind, f"{kind}_labels"))
    run("convert_image_labels", "png.txt", "labels.png.txt", "raw", "raw_labels")
    rows.append(rates("raw pixels, LMDB", "ImageLabelData", "raw", "raw_labels"))
    print_table(
        "Samples a second: 2048x1024 frames, cropped to 640", ["", "no cache", "cached"], rows
    )

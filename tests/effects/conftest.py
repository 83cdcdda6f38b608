import os
import re
import shutil
from pathlib import Path

import caffe
import cv2
import numpy as np
import pytest
from checker import Outcome
from program import run_caffe

# So that a machine with a GPU refuses one too.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["OMP_NUM_THREADS"] = "1"

LOG_LINE = re.compile(r"^([IWE])\d{4} \S+ +\d+ \S+\] (.*)", re.MULTILINE)


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """Six pictures with label maps, their lists and databases, and other files that layers read."""
    folder = tmp_path_factory.mktemp("inputs")
    os.chdir(folder)
    random = np.random.default_rng(1)
    for root in Path("."), Path("other"):
        (root / "maps").mkdir(parents=True)
        for i in range(6):
            cv2.imwrite(root / f"{i}.png", random.integers(256, size=(10, 12, 3), dtype=np.uint8))
            cv2.imwrite(root / f"maps/{i}.png", random.integers(3, size=(10, 12), dtype=np.uint8))
    # Picture 6 is of another size, and picture 7 is damaged.
    for name in "6.png", "maps/6.png":
        cv2.imwrite(name, np.zeros((8, 8), np.uint8))
    for name in "7.png", "maps/7.png":
        Path(name).write_text("not a picture")
    os.mkdir("odd")
    for name, line in {
        "images": "{i}.png",
        "maps": "maps/{i}.png",
        "classes": "{i}.png {label}",
        "pairs": "{i}.png maps/{i}.png",
        "lines": "{i}.png {word}",
    }.items():
        lines = [line.format(i=i, label=i % 3, word="3 2 1"[i % 3 * 2 :]) + "\n" for i in range(8)]
        Path(f"{name}.txt").write_text("".join(lines[:6]))
        Path(f"other/{name}.txt").write_text("".join(lines[5::-1]))
        Path(f"odd/{name}.txt").write_text("".join(lines))
    for line in [
        "convert_imageset -encoded ./ classes.txt classes_lmdb",
        "convert_imageset -encoded other/ classes.txt other/classes_lmdb",
        "convert_imageset -encoded -gray ./ classes.txt grey_lmdb",
        "convert_image_labels -encoded images.txt maps.txt images_lmdb maps_lmdb",
        "convert_image_labels other/images.txt other/maps.txt other/images_lmdb other/maps_lmdb",
        "compute_image_mean classes_lmdb mean.binaryproto",
    ]:
        assert run_caffe(line) == 0
    for name in "infogain.binaryproto", "other/infogain.binaryproto":
        blob = caffe.io.array_to_blobproto(random.random((1, 1, 4, 4)))
        Path(name).write_bytes(blob.SerializeToString())
    for name in "rows", "other/rows":
        Path("net").write_text(f"""
            input: ["data", "label"] input_shape {{ dim: 6 }} input_shape {{ dim: 6 }}
            layer {{ name: "write" type: "HDF5Output" bottom: ["data", "label"]
                     hdf5_output_param {{ file_name: "{name}.h5" }} }}""")
        caffe.Net("net", caffe.TEST).forward(data=random.random(6), label=random.random(6))
        Path(f"{name}.txt").write_text(f"{name}.h5")
    os.remove("net")
    return folder


@pytest.fixture
def observe(inputs, fresh_folder, capfd):
    """Gives the outcome of a function. Its result is joined by its output and the files it wrote."""
    os.chdir(inputs)

    def observe(action, **texts):
        there = set(os.listdir())
        given = {Path(f"{name}.prototxt"): text for name, text in texts.items()}
        for path, text in given.items():
            path.write_text(text)
        capfd.readouterr()
        outcome = Outcome()
        caffe.set_random_seed(2)
        try:
            returned = action()
        except (RuntimeError, ImportError, AttributeError) as error:
            returned, outcome.error = None, str(error)
        printed, log = capfd.readouterr()
        if error := re.search("^error: (.*)", log, re.MULTILINE):
            outcome.error = error[1]
        for level, line in LOG_LINE.findall(log):
            line = re.sub(r"\(.* iter/s.*\)|[\d.e+]+ (iter|images)/s", "", line)
            (outcome.log if level == "I" else outcome.warnings).append(line)
        for path in given:
            path.unlink()
        files = {}
        for path in map(Path, set(os.listdir()) - there):
            files |= {str(p): p.read_bytes() for p in [path, *path.rglob("*")] if p.is_file()}
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        scores = [
            line for line in outcome.log if re.search("Test net output|^Batch|Testing net", line)
        ]
        outcome.result = {"returned": returned, "printed": printed, "scores": scores} | files
        return outcome

    return observe


@pytest.fixture
def command(observe):
    def command(line, **texts):
        outcome = observe(lambda: run_caffe(line), **texts)
        assert outcome.result["returned"] in (0, 1, 2), f"caffe {line} has crashed"
        return outcome

    return command

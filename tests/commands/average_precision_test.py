"""The four kinds of AP, on detections that the net holds as constants."""

import csv
import re
from pathlib import Path

import caffe
import numpy as np
import pytest
from prototxt import layer


def score(shell, constants, layers="", flags="", status=0):
    """The log of test_detection."""
    text = ""
    for name, rows in constants.items():
        shape = f"shape {{ dim: [1, 1, {len(rows)}, {len(rows[0])}] }}"
        text += layer("Parameter", "", name, f"parameter_param {{ {shape} }}")
    Path("net").write_text(text + layers)
    net = caffe.Net("net", caffe.TEST)
    for name, rows in constants.items():
        net.params[name][0].data[...] = rows
    net.save("weights")
    return shell(f"caffe test_detection -model net -weights weights -iterations 1 {flags}", status)


def figures(log):
    found = re.findall(r"\] (?:class AP )?(\d+|AP50|AP75): (\S+)", log)
    found += re.findall(r"\]     Test net output (mAP) #0: \w+ = (\S+)", log)
    return {name: float(value) for name, value in found}


@pytest.mark.parametrize("version", ["11point", "MaxIntegral", "Integral"])
def test_golden_cases(shared, shell, version):
    cases = sorted((shared / "detection/golden").glob("evaluate_*"))
    assert len(cases) >= 5
    for folder in cases:
        given = {path.stem[3:]: np.load(path)[0, 0] for path in folder.glob("in_*.npy")}
        text = (folder / "net.prototxt").read_text().replace('_file: "', f'_file: "{folder}/')
        log = score(shell, given, text[text.rindex("layer {") :], f"-ap_version {version}")
        rows = csv.DictReader((folder / "ap.csv").read_text().splitlines())
        expected = {row["class"].replace("mean", "mAP"): float(row[version]) for row in rows}
        assert figures(log) == pytest.approx(expected, abs=1e-5), folder.name


def test_a_recall_of_exactly_seven_tenths_reaches_its_point(shell):
    rows = [[-1, 1, 10, -1, -1]] + [[0, 1, 0.5, 1, 0]] * 7
    assert figures(score(shell, {"verdicts": rows})) == pytest.approx(
        {"1": 8 / 11, "mAP": 8 / 11}, abs=1e-6
    )
    assert "class AP" not in score(shell, {"verdicts": rows}, flags="-show_per_class_result=false")
    assert "needs the boxes" in score(shell, {"verdicts": rows}, "", "-ap_version COCO", 1)


def test_an_output_of_another_width_is_refused(shell):
    log = score(shell, {"boxes": [[0] * 7]}, status=1)
    assert re.search('"boxes" has shape 1x1x1x7, but .*eval_type', log)
    assert "Running" not in log


def scenes(seed, images, classes):
    """Objects, some of them crowds, and noisy detections with tied scores. The last class has no
    objects, and image 0 has more than 100 detections of class 1."""
    random = np.random.RandomState(seed)
    objects, detections = [], []
    for image in range(images):
        for _ in range(random.randint(1, 9)):
            label, corner = random.randint(1, classes - 1), random.uniform(0, 0.7, 2)
            box = np.r_[corner, corner + random.uniform(0.05, 0.3, 2)]
            objects.append([image, label, 0, *box, random.rand() < 0.15])
            for _ in range(random.randint(4)):
                guess = label if random.rand() < 0.8 else random.randint(1, classes)
                noise = random.normal(0, random.choice([0.005, 0.02, 0.1]), 4)
                detections.append([image, guess, random.randint(40) / 40, *(box + noise)])
    detections += [[0, 1, 0.51, 0, 0, 0.01, 0.01]] * 100
    return {"found": np.array(detections, "f"), "label": np.array(objects, "f")}


def test_coco(shell):
    block = "detection_evaluate_param { num_classes: 5 }"
    evaluate = layer("DetectionEvaluate", "found label", "y", block)
    got = figures(score(shell, scenes(1, 30, 5), evaluate, "-ap_version COCO"))
    from_pycocotools = {"1": 0.137795, "2": 0.270195, "3": 0.22453}
    from_pycocotools |= {"AP50": 0.368678, "AP75": 0.20099, "mAP": 0.21084}
    assert got == pytest.approx(from_pycocotools, abs=1e-5)

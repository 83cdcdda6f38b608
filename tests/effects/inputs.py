"""Writes the files that the examples read. Most have a different namesake in `other/`."""

import json
import os
import signal
from pathlib import Path

import caffe
import cv2
import numpy as np
from program import run_caffe

LISTS = {
    "images": "{i}.png",
    "maps": "maps/{i}.png",
    "classes": "{i}.png {label}",
    "pairs": "{i}.png maps/{i}.png",
    "lines": "{i}.png {text}",
    "annotated": "{i}.png one_box.txt",
    "objects": "{i}.png box_{label}.txt",
}


def write_data(folder, random):
    """Six pictures with label maps, their lists and databases, and what other layers read."""
    (folder / "maps").mkdir(parents=True)
    for i in range(6):
        cv2.imwrite(folder / f"{i}.png", random.integers(256, size=(10, 12, 3), dtype=np.uint8))
        cv2.imwrite(folder / f"maps/{i}.png", random.integers(3, size=(10, 12), dtype=np.uint8))
    # The odd lists also have a picture of another size, and a damaged one.
    for place in folder, folder / "maps":
        cv2.imwrite(place / "6.png", np.zeros((8, 8), np.uint8))
        (place / "7.png").write_text("not a picture")
    (folder / "one_box.txt").write_text("a 1 2 6 7")
    for i in range(3):
        (folder / f"box_{i}.txt").write_text(f"1 {2 * i} 2 {2 * i + 6} 7")
    (folder / "a.prototxt").write_text(f'item {{ name: "a" label: {len(folder.parts) + 1} }}')
    (folder / "names_twice.prototxt").write_text('item { name: "a" label: 1 }' * 2)
    order = random.permutation(6)
    for name, form in LISTS.items():
        lines = [form.format(i=i, label=i % 3, text="1 " * (i % 3) + "2") for i in [*order, 6, 7]]
        (folder / f"{name}.txt").write_text("\n".join(lines[:6]))
        (folder / f"odd_{name}.txt").write_text("\n".join(lines))
    for line in [
        "convert_imageset -encoded ./ @classes.txt @classes_lmdb",
        "convert_imageset -encoded -gray ./ @classes.txt @grey_lmdb",
        "convert_image_labels -encoded @images.txt @maps.txt @images_lmdb @maps_lmdb",
        "compute_image_mean @classes_lmdb @mean.binaryproto",
    ]:
        assert run_caffe(line.replace("@", f"{folder}/")) == 0

    cv2.imwrite(folder / "16_bits.png", random.integers(2**16, size=(10, 12, 3), dtype=np.uint16))
    np.save(folder / "x.npy", random.random((1, 3, 8, 8), np.float32))
    matrix = caffe.io.array_to_blobproto(random.random((1, 1, 4, 4)))
    (folder / "infogain.binaryproto").write_bytes(matrix.SerializeToString())
    Path("rows.prototxt").write_text(f"""
        input: ["data", "label"] input_shape {{ dim: 6 }} input_shape {{ dim: 6 }}
        layer {{ name: "write" type: "HDF5Output" bottom: ["data", "label"]
                 hdf5_output_param {{ file_name: "{folder}/rows.h5" }} }}""")
    caffe.Net("rows.prototxt", caffe.TEST).forward(data=random.random(6), label=random.random(6))
    (folder / "rows.txt").write_text(f"{folder}/rows.h5")


def layer(kind, wiring, fields=""):
    bottoms, tops = (side.split() for side in wiring.split(">"))
    name = "/".join([*tops, kind])
    return f'layer {{ name: "{name}" type: "{kind}" bottom: {bottoms} top: {tops} {fields} }}\n'


def convolution(wiring, outputs, kernel=1, stride=1):
    fields = f"num_output: {outputs} kernel_size: {kernel} stride: {stride} {WEIGHTS}"
    return layer("Convolution", wiring, f"convolution_param {{ {fields} }}")


def source(kind, block, fields=""):
    return layer(kind, "> data label", f"{block} {fields} transform_param {{ scale: 0.004 }}")


WEIGHTS = 'weight_filler { type: "gaussian" std: 0.1 }'
RULES = 'exclude { stage: "other" } exclude { min_level: 1 }'  # to show -stage and -level
PICTURE = 'input: "data" input_shape { dim: [1, 3, 8, 8] }\n'
IMAGES = 'image_data_param {{ source: "{}" batch_size: 2 }} include {{ phase: {} }}'
PAIRS = 'dense_image_data_param { source: "pairs.txt" batch_size: 2 }'
LINES = 'text_line_data_param { source: "lines.txt" height: 8 is_color: true }'
BOXES = "detection_output_param { num_classes: 3 code_type: CENTER_SIZE }"
OBJECTS = """data_param { source: "objects.txt" batch_size: 1 } transform_param { scale: 0.004 }"""
ALL_BOXES = "detection_output_param { num_classes: 2 nms_param { nms_threshold: 1 } }"
VERDICTS = "detection_evaluate_param { num_classes: 2 overlap_threshold: 0.3 }"


def nets(shift):
    features = [
        convolution("data > features", 5),
        layer("Bias", "features > features", "bias_param { filler { value: 0.1 } }"),
        layer("Scale", "features > features", f"{RULES} scale_param {{ filler {{ value: -1 }} }}"),
        layer("Power", "features > features", f"power_param {{ shift: {shift} }}"),
    ]
    return {
        "classifier": [
            source("ImageData", IMAGES.format("classes.txt", "TRAIN")),
            source("ImageData", IMAGES.format("other/classes.txt", "TEST")),
            layer("Data", "> more", f'{RULES} data_param {{ source: "grey_lmdb" batch_size: 1 }}'),
            *features,
            layer("Pooling", "features > scores", "pooling_param { global_pooling: true }"),
            layer("SoftmaxWithLoss", "scores label > loss"),
        ],
        "segmenter": [
            source("DenseImageData", PAIRS),
            *features,
            convolution("features > scores", 4),
            layer("SoftmaxWithLoss", "scores label > loss"),
            layer("IOUAccuracy", "scores label > mean_iou class_iou"),
        ],
        "reader": [
            source("TextLineData", LINES),
            *features,
            layer("Permute", "features > columns", "permute_param { order: [3, 0, 1, 2] }"),
            layer("Lstm", "columns > scores", f"lstm_param {{ num_output: 5 {WEIGHTS} }}"),
            layer("CtcLoss", "scores label > loss"),
        ],
        "detector": [
            PICTURE,
            *features,
            convolution("features > offsets", 4, kernel=8),
            convolution("features > odds", 3, kernel=8),
            layer("Softmax", "odds > odds"),
            layer(
                "PriorBox", "odds data > priors", "prior_box_param { min_size: 4 variance: 1e-3 }"
            ),
            layer("DetectionOutput", "offsets odds priors > boxes", BOXES),
        ],
        "judged": [
            layer("AnnotatedData", "> data label", OBJECTS),
            *features,
            convolution("features > offsets", 4, kernel=8),
            convolution("features > odds", 2, kernel=8),
            layer("PriorBox", "odds data > priors", "prior_box_param { min_size: 6 }"),
            layer("DetectionOutput", "offsets odds priors > boxes", ALL_BOXES),
            layer("DetectionEvaluate", "boxes label > verdicts", VERDICTS),
        ],
        "strided": [
            PICTURE.replace("8, 8", "32, 32"),
            convolution("data > half", 4, stride=2),
            convolution("half > quarter", 4, stride=2),
            convolution("quarter > eighth", 4, stride=2),
        ],
        # With layers of each width that pruning tells apart.
        "wide": [
            PICTURE,
            *features,
            convolution("features > a", 32),
            convolution("a > b", 256),
            convolution("b > c", 512),
        ],
    }


class Signals(caffe.Layer):
    """Sends SIGHUP in the first pass, and SIGINT in the others."""

    passes = 0

    def reshape(self, bottom, top):
        pass

    def forward(self, bottom, top):
        os.kill(os.getpid(), signal.SIGINT if self.passes else signal.SIGHUP)
        self.passes += 1


def write_runs():
    """Solvers, a snapshot, and two timings."""
    signals = layer("Python", ">", 'python_param { module: "inputs" layer: "Signals" }')
    run = 'max_iter: 3 base_lr: 0.1 lr_policy: "fixed" random_seed: 1'
    for name, fields in {
        "classifying": 'net: "classifier.prototxt"',
        "segmenting": 'net: "segmenter.prototxt"',
        "tested": 'net: "segmenter.prototxt" test_iter: 1 test_interval: 3',
        "signalled": f"net_param {{ {Path('classifier.prototxt').read_text()} {signals} }}",
        "other/run": 'net: "other/classifier.prototxt" snapshot: 1',
    }.items():
        Path(f"{name}.prototxt").write_text(f"{run} {fields}")
    assert run_caffe("train -solver other/run.prototxt") == 0
    assert run_caffe("time -model classifier.prototxt -iterations 20 -json fast.json") == 0
    slow = json.loads(Path("fast.json").read_text(), parse_float=lambda text: 100 * float(text))
    Path("slow.json").write_text(json.dumps(slow))


def write_inputs():
    folders = {1: Path("."), 2: Path("other")}
    for seed, folder in folders.items():
        write_data(folder, np.random.default_rng(seed))
    for seed, folder in folders.items():
        caffe.set_random_seed(seed)
        for name, layers in nets(shift=seed).items():
            (folder / f"{name}.prototxt").write_text("".join(layers))
            caffe.Net(folder / f"{name}.prototxt", caffe.TEST).save(folder / f"{name}.caffemodel")
        for stem in folder / "segmenter", folder / "strided":
            trained = f"-model {stem}.prototxt -weights {stem}.caffemodel"
            assert run_caffe(f"convert {trained} -to onnx -output {stem}") == 0
    assert run_caffe("generate_scenes scenes -train_images 2 -val_images 1") == 0
    write_runs()

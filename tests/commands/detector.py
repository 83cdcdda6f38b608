"""A small detector, with its pictures and its solver."""

import cv2
import numpy as np
from prototxt import append, conv, layer

DATA = """data_param { source: "list.txt" batch_size: 3 }
annotated_data_param { label_map_file: "map.prototxt" }
transform_param { scale: 0.004 resize_param { height: 16 width: 16 } }"""
SAVING = """save_output_param { output_directory: "saved" output_name_prefix: "boxes"
output_format: "COCO" label_map_file: "map.prototxt" name_size_file: "sizes" }"""
BODY = [
    layer("AnnotatedData", "", "data", DATA, "data label"),
    conv("data", "x", "num_output: 32 kernel_size: 8 stride: 4 pad: 2"),
    layer("BatchNorm", "x", "norm", "batch_norm_param { moving_average_fraction: 0.5 }", "x"),
    layer("ReLU", "x", "relu", tops="x"),
    *(
        conv("x", f"{name}0", f"num_output: {outputs} kernel_size: 3 pad: 1")
        + layer("Permute", f"{name}0", f"{name}1", "permute_param { order: [0, 2, 3, 1] }")
        + layer("Flatten", f"{name}1", name)
        for name, outputs in [("loc", 4), ("conf", 3)]
    ),
    layer("PriorBox", "x data", "grid", "prior_box_param { min_size: 7 }"),
    layer("Concat", "grid", "priors", "concat_param { axis: 2 }"),
]
TRAIN, TEST = "include { phase: TRAIN }", "include { phase: TEST }"
LOSS = f"{TRAIN} multibox_loss_param {{ num_classes: 3 }}"
OUTPUT = f"{TEST} detection_output_param {{ num_classes: 3 {SAVING} }}"
EVALUATE = f'{TEST} detection_evaluate_param {{ num_classes: 3 name_size_file: "sizes" }}'
TRAINING = [layer("MultiBoxLoss", "loc conf priors label", "loss", LOSS)]
TESTING = [
    layer("Reshape", "conf", "rows", f"{TEST} reshape_param {{ shape {{ dim: [0, -1, 3] }} }}"),
    layer("Softmax", "rows", "odds", f"{TEST} softmax_param {{ axis: 2 }}"),
    layer("DetectionOutput", "loc odds priors", "found", OUTPUT),
    layer("DetectionEvaluate", "found label", "eval", EVALUATE),
]
SOLVER = """net: "net.prototxt" base_lr: 0.02 lr_policy: "fixed" max_iter: 20 random_seed: 1
snapshot_prefix: "run" test_iter: 4 test_interval: 10 eval_type: "detection" ap_version: "COCO"
show_per_class_result: true
"""
TRAINED = "-model net.prototxt -weights run_iter_20.caffemodel"


def write_detector(write):
    """Seven pictures of different sizes. Two differ only in their labels, so scores tie."""
    sides = [20, 24, 28, 32, 28, 40, 44]
    for i, side in enumerate(sides):
        half = side // 2
        image = np.zeros((side, side, 3), np.uint8)
        x, y = np.random.default_rng(side).integers(half, size=2)
        image[y : y + half, x : x + half, i % 2] = 255
        cv2.imwrite(f"{i}.png", image)
        x = (x + half // 2) % half if i == 4 else x
        write(f"{i}.txt", f"{1 + i % 2} {x} {y} {x + half} {y + half}\n")
    write("list.txt", "".join(f"{i}.png {i}.txt\n" for i in range(7)))
    write("sizes", "".join(f"{i} {side} {side}\n" for i, side in enumerate(sides)))
    write("map.prototxt", 'item { name: "1" label: 1 display_name: "blue" }')
    append("map.prototxt", 'item { name: "2" label: 2 display_name: "green" }')
    write("net.prototxt", "".join(BODY + TRAINING + TESTING))
    write("solver.prototxt", SOLVER)

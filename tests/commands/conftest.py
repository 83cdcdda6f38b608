import cv2
import numpy as np
import pytest
from detector import write_detector

CLASSIFIER = """
layer { name: "data" type: "ImageData" top: "data" top: "label"
        transform_param { crop_size: 8 scale: 0.013 mean_value: [90, 110, 130.5] }
        image_data_param { source: "list.txt" batch_size: 2 new_height: 10 new_width: 12 } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "msra" } } }
layer { name: "bn" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "fc"
        inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""
SOLVER = """net: "net.prototxt" base_lr: 0.01 momentum: 0.9 lr_policy: "fixed" max_iter: 4
snapshot: 2 snapshot_prefix: "run" solver_mode: CPU random_seed: 1
"""


@pytest.fixture
def project(write):
    """A small classifier with its solver, and six pictures with label maps."""
    random = np.random.default_rng(1)
    for i in range(6):
        cv2.imwrite(f"{i}.png", random.integers(0, 256, (14, 16, 3), np.uint8))
        cv2.imwrite(f"map{i}.png", random.integers(0, 3, (14, 16), np.uint8))
    write("list.txt", "".join(f"{i}.png {i % 3}\n" for i in range(6)))
    write("images.txt", "".join(f"{i}.png\n" for i in range(6)))
    write("maps.txt", "".join(f"map{i}.png\n" for i in range(6)))
    write("net.prototxt", CLASSIFIER)
    write("solver.prototxt", SOLVER)


@pytest.fixture
def trained(project, shell):
    shell("caffe train -solver solver.prototxt")
    return "-model net.prototxt -weights run_iter_4.caffemodel"


@pytest.fixture
def detector(write):
    write_detector(write)

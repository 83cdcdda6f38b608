"""client.cpp, against the same work done from Python."""

from pathlib import Path

import caffe
import numpy as np
import pytest
from numpy.testing import assert_allclose

CLIENT = Path(caffe.__file__).parents[2] / "tests/classic_client"
COMMAND = f"'{CLIENT}' -weights w.caffemodel net.prototxt memory.prototxt mean.binaryproto"

NET = """input: "data" input_shape { dim: [1, 3, 8, 8] }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 8 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "loc" type: "Convolution" bottom: "conv" top: "loc" convolution_param {
        num_output: 4 kernel_size: 1 weight_filler { type: "gaussian" std: 0.01 } } }
layer { name: "conf" type: "Convolution" bottom: "conv" top: "conf"
        convolution_param { num_output: 2 kernel_size: 1 weight_filler { type: "xavier" } } }
layer { name: "prob" type: "Softmax" bottom: "conf" top: "prob" }
"""
SSD = """
layer { name: "l" type: "Permute" bottom: "loc" top: "l" permute_param { order: [0, 2, 3, 1] } }
layer { name: "p" type: "Permute" bottom: "prob" top: "p" permute_param { order: [0, 2, 3, 1] } }
layer { name: "lf" type: "Flatten" bottom: "l" top: "lf" }
layer { name: "pf" type: "Flatten" bottom: "p" top: "pf" }
layer { name: "priors" type: "PriorBox" bottom: "conv" bottom: "data" top: "priors"
        prior_box_param { min_size: 2 } }
layer { name: "found" type: "DetectionOutput" bottom: "lf" bottom: "pf" bottom: "priors"
        top: "found" detection_output_param { num_classes: 2 keep_top_k: 50 code_type: CENTER_SIZE
        confidence_threshold: 0.3 nms_param { nms_threshold: 0.4 } } }
"""
MEMORY = """layer { name: "d" type: "MemoryData" top: "data" top: "label"
  memory_data_param { batch_size: 2 channels: 3 height: 2 width: 2 }
  transform_param { crop_size: 2 mean_value: [1, 2, 3] scale: 0.5 } }"""


def filled(seed, *shape):
    return ((np.arange(np.prod(shape)) * 7 + seed) % 11 - 5.0).reshape(shape)


@pytest.mark.parametrize("head", ["", SSD], ids=["classifier", "detector"])
def test_an_old_program_gets_pythons_results(shell, write, head):
    net = caffe.Net(write("net.prototxt", NET + head), caffe.TEST)
    net.save("w.caffemodel")
    write("memory.prototxt", MEMORY)
    mean = caffe.caffe_pb2.BlobProto(num=1, channels=2, height=1, width=2, data=[1, 2, 3, 4])
    Path("mean.binaryproto").write_bytes(mean.SerializeToString())
    lines = shell(COMMAND + " 2>log.txt").splitlines()
    printed = {name: words.split() for name, words in (line.split(":") for line in lines)}

    def check(name, expected):
        assert tuple(map(int, printed[f"{name} shape"])) == expected.shape, name
        assert_allclose(np.array(printed[name], float), expected.ravel(), 1e-4, 1e-5, err_msg=name)

    assert (printed["blobs"], printed["layers"]) == (list(net.blobs), net._layer_names)
    assert printed["planned"] == ["2", "8", "4", "5"]
    net.blobs["data"].reshape(2, 3, 6, 7)
    for i, output in enumerate(net.forward(data=filled(0, 2, 3, 6, 7)).values()):
        check(f"output {i}", output)
    check("conv", net.blobs["conv"].data)
    net.params["conv"][1].data[0] += 3
    for way in "shared", "assigned", "copied":
        check(way, net.forward(data=filled(1, 2, 3, 6, 7))[net.outputs[-1]])
    for name, blob in net.blobs.items():
        check(f"edited {name}", blob.data)
    assert_allclose(np.array(printed["held"], float), net.blobs["conv"].data[1, 0, 2, 3], 1e-4)

    check("labels", np.array([4, 5]).reshape(2, 1, 1, 1))
    check("samples", filled(2, 4, 3, 2, 2)[2:])
    image = np.arange(48).reshape(4, 4, 3)[1:3, 1:3]
    for name in {"image", "datum"} & {"image", *printed}:
        check(name, (image - [1, 2, 3]).transpose(2, 0, 1)[None] / 2)
    check("mean", np.array([1, 2, 3, 4]).reshape(1, 2, 1, 2))
    assert "no effect" not in Path("log.txt").read_text()


def test_bad_input_is_an_exception(shell, write):
    write("net.prototxt", NET.replace("Softmax", "Softmox"))
    assert "error: net.prototxt:9" in shell(COMMAND, status=1)

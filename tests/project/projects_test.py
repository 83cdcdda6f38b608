"""The projects that `caffe init` writes learn, wherever they are used from."""

import json
import shutil
from pathlib import Path

import caffe
import numpy as np
import pytest
from folders import images, masks, voc

TASKS = {
    "accuracy": lambda: images("{split}/{name}/{i}.png"),
    "mean_iou": lambda: (images("{split}/images/{i}.png"), masks("{split}/masks/{i}.png")),
    "mAP": lambda: (images("{split}/{i}.png"), voc("{split}/{i}.xml")),
}


def convolution(name, bottom, settings):
    return f"""layer {{ name: "{name}" type: "Convolution" bottom: "{bottom}" top: "{name}"
        convolution_param {{ num_output: 8 {settings} weight_filler {{ type: "msra" }} }} }}
        layer {{ name: "{name}/relu" type: "ReLU" bottom: "{name}" top: "{name}" }}"""


def classifier(window):
    """Some of its names are those that a project would like to use."""
    return f"""layer {{ name: "in" type: "Input" top: "image"
                       input_param {{ shape {{ dim: [1, 3, 64, 64] }} }} }}
        {convolution("label", "image", f"{window} stride: 2")}
        {convolution("scores", "label", f"{window} stride: 2")}
        {convolution("branch", "scores", "kernel_size: 3 pad: 1")}
        layer {{ name: "loss" type: "Eltwise" bottom: "scores" bottom: "branch" top: "loss" }}
        {convolution("last", "loss", f"{window} stride: 2")}
        layer {{ name: "pool" type: "Pooling" bottom: "last" top: "pool"
                 pooling_param {{ pool: AVE global_pooling: true }} }}
        layer {{ name: "fc" type: "InnerProduct" bottom: "pool" top: "fc"
                 inner_product_param {{ num_output: 7 weight_filler {{ type: "xavier" }} }} }}"""


@pytest.mark.parametrize("score", TASKS)
def test_a_project_learns_with_no_file_edited(score, init, shell):
    TASKS[score]()
    init("-epochs 120 -size 48")
    shutil.move("project", "moved here")
    Path("train_val.prototxt").write_text("another project's")
    solver = "-solver 'moved here/solver.prototxt'"
    assert "No problems found.\n" in shell(f"caffe check {solver}")
    assert "\nW" not in shell(f"caffe train {solver}")
    shell("cd 'moved here'; caffe test -solver solver.prototxt -json ../test.json")
    results = json.loads(Path("test.json").read_text())
    assert results["samples"] == 3
    assert results["scores"][score] > 0.8


@pytest.mark.parametrize("score", TASKS)
@pytest.mark.parametrize("form", ["onnx", "caffemodel"])
def test_a_backbone_brings_its_weights(form, score, init, shell, write):
    TASKS[score]()
    window = "kernel_size: 3 pad: 1" if form == "onnx" else "kernel_size: 2"  # which rounds down
    original = caffe.Net(write("net.prototxt", classifier(window)), caffe.TEST)
    original.save("net.caffemodel")
    shell("caffe convert -model net.prototxt -weights net.caffemodel -to onnx -output net")
    printed = init(f"-backbone net.{form} -epochs 1 -size 48")
    assert ("ImageNet's mean" in printed) == (form == "onnx")
    solver = caffe.get_solver("project/solver.prototxt")
    weights = [blobs[0].data for blobs in solver.net.params.values()]
    assert any(np.array_equal(each, original.params["last"][0].data) for each in weights)
    assert not any(len(each) == 7 for each in weights)
    del solver
    assert f"The best {score} is" in shell("caffe train -solver project/solver.prototxt")

"""A converted net gives what the trained one does."""

import shutil
from pathlib import Path

import caffe
import cv2
import numpy as np
import onnxruntime
import pytest
from prototxt import conv, edit, feed, layer


def predictions(shell, model):
    log = shell(f"caffe predict {model} -output out list.txt")
    assert 'Predicting from "fc" at 8x8' in log
    return Path("out/predictions.tsv").read_text()


def files(stem):
    return f"-model {stem}.prototxt -weights {stem}.caffemodel"


@pytest.mark.parametrize("mean_file", [False, True])
def test_a_deploy_net_carries_its_preprocessing(project, shell, mean_file):
    if mean_file:
        shell("convert_imageset -resize_width 12 -resize_height 10 ./ list.txt db")
        shell("compute_image_mean db mean")
        edit("net.prototxt", "mean_value: [90, 110, 130.5]", 'mean_file: "mean"')
    shell("caffe train -solver solver.prototxt")
    trained = "-model net.prototxt -weights run_iter_4.caffemodel"
    expected = predictions(shell, trained)
    shell(f"caffe convert {trained} -to bvlc -output first; rm -f mean")
    shell(f"caffe threshold {files('first')} -threshold_value_max 0 -output_model second")
    shell(f"caffe convert {files('second')} -to jacinto-0.17 -output third")
    shell(f"caffe optimize {files('third')} -output_model folded")
    shell(f"caffe predict {files('folded')} 0.png")
    log = shell(
        "caffe convert -model first.prototxt -weights run_iter_2.caffemodel -to onnx -output x"
    )
    assert ("not passed on" in log) == mean_file
    for stem in ("first", "second", "third"):
        assert predictions(shell, files(stem)) == expected
        lines = Path(f"{stem}.prototxt").read_text().splitlines()
        assert not [line for line in lines if "preprocessing" in line and line[0] != "#"]
    assert predictions(shell, f"{files('first')} -mean_value 0") != expected


def test_onnx_shapes_are_static_on_request(write, shell):
    text = feed("x", 1, 1, 16, 16) + conv("x", "down", "num_output: 1 kernel_size: 8 stride: 8")
    text += conv("down", "up", "num_output: 1 kernel_size: 8 stride: 8", "Deconvolution")
    caffe.Net(write("net.prototxt", text + layer("Eltwise", "x up", "y")), caffe.TEST).save(
        "net.caffemodel"
    )
    command = f"caffe convert {files('net')} -to onnx -output net"
    assert "a height that is a multiple of 8 and a width that is a multiple of 8" in shell(command)
    assert onnxruntime.InferenceSession("net.onnx").get_inputs()[0].shape[2] == "height"
    assert "multiple" not in shell(f"{command} -input_shape 2,1,24,40")
    session = onnxruntime.InferenceSession("net.onnx")
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [2, 1, 24, 40]
    assert session.run(None, {"x": np.ones((2, 1, 24, 40), "f")})[0].shape == (2, 1, 24, 40)


def test_opencv_reads_a_converted_net(trained, shell):
    shell(f"caffe convert {trained} -to bvlc -output out")
    image = np.random.default_rng(1).random((1, 3, 8, 8), np.float32)
    theirs = cv2.dnn.readNetFromCaffe("out.prototxt", "out.caffemodel")
    theirs.setInput(image)
    ours = caffe.Net("out.prototxt", "out.caffemodel", caffe.TEST).forward(data=image)["fc"]
    np.testing.assert_allclose(theirs.forward(), ours, atol=1e-4)


def test_names_stay_in_their_cells(trained, shell, write):
    Path("odd").mkdir()
    shutil.copy("0.png", "odd/a\tb\nc.png")
    write("names", 'plain\\name\nwith\ttab\n"open\n')
    shell(f"caffe predict {trained} -class_names names -output out odd")
    rows = [line.split("\t") for line in Path("out/predictions.tsv").read_text().splitlines()[1:]]
    assert [row[0] for row in rows] == ['"odd/a\\x09b\\x0ac.png"'] * 3
    assert {len(row) for row in rows} == {5}


@pytest.mark.parametrize(("channels", "kind"), [(4, np.uint8), (1, np.uint16)])
def test_predict_reads_pictures_as_the_database_had_them(write, shell, channels, kind):
    image = np.random.default_rng(1).integers(0, np.iinfo(kind).max, (4, 5, channels), kind)
    cv2.imwrite("a.png", image)
    flag = "-encoded" if channels == 4 else "-encoded -label_maps"
    shell(f"convert_imageset {flag} ./ {write('list.txt', 'a.png 0')} db")
    data = layer("Data", "", "x", 'data_param { source: "db" batch_size: 1 }')
    text = data + conv("x", "y", "num_output: 2 kernel_size: 1")
    caffe.Net(write("net.prototxt", text), caffe.TEST).save("net.caffemodel")
    shell(f"caffe convert {files('net')} -to bvlc -output deploy")
    for stem in ("net", "deploy"):
        shell(f"caffe predict {files(stem)} -blobs x -output {stem} a.png")
        assert np.array_equal(np.load(f"{stem}/x.npy")[0], image.transpose(2, 0, 1))


def test_predict_warns_when_it_cuts_16_bits(trained, shell):
    cv2.imwrite("deep.png", np.full((10, 12), 3000, np.uint16))
    assert "deep.png has 16 bits" in shell(f"caffe predict {trained} deep.png")


def test_a_deploy_net_takes_any_size_if_its_data_layer_did(write, shell):
    for name, side in (("a.png", 6), ("b.png", 9)):
        cv2.imwrite(name, np.full((side, side, 3), side, np.uint8))
    source = write("list.txt", "a.png 0\nb.png 1\n")
    text = layer("ImageData", "", "x", f'image_data_param {{ source: "{source}" }}')
    text += conv("x", "y", "num_output: 2 kernel_size: 3")
    text += layer("Pooling", "y", "z", "pooling_param { global_pooling: true }")
    caffe.Net(write("net.prototxt", text), caffe.TEST).save("net.caffemodel")
    shell(f"caffe convert {files('net')} -to bvlc -output deploy")
    assert "at 9x9" in shell(f"caffe predict {files('deploy')} list.txt")


def test_threshold_warns_if_it_prunes_next_to_nothing(write, shell):
    net = feed("x", 1, 32, 8, 8) + conv("x", "y", "num_output: 32 kernel_size: 3")
    caffe.Net(write("net.prototxt", net), caffe.TEST).save("net.caffemodel")
    command = f"caffe threshold {files('net')} -output_model out"
    assert "Next to nothing was pruned" in shell(f"{command} -threshold_value_max 1e-6")
    assert "Next to nothing" not in shell(
        f"{command} -threshold_value_max 9 -threshold_value_maxratio 1"
    )

"""Weights arrive where they belong, or there is an error."""

from pathlib import Path

import caffe
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from prototxt import append, conv, dense, edit, feed, layer, ones


def store(shapes, four_axes=False):
    model = caffe_pb2.NetParameter()
    stored = model.layer.add(name="y", type="Any")
    for shape in shapes:
        blob = stored.blobs.add(data=range(int(np.prod(shape))))
        if four_axes:
            blob.num, blob.channels, blob.height, blob.width = shape
        else:
            blob.shape.dim.extend(shape)
    Path("w").write_bytes(model.SerializeToString())
    return "w"


def read_model(path):
    return caffe_pb2.NetParameter.FromString(Path(path).read_bytes())


TALL = feed("x", 1, 1, 8, 8) + conv("x", "y", "num_output: 4 kernel_h: 7 kernel_w: 1")
DENSE = feed("x", 1, 3) + dense("x", "y", 4)


@pytest.mark.parametrize(
    ("text", "shape", "four_axes"),
    [
        (TALL, (4, 1, 1, 7), False),
        (TALL, (1, 4, 7, 1), False),
        (TALL, (4, 1, 1, 7), True),
        (TALL, (4, 7), False),
        (DENSE, (1, 1, 4, 3), False),
        (DENSE, (4, 3, 1, 1), True),
    ],
)
def test_axes_of_size_one_count(write, text, shape, four_axes):
    with pytest.raises(RuntimeError, match=f'"y".*but {"x".join(map(str, shape))} in w'):
        caffe.Net(write("net", text), store([shape, (1, 1, 1, 4)], four_axes), caffe.TEST)


@pytest.mark.parametrize(
    ("shapes", "four_axes"), [([(1, 1, 4, 3), (1, 1, 1, 4)], True), ([(4, 3), (1, 4, 1, 1)], False)]
)
def test_padded_shapes_load(write, shapes, four_axes):
    net = caffe.Net(write("net", DENSE), store(shapes, four_axes), caffe.TEST)
    assert net.params["y"][0].data.tolist() == np.arange(12).reshape(4, 3).tolist()
    assert net.params["y"][1].data.tolist() == [0, 1, 2, 3]


def test_hdf5_leaves_out_shared_blobs(shared):
    files = shared / "cases/files"
    net = caffe.Net(files / "half_shared.prototxt", files / "half_shared.caffemodel.h5", caffe.TEST)
    assert net.forward()["b"].tolist() == [[102, 102]]


def test_a_missing_blob_is_an_error_unless_shared(write):
    with pytest.raises(RuntimeError, match="it has 2 blobs, but w has 1"):
        caffe.Net(write("net", DENSE), store([(4, 3)]), caffe.TEST)


BLOBS = "blobs { shape { dim: [1, 2] } data: [2, 3] } blobs { shape { dim: 1 } data: 10 }"


def test_blobs_in_a_prototxt_are_the_weights(write, shell):
    write("net", ones("x", 1, 2) + dense("x", "y", 1, BLOBS))
    assert caffe.Net("net", caffe.TEST).forward()["y"].item() == 15
    shell("caffe convert -model net -to bvlc -output out")
    assert read_model("out.caffemodel").layer[1].blobs[0].data == [2, 3]
    edit("net", "dim: [1, 2] } data:", "dim: [2, 1] } data:")
    with pytest.raises(RuntimeError, match="needs shape 1x2, but has 2x1"):
        caffe.Net("net", caffe.TEST)


@pytest.mark.parametrize("field", ["ignore_shape_mismatch", "ignore_mismatching_blobs"])
def test_a_solver_may_skip_blobs_that_do_not_fit(trained, shell, field):
    edit("net.prototxt", "num_output: 3", "num_output: 5")
    edit("solver.prototxt", '"run"', '"tuned"')
    edit("solver.prototxt", "base_lr: 0.01", "base_lr: 0")
    command = "caffe train -solver solver.prototxt -weights run_iter_4.caffemodel"
    assert "rename the layer" in shell(command, 1)
    append("solver.prototxt", f"{field}: true")
    assert 'layer "fc": blob 0 has shape 5x144, but 3x144' in shell(command)
    before, after = (read_model(f"{run}_iter_4.caffemodel") for run in ("run", "tuned"))
    assert after.layer[1].blobs == before.layer[1].blobs
    shell(command.replace("train", "check"))


def test_layers_without_names_keep_their_own_weights(write):
    text = ones("x", 1, 2) + dense("x", "a", 2) + dense("a", "b", 2) + layer("Scale", "b", "b")
    for name in "xab":
        text = text.replace(f'name: "{name}"', "")
    net = caffe.Net(write("net", text), caffe.TEST)
    expected = net.forward()["b"].copy()
    net.save("named")
    model = read_model("named")
    for stored in model.layer:
        stored.name = ""  # as BVLC Caffe saves them
    Path("unnamed").write_bytes(model.SerializeToString())
    caffe.set_random_seed(2)
    for weights in ("named", "unnamed"):
        assert np.array_equal(caffe.Net("net", weights, caffe.TEST).forward()["b"], expected)


@pytest.mark.parametrize(
    "command",
    ["", "convert -to bvlc -output out", "optimize -output_model out", "quantize -output out"],
)
def test_a_caffemodel_holds_its_net(trained, shell, write, command):
    stem = "out" if command else "run_iter_4"
    if command:
        shell(f"caffe {command} {trained}")
    model = read_model(f"{stem}.caffemodel")
    if command.startswith("quantize"):
        assert model.layer[1].HasField("quantization_param")
        return
    alone = caffe.Net(write("alone.prototxt", model), caffe.TEST)
    usual = caffe.Net("out.prototxt" if command else "net.prototxt", caffe.TEST)
    usual.copy_from(f"{stem}.caffemodel")
    for net in (alone, usual):
        net.blobs["data"].data[...] = 1
        net.forward()
    assert np.array_equal(alone.blobs["fc"].data, usual.blobs["fc"].data)


def test_a_layer_of_the_test_net_alone_gets_its_weights(project, shell, write):
    only_in_tests = dense("x", "z", 1, f"{BLOBS} include {{ phase: TEST }}")
    text = ones("x", 1, 2) + dense("x", "y", 1, "loss_weight: 1") + only_in_tests
    caffe.Net(write("net.prototxt", text), caffe.TEST).save("w")
    edit("net.prototxt", BLOBS, "")
    append("solver.prototxt", "test_iter: 1 test_interval: 4")
    assert shell("caffe train -solver solver.prototxt -weights w").count("z = 15\n") == 2


def test_weights_for_a_layer_that_takes_none_are_warned_of(write, shell):
    text = ones("x", 1, 2) + dense("x", "y", 2) + layer("PReLU", "y", "z")
    caffe.Net(write("net", text), caffe.TEST).save("w")
    edit("net", "PReLU", "ReLU")
    assert '"z": a ReLU layer takes no weights' in shell("caffe test -model net -weights w")


def test_an_unnamed_layer_is_found_whatever_else_is_unnamed(write):
    text = ones("x", 1, 2) + dense("x", "y", 2).replace('name: "y"', "")
    trained = caffe.Net(write("train", text + 'layer { type: "Silence" bottom: "x" }'), caffe.TEST)
    trained.save("w")
    assert read_model("w").layer[-2].name == ""
    loaded, sharing = (
        caffe.Net(write("deploy", text), "w", caffe.TEST),
        caffe.Net("deploy", caffe.TEST),
    )
    sharing.share_with(trained)
    for net in (loaded, sharing):
        assert np.array_equal(net.forward()["y"], trained.forward()["y"])


def test_hdf5_keeps_every_name(write):
    names = ["a", "a/0", "a/b", "/c/Conv", "d//e", "f/", ".", "g/./h", "%2F", "7"]
    text = ones("x", 1, 2) + "".join(dense("x", name, 1) for name in names)
    saved = caffe.Net(write("net", text), caffe.TEST)
    saved.save("w.h5")
    loaded = caffe.Net("net", "w.h5", caffe.TEST)
    for name in names:
        assert np.array_equal(loaded.params[name][0].data, saved.params[name][0].data)

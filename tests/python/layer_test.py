import gc
import os
import sys
import weakref
from pathlib import Path

import caffe
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def python(layer, wiring, text=""):
    return f"""layer {{ name: "{layer}" type: "Python" {wiring}
      python_param {{ module: "user_layers" layer: "{layer}" param_str: "{text}" }} }}\n"""


INPUT = 'layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [1, 2, 2, 2] } } }\n'
X = np.arange(-3, 5, dtype=np.float32).reshape(1, 2, 2, 2)


@pytest.fixture
def fitting(write, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{Path(__file__).parent}:{os.environ['PYTHONPATH']}")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    write(
        "net.prototxt",
        python("Line", 'top: "x" top: "t"', "8")
        + python("Gain", 'bottom: "x" top: "y"')
        + 'layer { name: "loss" type: "EuclideanLoss" bottom: "y" bottom: "t" top: "loss" }',
    )
    solver = "net: 'net.prototxt' base_lr: 0.3 lr_policy: 'fixed' max_iter: 60 snapshot_prefix: 'r'"
    return write("solver.prototxt", solver)


def test_both_passes(write):
    text = "force_backward: true\n" + INPUT + python("Gain", 'bottom: "x" top: "y"')
    net = caffe.Net(write("net.prototxt", text), caffe.TEST)
    assert_array_equal(net.forward(x=X)["y"], 2 * X)
    net.params["Gain"][0].data[...] = 5
    assert_array_equal(net.forward()["y"], 5 * X)
    assert_array_equal(net.backward(y=X)["x"], 5 * X)
    assert net.params["Gain"][0].diff == (X * X).sum()


class Counter(caffe.Layer):
    def __init__(self, settings):
        super().__init__(settings)
        self.name = settings.name

    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.size = self.blobs[0]

    def forward(self, bottom, top):  # only here does it give its top a shape
        top[0].reshape(1, int(self.size.data[0]))
        top[0].data[...] = np.arange(top[0].count)


def test_a_net_shows_the_layer_itself(write):
    text = python("Counter", 'top: "y"').replace("user_layers", __name__)
    text += 'layer { name: "z" type: "Power" bottom: "y" top: "z" power_param { shift: 1 } }'
    net = caffe.Net(write("net.prototxt", text), caffe.TEST)
    layer = net.layers[0]
    assert isinstance(layer, Counter) and (layer.type, layer.name) == ("Python", "Counter")
    for size, blob in (3, layer.size), (2, net.params["Counter"][0]):
        blob.data[0] = size
        assert_array_equal(net.forward()["z"], [np.arange(size) + 1])
        assert layer.blobs[0].data == size
    with pytest.raises(RuntimeError, match="setup"):
        layer.blobs.add_blob(1)
    net, blob, layer = None, None, weakref.ref(layer)
    gc.collect()
    assert layer() is None


def test_shapes_that_follow_values_and_exceptions_that_keep_their_type(write):
    text = INPUT + python("Positives", 'bottom: "x" top: "y"')
    text += 'layer { name: "z" type: "Power" bottom: "y" top: "z" power_param { shift: 1 } }'
    net = caffe.Net(write("net.prototxt", text), caffe.TEST)
    assert_array_equal(net.forward(x=X)["z"], [2, 3, 4, 5])
    with pytest.raises(LookupError, match="nothing is positive"):
        net.forward(x=0 * X)
    assert_array_equal(net.forward(x=-X)["z"], [4, 3, 2])


@pytest.mark.parametrize("optimize", [False, True])
def test_training(fitting, optimize):
    solver = caffe.SGDSolver(fitting, optimize=optimize)
    solver.solve()
    assert_allclose(solver.net.params["Gain"][0].data, 3, atol=1e-3)


def test_training_from_the_command_line(fitting, shell, write):
    shell("caffe train -solver solver.prototxt")
    net = caffe.Net("net.prototxt", "r_iter_60.caffemodel", caffe.TEST)
    assert_allclose(net.params["Gain"][0].data, 3, atol=1e-3)
    write("net.prototxt", Path("net.prototxt").read_text().replace('"8"', '"eight"'))
    message = shell("caffe train -solver solver.prototxt", status=1).splitlines()[-1]
    assert message.startswith("error: net.prototxt:1")
    assert "ValueError" in message
    assert "user_layers.py:" in message


def test_training_on_two_ranks(fitting, shell):
    if not (Path(caffe.__file__).parents[2] / "lib/libcaffe_mpi.so").exists():
        pytest.skip("no MPI")
    mpirun = "mpirun --allow-run-as-root --oversubscribe -n 2"
    shell(f"{mpirun} python3 -m caffe train -solver solver.prototxt")
    net = caffe.Net("net.prototxt", "r_iter_60.caffemodel", caffe.TEST)
    assert_allclose(net.params["Gain"][0].data, 3, atol=1e-3)


def test_what_faster_rcnn_s_layers_and_scripts_rely_on(write):
    net = caffe.Net(write("net.prototxt", python("Line", 'top: "x" top: "t"', "8")), caffe.TEST)
    own = net.layers[0]
    assert (own.type, own.param_str_) == ("Python", "8")
    assert own.phase == caffe.TEST
    assert {"TEST": 1}[str(own.phase)]
    own.param_str = "3"
    assert net.forward()["x"].shape == (3, 1)


@pytest.mark.parametrize("optimize", [False, True])
def test_an_empty_branch_adds_nothing_to_outputs_losses_or_gradients(write, optimize):
    """As in a feature pyramid, where a level may get no regions."""
    text = """force_backward: true
      input: "x" input_shape { dim: [3, 2] } input: "keep" input_shape { dim: 3 }
      layer { name: "some" type: "Filter" bottom: ["x", "keep"] top: "some" }
      layer { name: "fc" type: "InnerProduct" bottom: "some" top: "fc"
              inner_product_param { num_output: 2 weight_filler { value: 1 } } }
      layer { name: "flat" type: "Reshape" bottom: "fc" top: "flat"
              reshape_param { shape { dim: [0, -1] } } }
      layer { name: "loss" type: "L1Loss" bottom: ["flat", "some"] top: "loss" }
      layer { name: "y" type: "Concat" bottom: ["flat", "x"] top: "y" concat_param { axis: 0 } }"""
    net = caffe.Net(write("net.prototxt", text), caffe.TRAIN, optimize=optimize)
    x = np.array([[1, 2], [3, 4], [5, 6]], np.float32)
    for keep, rows, loss in ([0, 1, 0], [[7, 7]], 7), ([0] * 3, [], 0), ([1, 0, 0], [[3, 3]], 3):
        tops = net.forward(x=x, keep=keep)
        assert (tops["y"].tolist(), tops["loss"]) == (rows + x.tolist(), loss)
        net.clear_param_diffs()
        net.blobs["y"].diff[...] = 1
        assert_array_equal(net.backward()["x"], [[1 + 3 * kept] * 2 for kept in keep])
        assert net.params["fc"][1].diff.tolist() == [2 * len(rows)] * 2

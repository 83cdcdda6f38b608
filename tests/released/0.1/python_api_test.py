"""A script written against release 0.1: its public names, and its arguments by keyword."""

from pathlib import Path

import caffe
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from numpy.testing import assert_allclose, assert_array_equal

NAMES = """TEST TRAIN AdaDeltaSolver AdaGradSolver AdamSolver Blob Classifier Detector Layer
NesterovSolver Net NetSpec RMSPropSolver SGDSolver Solver __version__ caffe_pb2 get_solver io
layer_type_list layers params set_device set_mode_cpu set_mode_gpu set_num_threads set_random_seed
to_proto"""

NET = f"""name: "released" force_backward: true
layer {{ name: "x" type: "Input" top: "x" input_param {{ shape {{ dim: [1, 1, 1, 2] }} }} }}
layer {{ name: "h" type: "Python" bottom: "x" top: "h"
         python_param {{ module: "{__name__}" layer: "Gain" param_str: "2" }} }}
layer {{ name: "y" type: "InnerProduct" bottom: "h" top: "y"
         include {{ stage: "full" min_level: 1 }}
         inner_product_param {{ num_output: 1 bias_term: false weight_filler {{ value: 3 }} }} }}
"""
TRAINING = """
layer { name: "data" type: "MemoryData" top: "x" top: "label"
        memory_data_param { batch_size: 1 channels: 1 height: 1 width: 1 } }
layer { name: "y" type: "InnerProduct" bottom: "x" top: "y"
        inner_product_param { num_output: 1 bias_term: false } }
layer { name: "loss" type: "EuclideanLoss" bottom: "y" bottom: "label" top: "loss" }
"""
SOLVER = 'net: "net.prototxt" base_lr: 0.5 lr_policy: "fixed" max_iter: 4 snapshot_prefix: "run"'


class Gain(caffe.Layer):
    def setup(self, bottom, top):
        assert (self.phase, self.rank, self.ranks) == (caffe.TEST, 0, 1)
        self.blobs.add_blob(1)
        self.blobs[0].data[...] = float(self.param_str)

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = self.blobs[0].data * bottom[0].data

    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] = (top[0].diff * bottom[0].data).sum()
        if propagate_down[0]:
            bottom[0].diff[...] = self.blobs[0].data * top[0].diff


@pytest.fixture
def net(write):
    path = write("net.prototxt", NET)
    return caffe.Net(network_file=path, phase=caffe.TEST, level=1, stages=["full"])


def test_names():
    assert set(NAMES.split()) <= set(caffe.__all__) & set(dir(caffe))
    assert (caffe.TRAIN, caffe.TEST) == (0, 1)
    assert caffe.caffe_pb2 is caffe.io.caffe_pb2 is caffe_pb2
    types = Path(__file__).with_name("layer_types.txt").read_text().splitlines()[1:]
    assert {*types, "Python"} <= set(caffe.layer_type_list())


def test_modes():
    caffe.set_device(index=0)
    caffe.set_mode_gpu()
    caffe.set_mode_cpu()
    caffe.set_num_threads(count=0)
    caffe.set_random_seed(seed=1)


def test_a_nets_structure(net):
    assert (net.name, net.inputs, net.outputs) == ("released", ["x"], ["y"])
    assert list(net.blobs) == list(net.layer_dict) == net._layer_names == ["x", "h", "y"]
    assert [layer.type for layer in net.layers] == ["Input", "Python", "InnerProduct"]
    assert list(net.params) == ["h", "y"] and net.layers[2].blobs[0].shape == (1, 2)
    assert (net.bottom_names["y"], net.top_names["y"]) == (["h"], ["y"])
    assert net.blob_loss_weights["y"] == 0
    x = net.blobs["x"]
    x.reshape(4, 1, 1, 2)
    net.reshape()
    assert isinstance(x, caffe.Blob) and net.blobs["y"].shape == (4, 1)
    assert (x.num, x.channels, x.height, x.width, x.count) == (4, 1, 1, 2, 8)


def test_passes(net):
    x = np.array([1, 2], np.float32).reshape(1, 1, 1, 2)
    outputs = net.forward(blobs=["h"], start="h", end="y", x=x)
    assert outputs["y"] == 18 and outputs["h"].ravel().tolist() == [2, 4]
    gradients = net.backward(diffs=["h"], start="y", end="h", y=np.ones((1, 1)))
    assert gradients["x"].ravel().tolist() == [6, 6] and net.params["h"][0].diff == 9
    net.clear_param_diffs()
    assert net.params["h"][0].diff == 0
    many = np.concatenate([x, 2 * x])
    assert net.forward_all(blobs=["h"], x=many)["y"].ravel().tolist() == [18, 36]
    outputs, gradients = net.forward_backward_all(blobs=["h"], diffs=["h"], x=many, y=[[1], [2]])
    assert outputs["h"].shape == many.shape and gradients["h"].ravel().tolist() == [3, 3, 6, 6]


def test_weights(net):
    net.params["y"][0].data *= 2
    net.save(path="w")
    variant = {"level": 1, "stages": ["full"]}
    fast = caffe.Net("net.prototxt", caffe.TEST, weights="w", optimize=True, keep=["h"], **variant)
    by_position = caffe.Net("net.prototxt", "w", caffe.TEST, **variant)
    copied, shared = (caffe.Net("net.prototxt", caffe.TEST, **variant) for _ in range(2))
    copied.copy_from(path="w")
    shared.share_with(other=net)
    for other in fast, by_position, copied, shared:
        assert other.forward(blobs=["h"], x=np.ones((1, 1, 1, 2)))["y"] == 24


def test_solvers(write):
    write("net.prototxt", TRAINING)
    path = write("solver.prototxt", SOLVER)
    for kind in "SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam":
        assert isinstance(getattr(caffe, f"{kind}Solver")(path), caffe.Solver)
    assert caffe.Solver(path=path, optimize=True, keep=["y"]).test_nets == []

    solver = caffe.get_solver(path=path, optimize=False, keep=None)
    assert isinstance(solver, caffe.SGDSolver) and solver.param.max_iter == 4
    solver.net.set_input_arrays(data=np.ones((1, 1, 1, 1)), labels=np.ones(1))
    weight, calls = solver.net.params["y"][0], []
    solver.add_callback(
        on_start=lambda: calls.append("start"), on_gradients_ready=lambda: calls.append("ready")
    )
    solver.step(iterations=1)  # each step halves the weight's distance from 1
    assert (solver.iter, weight.data, calls) == (1, 0.5, ["start", "ready"])
    solver.snapshot()
    solver.net.clear_param_diffs()
    solver.net.forward()
    solver.net.backward()
    solver.apply_update()
    assert (solver.iter, weight.data) == (2, 0.75)
    solver.restore(solverstate="run_iter_1.solverstate")
    assert (solver.iter, weight.data) == (1, 0.5)
    solver.solve(resume_file="run_iter_1.solverstate")
    assert (solver.iter, weight.data) == (4, 0.9375)


def test_net_spec():
    n = caffe.NetSpec()
    n.a, n.b = caffe.layers.Input(shape=[{"dim": [1, 1, 2, 2]}], ntop=2)
    n["relu"] = caffe.layers.ReLU(n.a, in_place=True)
    n.pool = caffe.layers.Pooling(n["relu"], pool=caffe.params.Pooling.AVE, kernel_size=1)
    n.first, n.second = caffe.layers.TanH(n.b), caffe.layers.TanH(n.b)
    del n.first, n["second"]
    n.update(name="pool", params={"kernel_size": 2})
    assert n.keys() == list(n) == list(n.tops) == ["a", "b", "relu", "pool"] and "pool" in n
    assert n.vals()[-1] is n.pool and n.pool.fn.type_name == "Pooling"
    for net in n.to_proto(verbose=False), n.pool.to_proto(), caffe.to_proto(n.pool):
        assert [layer.type for layer in net.layer] == ["Input", "ReLU", "Pooling"]
        assert net.layer[1].top == net.layer[1].bottom
        assert net.layer[2].pooling_param.kernel_size == 2


def test_messages():
    array = np.arange(6, dtype=np.uint8).reshape(1, 2, 3)
    datum = caffe.io.array_to_datum(arr=array, label=7)
    assert datum.label == 7
    assert_array_equal(caffe.io.datum_to_array(datum=datum), array)
    blob = caffe.io.array_to_blobproto(arr=array, diff=2 * array)
    assert_array_equal(caffe.io.blobproto_to_array(blob=blob), array)
    assert_array_equal(caffe.io.blobproto_to_array(blob=blob, return_diff=True), 2 * array)


def test_transformer():
    transformer = caffe.io.Transformer(inputs={"x": (1, 3, 1, 1)})
    transformer.set_transpose(in_="x", order=(2, 0, 1))
    transformer.set_channel_swap(in_="x", order=(2, 1, 0))
    transformer.set_raw_scale(in_="x", scale=10)
    transformer.set_mean(in_="x", mean=np.array([1, 2, 3]))
    transformer.set_input_scale(in_="x", scale=2)
    for setting in "inputs", "transpose", "channel_swap", "raw_scale", "mean", "input_scale":
        assert "x" in getattr(transformer, setting)
    item = transformer.preprocess(in_="x", data=np.array([[[1, 2, 3]]]))
    assert item.ravel().tolist() == [58, 36, 14]
    assert transformer.deprocess(in_="x", data=item).tolist() == [[[1, 2, 3]]]


def test_images(write, shell):
    shell("caffe generate_scenes -train_images 1 -val_images 1 .")
    image = caffe.io.load_image(filename="val/images/0.png", color=True)
    small = caffe.io.resize_image(im=image, new_dims=(6, 8), interp_order=1)
    crops = caffe.io.oversample(images=[small], crop_dims=(4, 4))
    assert (small.shape, crops.shape) == ((6, 8, 3), (10, 4, 4, 3))

    n = caffe.NetSpec()
    n.x = caffe.layers.Input(shape={"dim": [1, 3, 4, 4]})
    n.means = caffe.layers.Pooling(n.x, pool=caffe.params.Pooling.AVE, global_pooling=True)
    caffe.Net(write("net.prototxt", n.to_proto()), caffe.TEST).save("w")
    options = {"model_file": "net.prototxt", "pretrained_file": "w", "mean": np.zeros(3)}
    options |= {"input_scale": 0.5, "raw_scale": 2, "channel_swap": (0, 1, 2)}

    classifier = caffe.Classifier(image_dims=(6, 8), **options)
    assert (list(classifier.image_dims), list(classifier.crop_dims)) == ([6, 8], [4, 4])
    assert isinstance(classifier.transformer, caffe.io.Transformer)
    means = classifier.predict(inputs=[image], oversample=True)
    assert_allclose(means[0], crops.mean((0, 1, 2)), 1e-5)

    detector = caffe.Detector(context_pad=0, **options)
    (found,) = detector.detect_windows(images_windows=[("val/images/0.png", [(0, 0, 4, 4)])])
    assert (found["filename"], found["window"]) == ("val/images/0.png", (0, 0, 4, 4))
    assert detector.context_pad == 0
    assert_allclose(found["prediction"], image[:4, :4].mean((0, 1)), 1e-5)

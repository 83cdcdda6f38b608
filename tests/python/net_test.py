import gc
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import caffe
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

NET = """force_backward: true
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [2, 3, 5, 4] } } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 3 kernel_size: 1 weight_filler { type: "xavier" } } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "twice" type: "Power" bottom: "conv" top: "twice" power_param { scale: 2 } }
layer { name: "sum" type: "Eltwise" bottom: "conv" bottom: "twice" top: "sum" }
"""


@pytest.fixture
def net(write):
    return caffe.Net(write("net.prototxt", NET), caffe.TEST)


@pytest.fixture
def close(tolerance):
    return lambda got, expected: assert_allclose(
        got, expected, 0, tolerance * np.abs(expected).max()
    )


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def weights(net):
    return net.params["conv"][0].data[:, :, 0, 0]


def expected(net, x):
    bias = net.params["conv"][1].data[:, None, None]
    return 3 * np.maximum(0, np.einsum("oi,nihw->nohw", weights(net), x) + bias)


def test_the_graph_is_shown_as_in_caffe(net):
    split = "conv_relu_0_split"
    assert list(net.blobs) == ["data", "conv", f"{split}_0", f"{split}_1", "twice", "sum"]
    assert net._layer_names == ["data", "conv", "relu", split, "twice", "sum"]
    assert (net.inputs, net.outputs, list(net.params)) == (["data"], ["sum"], ["conv"])
    assert (net._top_ids(2), net._bottom_ids(5)) == ([1], [3, 4])
    assert net.bottom_names["sum"] == [f"{split}_1", "twice"]
    assert net.layer_dict[split].type == "Split"
    blob = net.blobs["conv"]
    assert (blob.num, blob.channels, blob.height, blob.width, blob.count) == (2, 3, 5, 4, 120)
    assert not blob.data.any()
    assert "Convolution" in caffe.layer_type_list()


def test_views_that_are_held_work_both_ways(net, close):
    item, result = net.blobs["data"].data[1], net.blobs["sum"].data
    kernel = weights(net)
    for seed in range(3):
        item[...] = random(3, 5, 4, seed=seed)
        kernel *= -1.5
        net.forward()
        close(result[1:], expected(net, item[None]))
        assert result[1].any()


def test_views_outlive_their_net_and_its_shapes(write):
    net = caffe.Net(write("net.prototxt", NET), caffe.TEST)
    views = [net.forward(data=random(2, 3, 5, 4))["sum"], weights(net), net.blobs["data"].data]
    copies = [view.copy() for view in views]
    net.blobs["data"].reshape(9, 3, 40, 40)
    net.forward()
    del net
    gc.collect()
    caffe.Net("net.prototxt", caffe.TEST).forward()
    for view, copy in zip(views, copies, strict=True):
        assert_array_equal(view, copy)


def test_reshaping(net, close):
    net.blobs["data"].reshape(1, 3, 7, 2)
    net.reshape()
    assert net.blobs["sum"].data.shape == (1, 3, 7, 2)
    x = random(1, 3, 7, 2)
    close(net.forward(data=x)["sum"], expected(net, x))
    net.blobs["sum"].reshape(4)  # until its layer runs again
    assert net.blobs["sum"].data.shape == (4,)
    close(net.forward()["sum"], expected(net, x))
    net.blobs["data"].reshape(1, 4, 7, 2)
    with pytest.raises(RuntimeError, match="conv"):
        net.forward()
    net.blobs["data"].reshape(1, 3, 7, 2)
    close(net.forward(data=x)["sum"], expected(net, x))


def test_part_of_a_pass(net, close):
    x = random(2, 3, 5, 4)
    assert net.forward(data=x, end="conv")["conv"].min() < 0
    close(net.forward(start="relu")["sum"], expected(net, x))
    net.blobs["conv"].data[...] = 1
    close(net.forward(start="twice")["sum"], 3)
    net.blobs["conv"].data[...] = x
    close(net.forward(start="relu")["sum"], 3 * np.maximum(x, 0))


IN_PLACE = """
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: [2, 3, 5, 4] } } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 3 kernel_size: 1 weight_filler { type: "xavier" } } }
layer { name: "scale" type: "Scale" bottom: "conv" top: "conv" scale_param { bias_term: true } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "out" type: "Power" bottom: "conv" top: "out" power_param { scale: 2 } }
"""


def test_in_place_layers_run_fused_or_one_by_one(write, close):
    net, x = caffe.Net(write("net.prototxt", IN_PLACE), caffe.TEST), random(2, 3, 5, 4)
    linear = np.einsum("oi,nihw->nohw", weights(net), x)
    for factor in [-2, 3]:
        net.params["scale"][0].data[...] = factor
        close(net.forward(data=x)["out"], 2 * np.maximum(0, factor * linear))
        close(net.blobs["conv"].data, np.maximum(0, factor * linear))
    close(net.forward(end="conv")["conv"], linear)
    close(net.forward(start="scale", end="scale")["conv"], 3 * linear)
    close(net.forward(end="scale")["conv"], 3 * linear)
    net.blobs["conv"].data[...] = x
    close(net.forward(start="scale")["out"], 2 * np.maximum(0, 3 * x))


def test_gradients(net, close):
    x, seed = random(2, 3, 5, 4), random(2, 3, 5, 4, seed=1)
    inner = 3 * seed * (net.forward(data=x)["sum"] > 0)
    for times in 1, 2:
        close(net.backward(sum=seed)["data"], np.einsum("oi,nohw->nihw", weights(net), inner))
        close(net.params["conv"][1].diff, times * inner.sum((0, 2, 3)))
    net.clear_param_diffs()
    assert not net.params["conv"][1].diff.any()
    net.forward(end="conv")
    net.blobs["conv"].diff[...] = seed
    close(net.backward(start="conv")["data"], np.einsum("oi,nohw->nihw", weights(net), seed))


def test_any_number_of_items(net, close):
    x = random(5, 3, 5, 4)
    results = net.forward_all(data=x, blobs=["conv"])
    close(results["sum"], expected(net, x))
    close(3 * results["conv"], expected(net, x))
    outputs, diffs = net.forward_backward_all(data=x, sum=np.ones_like(x))
    close(diffs["data"], np.einsum("oi,nohw->nihw", weights(net), 3.0 * (outputs["sum"] > 0)))


def test_saving_loading_and_sharing(net, close):
    net.params["conv"][1].data += 2
    net.save("w.caffemodel")
    for loaded in (
        caffe.Net("net.prototxt", "w.caffemodel", caffe.TEST),
        caffe.Net("net.prototxt", weights="w.caffemodel", phase=caffe.TRAIN),
        caffe.Net("net.prototxt", caffe.TEST, weights="w.caffemodel"),
    ):
        assert_array_equal(loaded.params["conv"][1].data, 2)
    other = caffe.Net("net.prototxt", caffe.TEST)
    assert (weights(other) != weights(net)).any()
    other.share_with(net)
    weights(net)[...] = 0.5
    x = random(2, 3, 5, 4)
    close(other.forward(data=x)["sum"], expected(net, x))


def test_an_optimized_net_shows_what_is_kept(write, close):
    net = caffe.Net(write("net.prototxt", NET), caffe.TEST, optimize=True, keep=["conv"])
    assert list(net.blobs) == ["data", "conv", "sum"]
    x = random(2, 3, 5, 4)
    close(3 * net.forward(data=x, blobs=["conv"])["conv"], expected(net, x))
    with pytest.raises(KeyError, match="keep"):
        net.blobs["twice"]
    with pytest.raises(ValueError, match="optimize"):
        net.forward(end="conv")
    with pytest.raises(RuntimeError, match="only inputs"):
        net.blobs["sum"].reshape(4)


def test_a_backward_pass_needs_no_forward_pass(write, close):
    net = caffe.Net(write("net.prototxt", NET), caffe.TEST)
    net.blobs["data"].reshape(1, 3, 2, 2)
    net.reshape()
    net.blobs["conv"].diff[...] = seed = random(1, 3, 2, 2)
    close(net.backward(start="conv")["data"], np.einsum("oi,nohw->nihw", weights(net), seed))


def test_a_backward_pass_reaches_layers_that_ran_under_an_earlier_plan(write):
    text = (
        NET
        + """layer { name: "pool" type: "Pooling" bottom: "sum" top: "pool"
                            pooling_param { kernel_size: 2 stride: 2 } }
      layer { name: "i" type: "Input" top: "i" input_param { shape { dim: 1 } } }
      layer { name: "y" type: "BatchReindex" bottom: "pool" bottom: "i" top: "y" }"""
    )
    net = caffe.Net(write("net.prototxt", text), caffe.TEST)
    net.blobs["data"].data[...] = random(2, 3, 5, 4)
    net.forward(end="pool")
    net.blobs["i"].reshape(3)
    net.blobs["i"].data[...] = 1, 0, 1
    seed = net.forward(start="y")["y"].copy()
    in_parts = net.backward(y=seed)["data"].copy()
    net.forward()
    assert in_parts.any()
    assert_array_equal(in_parts, net.backward(y=seed)["data"])


def test_a_change_that_could_have_no_effect_raises(net):
    blob = net.params["conv"][0]
    for container, key in [
        (net.blobs, "data"),
        (net.params, "conv"),
        (net.params["conv"], 1),
        (net.layers[1].blobs, 1),
        (net.layers, 0),
        (net.blob_loss_weights, "sum"),
    ]:
        with pytest.raises(TypeError, match="write into a blob"):
            container[key] = blob
    with pytest.raises(AttributeError, match="built-in"):
        net.layers[1].blobs = []
    with pytest.raises(RuntimeError, match="weights"):
        blob.reshape(9)


def test_hooks_can_change_a_pass(net, close):
    net.after_forward(lambda layer: layer == 2 and net.blobs["conv"].data.fill(1))
    net.before_backward(lambda layer: layer == 1 and net.blobs["conv"].diff.fill(0))
    close(net.forward(data=random(2, 3, 5, 4))["sum"], 3)
    assert not net.backward(sum=random(2, 3, 5, 4))["data"].any()


def test_memory_data(write):
    text = """layer { name: "d" type: "MemoryData" top: "x" top: "y"
      memory_data_param { batch_size: 2 channels: 1 height: 1 width: 3 } }"""
    net = caffe.Net(write("net.prototxt", text), caffe.TEST)
    x = random(4, 1, 1, 3)
    net.set_input_arrays(x, np.arange(4).reshape(4, 1, 1, 1))
    net.forward()
    assert_array_equal(net.forward()["x"], x[2:])


def test_errors_are_exceptions(net, write):
    with pytest.raises(RuntimeError, match="missing"):
        caffe.Net("missing.prototxt", caffe.TEST)
    with pytest.raises(RuntimeError, match=r"bad\.prototxt:5.*Rleu"):
        caffe.Net(write("bad.prototxt", NET.replace("ReLU", "Rleu")), caffe.TEST)
    with pytest.raises(TypeError, match="phase"):
        caffe.Net("net.prototxt")
    with pytest.raises(RuntimeError, match="needs a forward pass"):
        caffe.Net("net.prototxt", caffe.TEST, optimize=True).backward()
    with pytest.raises(ValueError, match="forward_all"):
        net.forward(data=random(3, 3, 5, 4))
    with pytest.raises(ValueError, match="no layer 'cnov'"):
        net.forward(end="cnov")
    with pytest.raises(RuntimeError, match=r"net\.prototxt"):
        net.copy_from("net.prototxt")


def test_threads_take_turns_at_a_net(write):
    caffe.set_mode_cpu()
    net = caffe.Net(write("net.prototxt", NET), caffe.TEST)
    inputs = [random(40, 3, 5, 4, seed=seed) for seed in range(4)]
    results = {}

    def work(i):
        results[i] = net.forward_all(data=inputs[i])["sum"]

    threads = [threading.Thread(target=work, args=[i]) for i in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            step(thread)
    for i, x in enumerate(inputs):
        assert_allclose(results[i], expected(net, x), atol=1e-5)


def test_a_pass_in_parts_is_one_pass(write):
    text = """force_backward: true
      layer { name: "d" type: "MemoryData" top: "x" top: "y"
              memory_data_param { batch_size: 1 channels: 1 height: 1 width: 40 } }
      layer { name: "drop" type: "Dropout" bottom: "x" top: "drop" }
      layer { name: "z" type: "Scale" bottom: "drop" top: "z" scale_param { axis: 3 } }"""
    net = caffe.Net(write("net.prototxt", text), caffe.TRAIN)
    net.set_input_arrays(np.ones((4, 1, 1, 40)), np.arange(4).reshape(4, 1, 1, 1))
    for batch in range(3):
        net.forward(end="drop")
        assert net.forward(start="z")["y"].item() == batch
    first = net.blobs["z"].data.copy()
    assert (net.forward(start="drop")["z"] != first).any()
    assert net.forward()["y"].item() == 3


def test_what_is_written_to_dummy_data_stays_and_a_loss_has_its_weight(write):
    text = """force_backward: true
      layer { name: "x" type: "DummyData" top: "x" dummy_data_param { shape { dim: [1, 2] } } }
      layer { name: "y" type: "InnerProduct" bottom: "x" top: "y" loss_weight: 2
              inner_product_param { num_output: 1 weight_filler { value: 1 } } }"""
    net = caffe.Net(write("net.prototxt", text), caffe.TEST)
    net.blobs["x"].data[...] = 3
    assert [net.forward()["y"].item() for _ in range(2)] == [6, 6]
    assert net.blobs["y"].diff == 2
    net.blobs["x"].data[...] = 5
    net.backward()
    assert_array_equal(net.params["y"][0].diff, 10)
    net.backward(y=[[1]])
    assert_array_equal(net.params["y"][0].diff, 15)
    fast = caffe.Net("net.prototxt", caffe.TEST, optimize=True)
    fast.forward()
    with pytest.raises(RuntimeError, match="loss_weight"):
        fast.backward(y=[[1]])


def test_quantized_weights_follow_a_view_that_is_edited_later(write):
    text = """quantize: true net_quantization_param { update_quantization_param: false }
        layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [1, 1] } } }
        layer { name: "y" type: "InnerProduct" bottom: "x" top: "y"
                inner_product_param { num_output: 1 bias_term: false }
                quantization_param { qparam_w { quantize: true bitwidth: 8 scale_target: 4 } } }"""
    net = caffe.Net(write("q.prototxt", text), caffe.TEST)
    view = net.params["y"][0].data
    for weight, rounded in ((0.3, 0.25), (1.1, 1)):
        view[...] = weight
        assert_array_equal(net.forward(x=np.ones((1, 1)))["y"], rounded)


@pytest.mark.parametrize("optimize", [False, True])
def test_packed_weights_follow_views_whether_held_or_not(write, close, optimize):
    net = caffe.Net(write("net.prototxt", NET), caffe.TEST, optimize=optimize)
    x = random(2, 3, 5, 4)

    def check():
        close(net.forward(data=x)["sum"].copy(), expected(net, x))

    check()
    weights(net)[...] = random(3, 3, seed=1)
    check()
    held = weights(net)
    for seed in (2, 3):
        held[...] = random(3, 3, seed=seed)
        check()
    held *= -1
    del held
    check()


def test_an_input_that_is_given_shows_in_its_blob(net):
    held = net.blobs["data"].data
    for x in (random(2, 3, 5, 4), random(4, 5, 3, 2).T, random(2, 3, 5, 4).astype(float)):
        x.flags.writeable = False
        net.forward(data=x)
        assert_array_equal(held, x)
    del held
    net.forward(data=random(2, 3, 5, 4, seed=1))
    net.blobs["data"].reshape(1, 3, 5, 4)
    assert_array_equal(net.blobs["data"].data, random(2, 3, 5, 4, seed=1)[:1])


def test_clones_run_side_by_side_on_one_set_of_weights(write, close):
    caffe.set_mode_cpu()  # the mock CUDA is for one thread
    net = caffe.Net(write("net.prototxt", NET), caffe.TEST, optimize=True)
    net.blobs["data"].reshape(1, 3, 40, 50)
    clones = [net.clone() for _ in range(3)]
    weights(net)[...] = random(3, 3, seed=1)
    inputs = [random(1, 3, 40, 50, seed=seed) for seed in range(3)]
    wanted = [expected(net, x) for x in inputs]
    del net

    def serve(clone, x):
        return [clone.forward(data=x)["sum"].copy() for _ in range(20)]

    with ThreadPoolExecutor(3) as pool:
        for results, right in zip(pool.map(serve, clones, inputs), wanted, strict=True):
            close(np.stack(results), np.stack([right] * 20))


def test_shared_weights_outlast_their_owner(net):
    owners = [caffe.Net("net.prototxt", caffe.TEST) for _ in range(2)]
    net.share_with(owners[0])
    owners[0].share_with(owners[1])
    del owners
    gc.collect()
    weights(net)[...] = 1
    assert_array_equal(net.forward(data=np.ones((2, 3, 5, 4)))["sum"], 9)


def test_a_forked_child_can_run_a_net(write):
    caffe.set_mode_cpu()
    net = caffe.Net(write("net.prototxt", NET), caffe.TEST)
    net.blobs["data"].reshape(8, 3, 64, 64)
    for _ in range(20):  # right after a pass, the threads are still awake
        net.forward()
        child = multiprocessing.get_context("fork").Process(target=net.forward, daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0


def test_a_loss_weight_in_place_leaves_other_gradients_alone(write):
    write(
        "net.prototxt",
        """force_backward: true
        layer { name: "in" type: "Input" top: "a" top: "x" top: "cont" input_param {
          shape { dim: [2, 1, 1, 1, 5] } shape { dim: [4, 1, 1] } shape { dim: [4, 1] } } }
        layer { name: "s" type: "Scale" bottom: "a" top: "a" loss_weight: 1
                scale_param { axis: 0 bias_term: true } }
        layer { name: "r" type: "RNN" bottom: "x" bottom: "cont" top: "y"
                recurrent_param { num_output: 4 weight_filler { type: "gaussian" } } }""",
    )
    gradients = []
    for optimize in (False, True):
        caffe.set_random_seed(1)
        net = caffe.Net("net.prototxt", caffe.TEST, optimize=optimize)
        net.blobs["x"].data.flat = [-1, -1, 1, 1]
        net.blobs["cont"].data.flat = [1, 1, 0, 1]
        net.forward()
        net.blobs["y"].diff[...] = 0.5
        gradients.append(net.backward()["x"].copy())
    np.testing.assert_allclose(*gradients, rtol=1e-4)

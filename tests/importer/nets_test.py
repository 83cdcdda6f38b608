"""The blocks of real nets, as PyTorch's exporters write them, become the layers that one would
write by hand, and hold for other batches and image sizes."""

import math
from pathlib import Path

import caffe
import numpy as np
import pytest
from onnx_models import Graph, assert_matches, convert, expected, forward, layer_types, noise, run

EXPORTED, OTHER = (1, 8, 8, 12), (3, 8, 16, 20)


def squeeze_and_excite(g):
    gate = g.HardSigmoid(g.conv(g.ReduceMean(g.x, [-1, -2]), 8, 8, 1), alpha=1 / 6)
    return g.Mul(g.Expand(gate, g.Shape(g.x)), g.x)


def shuffle(g):
    groups = g.Transpose(g.Reshape(g.x, [1, 2, 4, 8, 12]), perm=[0, 2, 1, 3, 4])
    return g.Reshape(groups, [1, -1, 8, 12])


def group_norm(g):
    groups = g.InstanceNormalization(g.Reshape(g.x, [0, 2, -1]), [1.0, 1.0], [0.0, 0.0])
    return g.Add(g.Mul(g.Reshape(groups, g.Shape(g.x)), noise(8, 1, 1)), noise(8, 1, 1))


def convnext(g):
    y = g.LayerNormalization(g.Transpose(g.x, perm=[0, 2, 3, 1]), noise(8), noise(8))
    y = g.MatMul(g.Gelu(g.Add(g.MatMul(y, noise(8, 16)), noise(16))), noise(16, 8))
    return g.Add(g.Transpose(g.Mul(noise(8), y), perm=[0, 3, 1, 2]), g.x)


def classifier(g):
    features = g.Reshape(g.GlobalAveragePool(g.norm(g.x, 8)), [1, 8])
    return g.Gemm(features, noise(5, 8), noise(5), transB=1)


def pyramid(g):
    context = g.Resize(g.GlobalAveragePool(g.x), "", "", [1, 8, 8, 12], mode="linear")
    coarse = g.Resize(g.conv(g.x, 8, 8, strides=[2, 2]), "", "", [1, 8, 8, 12], mode="linear")
    return g.Concat(context, coarse, axis=1)


def gelu(g):
    return g.Mul(g.Mul(g.x, g.Add(g.Erf(g.Div(g.x, 1.4142135)), 1.0)), 0.5)


def gelu_by_tanh(g):
    inner = g.Mul(math.sqrt(2 / math.pi), g.Add(g.x, g.Mul(0.044715, g.Pow(g.x, 3.0))))
    return g.Mul(g.Mul(0.5, g.x), g.Add(1.0, g.Tanh(inner)))


def attention(g):
    tokens = g.Transpose(g.Reshape(g.x, [1, 8, 96]), perm=[2, 0, 1])
    rows = g.Gemm(g.Reshape(tokens, [96, 8]), noise(8, 8))
    heads = g.Transpose(g.Reshape(g.Reshape(rows, [96, 1, 8]), [96, 2, 4]), perm=[1, 0, 2])
    weights = g.Softmax(g.MatMul(heads, g.Transpose(heads, perm=[0, 2, 1])))
    return g.Reshape(g.MatMul(weights, heads), [1, 2, 96, 4])


def shuffle_across_the_batch(g):
    pairs = g.Transpose(g.Reshape(g.x, [4, 2, 96]), perm=[1, 0, 2])
    halves = g.Reshape(pairs, [2, -1, 4, 8, 12])
    return g.Concat(g.Gather(halves, 0), g.Relu(g.Gather(halves, 1)), axis=1)


def chunks(g):
    parts = g.SplitToSequence(g.x, 3, axis=1)
    return g.Concat(g.SequenceAt(parts, -1), g.SequenceAt(parts, 1), g.SequenceAt(parts, 0), axis=1)


def assignment(g):
    return g.ScatterND(g.x, [[[0, 2], [0, 3]]], g.Tanh(g.Slice(g.x, [2], [4], [1])))


def box_head(g):
    return g.Reshape(g.Transpose(g.x, perm=[0, 2, 3, 1]), [1, -1, 4])


def unpooling(g):
    y, indices = g.MaxPool(g.x, kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    every = g.MaxPool(g.x, kernel_shape=[1, 1], outputs=2)[1]
    indices = g.Sub(indices, g.Slice(every, [0, 0], [1, 1], [2, 3]))
    indices = g.Reshape(g.Add(indices, 96 * np.arange(8).reshape(1, 8, 1, 1)), [-1])
    row = g.ScatterND(np.zeros(768), g.Unsqueeze(indices, [-1]), g.Reshape(g.Tanh(y), [-1]))
    return g.Reshape(row, EXPORTED)


BLOCKS = {
    "chunks": (chunks, "Slice Concat"),
    "assignment": (assignment, "StridedSlice TanH StridedSlice StridedSlice Concat"),
    "box head": (box_head, "Permute Reshape"),
    "unpooling": (unpooling, "Pooling TanH Upsample"),
    "unread indices": (lambda g: g.MaxPool(g.x, kernel_shape=[2, 2], outputs=2)[0], "Pooling"),
    "squeeze and excite": (squeeze_and_excite, "Pooling Convolution HardSigmoid Broadcast"),
    "shuffle": (shuffle, "ShuffleChannel"),
    "group norm": (group_norm, "GroupNorm"),
    "ConvNeXt": (convnext, "LayerNorm Convolution GELU Convolution Scale Eltwise"),
    "classifier": (classifier, "BatchNorm Pooling InnerProduct"),
    "pyramid": (pyramid, "Pooling Resize Convolution Resize Concat"),
    "GELU": (gelu, "GELU"),
    "GELU by tanh": (gelu_by_tanh, "GELU"),
    "SiLU": (lambda g: g.Mul(g.x, g.Sigmoid(g.Mul(g.x, 1.702))), "Swish"),
    "Mish": (lambda g: g.Mul(g.Tanh(g.Softplus(g.x)), g.x), "Mish"),
    "HardSwish": (lambda g: g.Div(g.Mul(g.x, g.Clip(g.Add(g.x, 3.0), 0.0, 6.0)), 6.0), "HardSwish"),
    "almost HardSwish": (
        lambda g: g.Div(g.Mul(g.x, g.Clip(g.Add(g.x, 3.0), 0.0, 6.01)), 6.0),
        "Power Clip Eltwise Power",
    ),
    "even padding": (lambda g: g.conv(g.Pad(g.x, [0, 0, 1, 2] * 2), 8, 4), "Convolution"),
    "pixel shuffle": (lambda g: g.DepthToSpace(g.x, blocksize=2, mode="CRD"), "Deconvolution"),
    "half of a split": (lambda g: g.Split(g.x, [3, 5], axis=1, outputs=2)[1], "Slice Silence"),
}


def assert_matches_in_a_batch():
    batch = noise(3, *EXPORTED[1:])
    for blob, values in forward(batch).items():
        np.testing.assert_allclose(values[2:], expected(batch[2:])[blob], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_of_fixed_shape(name):
    block, types = BLOCKS[name]
    g = Graph(*EXPORTED)
    g.save(block(g))
    convert()
    assert sorted(layer_types().elements()) == sorted(types.split())
    assert_matches(EXPORTED)
    assert_matches_in_a_batch()
    assert forward(noise(*OTHER)).popitem()[1].shape[0] == OTHER[0]


def coordinates(g):
    return g.conv(g.Concat(g.x, noise(1, 2, 8, 12), axis=1), 10, 4)


@pytest.mark.parametrize("block", [attention, shuffle_across_the_batch, coordinates])
def test_the_samples_are_followed_through_fixed_sizes(block):
    g = Graph(*EXPORTED)
    g.save(block(g))
    assert "against its parts, on random inputs: the outputs agree" in convert()
    assert_matches_in_a_batch()


def test_a_model_that_holds_for_one_batch_is_announced():
    g = Graph(*EXPORTED)
    g.save(g.MatMul(g.Squeeze(g.GlobalAveragePool(g.x)), noise(8, 3)))
    convert(to="bvlc")
    assert "# The model's layers depend on its input's shape" in Path("net.prototxt").read_text()
    g = Graph(2, 8)
    g.save(g.Softmax(g.x, axis=0))
    assert "against its parts, on random inputs: the outputs differ" in convert()


def test_a_bound_beyond_the_image_holds_for_larger_ones():
    g = Graph("n", 8, "h", "w")
    g.save(g.Slice(g.x, [0], [512], [2]))
    convert()
    assert_matches((1, 8, 520, 2))


def computed_shapes(g):
    rows = g.Reshape(g.x, g.Concat(g.size(g.x, 0), [2, 4, -1], axis=0))
    tail = g.Slice(g.x, g.Sub(g.size(g.x, 3), [3]), g.size(g.x, 3), [3])
    large = g.ConvTranspose(g.x, noise(8, 2, 3, 3))
    cropped = g.Slice(large, [1, 1], g.Add(g.Shape(g.x, start=2), [1, 1]), [2, 3])
    doubled = g.Resize(g.x, "", "", g.Mul(g.Shape(g.x), [1, 1, 2, 2]))
    fixed = g.Resize(g.x, "", "", g.Concat(g.Shape(g.x, end=2), [224, 224], axis=0))
    return rows, tail, cropped, doubled, fixed


def test_sizes_that_a_model_computes_follow_the_input():
    g = Graph("n", 8, "h", "w")
    g.save(*computed_shapes(g))
    assert "-input_shape" not in convert()
    assert_matches((1, 8, 224, 224), (3, 8, 5, 7))


def test_layers_that_hold_for_one_size_are_announced_and_predict_imports_for_its_input():
    g = Graph("n", 8, "h", "w")
    g.save(g.Div(g.x, g.Cast(g.size(g.x, 2), to=1), name="y"))
    assert "depend on its input's size, and these are for 2x8x5x6" in convert(
        "-input_shape 2,8,5,6"
    )
    assert_matches((2, 8, 5, 6), (3, 8, 5, 6))
    np.save("x.npy", x := noise(1, 8, 4, 4))
    run("predict -model model.onnx -output out x.npy")
    np.testing.assert_allclose(np.load("out/y.npy"), x / 4)


def test_padding_that_depends_on_remainders_is_announced():
    g = Graph(1, 8, "h", "w")
    g.save(g.Conv(g.x, noise(4, 8, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"))
    assert "At some sizes the model pads or resizes otherwise" in convert()
    assert_matches((1, 8, 6, 10))


def test_names_are_the_models_and_an_output_may_also_be_read():
    g = Graph(*EXPORTED)
    weights = g.tensor(noise(8, 8, 1, 1), "block.0.conv.weight")
    features = g.Conv(g.x, weights, name='fea"tures\n#')
    twice = g.Conv(g.Relu(features), weights)
    g.save(features, twice, g.Identity(twice), g.Identity(g.x), g.Identity(noise(3)))
    convert()
    assert_matches(EXPORTED)
    net = caffe.Net("net.prototxt", caffe.TEST, weights="net.caffemodel")
    first, second = (blobs[0].data for name, blobs in net.params.items() if "block.0.conv" in name)
    first[...] = 7
    assert (second == 7).all(), "they share their weights"


def test_only_equal_blobs_are_shared():
    g = Graph(2, 4)
    weights, bias = g.tensor(noise(4, 4), "w"), g.tensor(noise(4))
    twice = g.Gemm(g.Tanh(g.Gemm(g.x, weights, bias)), weights, bias)
    g.save(g.Einsum(twice, weights, noise(4, 4), equation="bi,ji,jk->bk"))
    convert()
    assert_matches(g.shape)
    assert Path("net.prototxt").read_text().count('/bias" }') == 2


def test_an_imported_net_learns_but_keeps_its_preprocessing(write):
    g = Graph(4, 8, 8, 8)
    y = g.norm(g.conv(g.Sub(g.x, noise(8, 1, 1), name="centre"), 8, 8, name="conv"), 8)
    y = g.Mul(g.HardSwish(y), g.Sigmoid(g.ReduceMax(y, [1])))
    g.save(g.Gemm(g.Flatten(g.GlobalAveragePool(y)), noise(8, 3), name="scores"))
    convert()
    with open("net.prototxt", "a") as net:
        net.write("""layer { type: "Input" top: "label" input_param { shape { dim: 4 } } }
            layer { type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }""")
    settings = 'net: "net.prototxt" base_lr: 0.05 lr_policy: "fixed" momentum: 0.9 solver_mode: CPU'
    solver = caffe.get_solver(write("solver.prototxt", settings))
    solver.net.copy_from("net.caffemodel")
    before = {name: blobs[0].data.copy() for name, blobs in solver.net.params.items()}
    solver.net.blobs["x"].data[...] = noise(4, 8, 8, 8)
    solver.net.blobs["label"].data[...] = [0, 1, 2, 0]
    first_loss = float(solver.net.forward()["loss"])
    solver.step(60)
    assert solver.net.forward()["loss"] < first_loss / 5
    kept = [name for name, old in before.items() if (solver.net.params[name][0].data == old).all()]
    assert kept == ["centre"]


def test_a_quantized_model_stays_quantized():
    g = Graph(2, 3, 6, 6)
    integers = np.round(30 * noise(4, 3, 3, 3)).astype(np.int8)
    weights = g.DequantizeLinear(integers, [0.5, 0.25, 0.125, 0.25], np.zeros(4, np.int8), axis=0)

    def quantized(x, step, zero):
        return g.DequantizeLinear(g.QuantizeLinear(x, step, zero), step, zero)

    y = g.Relu(g.Conv(quantized(g.x, 1 / 64, np.int8(3)), weights))
    g.save(quantized(y, 0.25, np.uint8(0)))
    convert()
    assert_matches(g.shape)
    assert layer_types() == {"Split": 1, "Convolution": 1, "ReLU": 1}
    with open("net.prototxt") as net:
        assert "channel_scale: 2 channel_scale: 4 channel_scale: 8" in net.read()


@pytest.mark.parametrize(("step", "kind"), [(0.1, "ReLU"), (6 / 255, "ReLU6")])
def test_an_activation_that_a_range_stands_for_is_restored(step, kind):
    g = Graph(2, 3, 6, 6)
    steps = g.QuantizeLinear(g.conv(g.x, 3, 4), step, np.uint8(0))
    g.save(g.DequantizeLinear(steps, step, np.uint8(0), name="y"))
    convert()
    assert layer_types() == {"Convolution": 1, kind: 1}
    convert(to="bvlc")
    x = 3 * noise(*g.shape)
    np.testing.assert_allclose(forward(x)["y"], expected(x)["y"], atol=0.51 * step)

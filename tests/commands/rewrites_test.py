"""Layers that another Caffe lacks are written with its own, and give the same results."""

import re
from pathlib import Path

import caffe
import numpy as np
import pytest
from prototxt import feed, layer

# All that a rewrite may use: BVLC Caffe 1.0 and both releases of caffe-jacinto have these.
PLAIN_TYPES = """Bias BNLL Convolution Crop Deconvolution Eltwise InnerProduct Input Pooling Power
    ReLU Reshape Scale Sigmoid Silence Slice TanH Tile"""
NEWER_FIELDS = "round_mode|ceil_mode|torch_pooling|count_include_pad"
SHAPE = (2, 6, 8, 10)


def one(kind, block="", bottoms="x"):
    name, _, fields = block.partition(" ")
    return layer(kind, bottoms, "y", block and f"{name} {{ {fields} }}")


def pooling(fields):
    return one("Pooling", f"pooling_param {fields}")


def resize(fields):
    return one("Resize", f"resize_param {fields}")


def broadcast(operation, bottoms):
    return one("Broadcast", f"broadcast_param operation: {operation}", bottoms)


def constant(*sizes):
    return layer("Parameter", "", "c", f"parameter_param {{ shape {{ dim: {list(sizes)} }} }}")


PAD_MODES = ["REFLECT", "EDGE", "WRAP"]
GATE = layer("Pooling", "x", "gate", "pooling_param { pool: AVE global_pooling: true }")

# These stay exact for images of any size.
ANY_SIZE = [
    one("Clip", "clip_param min: -1.5 max: 0.1234567"),
    one("Clip", "clip_param min: 0 max: inf"),
    one("Clip", "clip_param min: -inf max: inf"),
    one("ReLU6"),
    one("ReLU6", "relu6_param negative_slope: 0.1"),
    one("Swish"),
    one("Swish", "swish_param beta: 1.702"),
    GATE + one("Axpy", bottoms="gate x x"),
    one("BN", "bn_param bn_mode: INFERENCE"),
    one("ShuffleChannel", "shuffle_channel_param group: 2"),
    one("CropCenter", "crop_center_param crop_size: [0, 1, 2, 1]"),
    one("Upsample", "upsample_param scale_h: 2 scale_w: 3"),
    one("HardSigmoid", "hard_sigmoid_param alpha: 0.2"),
    one("HardSwish"),
    one("Mish"),
    one("GELU", "gelu_param approximate: true"),
    one("Pad", "pad_param begin: [0, 3] end: [1, 1]"),
    one("Pad", "pad_param axis: 1 begin: 2 end: 1"),
    one("StridedSlice", "strided_slice_param axis: 1 begin: 3"),
    one("StridedSlice", "strided_slice_param axis: 1 begin: -1 step: -2"),
    resize("scale_h: 2 scale_w: 3"),
    resize("scale_h: 2 scale_w: 2 coordinates: ASYMMETRIC rounding: FLOOR"),
    *[GATE + broadcast(operation, "gate x") for operation in ("ADD", "SUB", "MUL", "MAX", "MIN")],
    constant(6, 1, 1) + broadcast("DIV", "x c"),
    constant(1, 6, 1, 1) + broadcast("MAX", "c x"),
    constant(1) + broadcast("SUB", "c x"),
    one("Reduce", "reduce_param operation: MEAN axis: [2, 3] keep_dims: false"),
    one("Reduce", "reduce_param operation: MIN axis: [-1, -2]"),
    one("GroupNorm", "group_norm_param eps: 3"),
    pooling("kernel_size: 3 stride: 2 pad: 1 ceil_mode: false"),
    pooling("pool: AVE kernel_h: 3 kernel_w: 2 stride: 2 round_mode: FLOOR"),
    pooling("kernel_size: 1 stride: 2 ceil_mode: false"),
    pooling("kernel_size: 3 pad: 1 ceil_mode: false"),
]
ONE_SIZE = [
    pooling("kernel_size: 2 stride: 2 ceil_mode: false"),
    pooling("pool: AVE kernel_size: 3 pad: 1 count_include_pad: false"),
    pooling("pool: AVE kernel_size: 3 stride: 2 pad: 1 count_include_pad: false"),
    pooling("pool: AVE kernel_size: 3 stride: 2 pad: 1 count_include_pad: false ceil_mode: false"),
    one("CropCenter", "crop_center_param crop_size: [0, 0, 3, 4]"),
    one("Interp", "interp_param zoom_factor: 3"),
    one("Interp", "interp_param shrink_factor: 2 pad_beg: -1"),
    one("Interp", "interp_param height: 16 width: 20"),
    GATE + one("Interp", "interp_param use_blob_size: true", "gate x"),
    one("Pad", "pad_param begin: [0, 0] end: [1, 1] value: -1e30"),
    one("Pad", "pad_param axis: 1 begin: [1, 2] end: [0, 1] value: 2"),
    *[one("Pad", f"pad_param begin: [2, 1] end: [3, 2] mode: {mode}") for mode in PAD_MODES],
    one("StridedSlice", "strided_slice_param axis: [2, -1] begin: [1, 0] step: [2, 3]"),
    one(
        "StridedSlice", "strided_slice_param axis: [3, 2] begin: [2, 6] end: [-3, 1] step: [1, -1]"
    ),
    resize("height: 16 width: 20 coordinates: ASYMMETRIC rounding: FLOOR"),
    resize("scale_h: 2 scale_w: 2 coordinates: ASYMMETRIC rounding: CEIL"),
    resize("mode: LINEAR scale_h: 2 scale_w: 3"),
    resize("mode: LINEAR scale_h: 2 scale_w: 2 coordinates: ALIGN_CORNERS"),
    resize("mode: CUBIC scale_h: 0.7 scale_w: 1.5"),
    layer("Reduce", "x", "map", "reduce_param { operation: MAX axis: 1 }")
    + broadcast("MUL", "map x"),
    constant(6, 1, 10) + broadcast("ADD", "x c"),
    one("Reduce", "reduce_param axis: [1, 3] keep_dims: false"),
    one("Reduce", "reduce_param axis: [2, 3]"),
    one("GroupNorm", "group_norm_param group: 2 eps: 3"),
    one("LayerNorm", "layer_norm_param axis: 1"),
    one("LayerNorm", "layer_norm_param eps: 3 scale_bias: false"),
    one("Permute", "permute_param order: [0, 2, 3, 1]"),
    one("Permute", "permute_param order: [0, 3, 1, 2]"),
    one("Transpose", "transpose_param dim: [0, 3, 2, 1]"),
]
ONE_BATCH_SIZE = [
    one("Permute", "permute_param order: [2, 0, 3, 1]"),
    one("Reduce", "reduce_param operation: MEAN axis: 0"),
    one("StridedSlice", "strided_slice_param axis: 0 begin: 1"),
]


def write_model(text):
    """A layer that works in place on the result must not change what others read."""
    text = feed("x", *SHAPE) + text
    text += layer("ReLU", "y", "leak", "relu_param { negative_slope: 0.5 }", tops="y")
    Path("net.prototxt").write_text(text + layer("Power", "x", "later"))
    net = caffe.Net("net.prototxt", caffe.TEST)
    for blobs in net.params.values():
        for blob in blobs:
            blob.data[...] = np.random.default_rng(blob.count).uniform(0.5, 2, blob.data.shape)
    net.save("net.caffemodel")


def convert(shell, target, status=0):
    files = "-model net.prototxt -weights net.caffemodel"
    return shell(f"caffe convert {files} -to {target} -output out", status)


def results(stem, shape):
    net = caffe.Net(f"{stem}.prototxt", f"{stem}.caffemodel", caffe.TEST)
    net.blobs["x"].reshape(*shape)
    return net.forward(x=np.random.default_rng(1).normal(0, 4, shape))


def check_rewrite(shell, text, shapes):
    write_model(text)
    log = convert(shell, "bvlc")
    written = Path("out.prototxt").read_text()
    assert set(re.findall(r'type: "(\w+)"', written)) <= {*PLAIN_TYPES.split(), "Parameter"}
    assert not re.search(NEWER_FIELDS, written)
    for shape in shapes:
        got, expected = results("out", shape), results("net", shape)
        assert got.keys() == expected.keys()
        for name, values in expected.items():
            assert got[name].shape == values.shape
            np.testing.assert_allclose(got[name], values, rtol=1e-5, atol=1e-5)
    limits = re.findall("rewritten for an input of 2x6x8x10(.*);", written)
    assert limits == re.findall("rewritten for an input of 2x6x8x10(.*);", log)
    return limits


@pytest.mark.parametrize("text", ANY_SIZE, ids=range(len(ANY_SIZE)))
def test_rewrites_for_any_size(shell, text):
    assert check_rewrite(shell, text, [SHAPE, (3, 6, 9, 7)]) == []


@pytest.mark.parametrize("text", ONE_SIZE, ids=range(len(ONE_SIZE)))
def test_rewrites_for_one_image_size_say_so(shell, text):
    assert check_rewrite(shell, text, [SHAPE, (3, *SHAPE[1:])]) == [", at any batch size"]


@pytest.mark.parametrize("text", ONE_BATCH_SIZE, ids=range(len(ONE_BATCH_SIZE)))
def test_rewrites_for_one_batch_size_say_so(shell, text):
    assert check_rewrite(shell, text, [SHAPE]) == [""]


def test_what_the_target_has_is_kept(shell):
    floor = "pooling_param { kernel_size: 3 stride: 2 ceil_mode: false }"
    write_model(layer("Pooling", "x", "p", floor) + one("Permute", "permute_param order: 1", "p"))
    convert(shell, "jacinto-0.17")
    written = Path("out.prototxt").read_text()
    assert re.findall(r'type: "(\w+)"', written) == ["Input", "Pooling", "Permute", "ReLU", "Power"]
    assert re.findall(NEWER_FIELDS, written) == ["torch_pooling"]


def test_dropout_that_stays_on_needs_no_field_of_a_fork(shell):
    write_model(one("Dropout", "dropout_param sample_weights_test: true random_seed: 1"))
    convert(shell, "bvlc")
    assert not re.search("sample_weights_test|random_seed", Path("out.prototxt").read_text())
    assert 0.4 < np.mean(results("out", SHAPE)["y"] == 0) < 0.6


def test_new_layers_take_no_name_that_is_in_use(shell):
    write_model(layer("Sigmoid", "x", "y/sigmoid") + one("Swish", bottoms="y/sigmoid"))
    convert(shell, "jacinto-0.15")
    np.testing.assert_allclose(results("out", SHAPE)["y"], results("net", SHAPE)["y"], rtol=1e-5)
    names = re.findall(r'  name: "(.*)"', Path("out.prototxt").read_text())
    assert len(set(names)) == len(names)


def test_all_that_cannot_be_written_is_listed(shell):
    masked = layer("Pooling", "x", "p", "pooling_param { kernel_size: 2 stride: 2 }", "p mask")
    write_model(masked + layer("Upsample", "p mask", "up") + one("Normalize", bottoms="up"))
    log = convert(shell, "bvlc", status=1)
    assert "2 layers cannot be written for" in log
    assert re.search(r'layer "up".*no Upsample layer with a mask\n.*layer "y".*no Normalize', log)
    assert not list(Path().glob("out*"))

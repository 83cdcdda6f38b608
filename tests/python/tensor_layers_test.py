"""The layers that imported models need, against NumPy, and their exports in ONNX Runtime."""

import itertools
import math

import caffe
import numpy as np
import pytest

onnxruntime = pytest.importorskip("onnxruntime")

IMAGES = (2, 6, 5, 7)
erf = np.vectorize(math.erf)


def net_text(kind, settings, shapes, channels_last=False):
    """A pooling that changes nothing hands on its bottom in channels-last order."""
    text, bottoms = "", []
    for i, shape in enumerate(shapes):
        text += f'input: "x{i}" input_shape {{ dim: {list(shape)} }}\n'
        bottoms.append(f"x{i}")
        if channels_last and len(shape) == 4:
            text += f"""layer {{ name: "p{i}" type: "Pooling" bottom: "x{i}" top: "p{i}"
                        pooling_param {{ pool: AVE kernel_size: 1 }} }}\n"""
            bottoms[-1] = f"p{i}"
    return text + f'layer {{ name: "y" type: "{kind}" bottom: {bottoms} top: "y" {settings} }}'


@pytest.fixture
def check(write, shell, tolerance):
    """`reference` gets the bottoms and then the parameters. Without it, the export stands in."""

    def check(kind, settings, shapes, reference=None, export=True):
        def draw(shape):
            return 3 * random.standard_normal(shape, np.float32)

        for channels_last in False, True:
            random = np.random.default_rng(1)
            text = net_text(kind, settings, shapes, channels_last)
            net = caffe.Net(write("net.prototxt", text), caffe.TEST, optimize=True)
            inputs = {f"x{i}": draw(shape) for i, shape in enumerate(shapes)}
            params = [blob.data for blob in net.params.get("y", [])]
            for values in params:
                values[...] = draw(values.shape)
            got = net.forward(**inputs)["y"]
            if not channels_last:
                expected = [exported(net, inputs)] if export else []
                if reference:
                    expected.append(reference(*map(np.float64, [*inputs.values(), *params])))
            for values in expected:
                assert got.shape == np.shape(values), text
                scale = np.abs(values[np.isfinite(values)]).max()
                np.testing.assert_allclose(got, values, 0, tolerance * scale, err_msg=text)

    def exported(net, inputs):
        net.save("weights.caffemodel")
        shell("caffe convert -model net.prototxt -weights weights.caffemodel -to onnx -output out")
        session = onnxruntime.InferenceSession("out.onnx")
        return session.run(None, {x.name: inputs[x.name] for x in session.get_inputs()})[0]

    return check


def test_activations(check):
    def tanh_gelu(x):
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))

    for kind, settings, reference in [
        ("HardSigmoid", "", lambda x: np.clip(x / 6 + 0.5, 0, 1)),
        ("HardSigmoid", "hard_sigmoid_param { alpha: 2 beta: 0 }", lambda x: np.clip(2 * x, 0, 1)),
        ("HardSwish", "", lambda x: x * np.clip(x + 3, 0, 6) / 6),
        ("GELU", "", lambda x: x / 2 * (1 + erf(x / math.sqrt(2)))),
        ("GELU", "gelu_param { approximate: true }", tanh_gelu),
        ("Mish", "", lambda x: x * np.tanh(np.logaddexp(x, 0))),
        ("Erf", "", erf),
    ]:
        check(kind, settings, [IMAGES], reference)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(check, mode):
    more = {"constant_values": -np.inf} if mode == "constant" else {}
    for shape, axis, pads, export in [
        (IMAGES, 2, [(1, 2), (3, 0)], True),
        (IMAGES, 1, [(2, 1), (0, 0), (0, 4)], False),
        ((3, 1, 2, 3, 4), 1, [(2, 0), (5, 6), (0, 7)], False),  # more than the axes hold
    ]:
        begin, end = map(list, zip(*pads, strict=True))
        fields = f"axis: {axis} begin: {begin} end: {end} mode: {mode.upper()}"
        settings = f"pad_param {{ {fields} {'value: -inf' if more else ''} }}"
        widths = [(0, 0)] * axis + pads + [(0, 0)] * (len(shape) - axis - len(pads))
        check("Pad", settings, [shape], lambda x, w=widths: np.pad(x, w, mode, **more), export)


def test_strided_slice(check):
    for fields, part in [
        ("axis: [2, 3] begin: [1, 0] step: [2, 2]", np.s_[:, :, 1::2, ::2]),
        ("axis: [-1, 1] begin: [-2, 1] end: [-99, 99] step: [-2, 3]", np.s_[:, 1::3, :, -2::-2]),
        ("axis: 1 begin: 99 step: -1", np.s_[:, ::-1]),
        ("axis: 2 begin: -4 end: -1", np.s_[:, :, -4:-1]),
        (f"axis: 3 begin: 2 end: {2**63 - 1} step: {2**31 - 1}", np.s_[..., 2:3]),
    ]:
        check(
            "StridedSlice", f"strided_slice_param {{ {fields} }}", [IMAGES], lambda x, p=part: x[p]
        )


@pytest.mark.parametrize(
    "coordinates", ["HALF_PIXEL", "PYTORCH_HALF_PIXEL", "ALIGN_CORNERS", "ASYMMETRIC"]
)
def test_resize(check, coordinates):
    roundings = ["ROUND_PREFER_FLOOR", "ROUND_PREFER_CEIL", "FLOOR", "CEIL"]
    modes = [f"rounding: {rounding}" for rounding in roundings]
    for mode, size in itertools.product(
        [*modes, "mode: LINEAR", "mode: CUBIC cubic_coefficient: -0.5"],
        ["scale_h: 2.5 scale_w: 0.7", "height: 1 width: 15"],
    ):
        settings = f"resize_param {{ {mode} coordinates: {coordinates} {size} }}"
        check("Resize", settings, [(2, 3, 5, 10)])


def test_resize_to_another_bottom(check):
    check("Resize", "", [IMAGES, (1, 1, 10, 21)], lambda x, _: x.repeat(2, 2).repeat(3, 3))


@pytest.mark.parametrize("operation", ["ADD", "SUB", "MUL", "DIV", "MAX", "MIN"])
def test_broadcast(check, operation):
    functions = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "DIV": np.divide}
    reference = (functions | {"MAX": np.maximum, "MIN": np.minimum})[operation]
    pairs = [
        (IMAGES, (2, 6, 1, 1)),
        ((2, 1, 5, 7), IMAGES),
        ((2, 6, 5, 1), (2, 6, 1, 7)),
        ((6, 5, 7), (1, 6, 5, 7)),  # of the top's size, and yet in another order
        ((3, 1), (3, 2)),  # so small that it has as much memory as the top
        ((3, 1, 2, 1, 5), (4, 1, 3, 1)),
    ]
    for i, shapes in enumerate(pairs):
        check(
            "Broadcast", f"broadcast_param {{ operation: {operation} }}", shapes, reference, i == 0
        )


@pytest.mark.parametrize("operation", ["sum", "mean", "max", "min"])
def test_reduce(check, operation):
    for axes, keep in [([1], True), ([2, -1], False), ([3], True), ([0, 2], False), ([], True)]:
        fields = f"operation: {operation.upper()} axis: {axes} keep_dims: {str(keep).lower()}"

        def reference(x, axes=axes, keep=keep):
            return getattr(x, operation)(tuple(axes) or None, keepdims=keep)

        check("Reduce", f"reduce_param {{ {fields} }}", [IMAGES], reference, len(axes) != 1)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.1)


def test_layer_norm(check):
    for first, count in (0, 2), (3, 1), (1, 1), (1, 2), (2, 2), (1, 3):
        axes, trailing = tuple(range(first, first + count)), (...,) + (None,) * (4 - first - count)

        def reference(x, scale, bias, axes=axes, trailing=trailing):
            return standardized(x, axes) * scale[trailing] + bias[trailing]

        settings = f"layer_norm_param {{ axis: {first} num_axes: {count} eps: 0.1 }}"
        check("LayerNorm", settings, [IMAGES], reference)
    settings = "layer_norm_param { scale_bias: false eps: 0.1 }"
    check("LayerNorm", settings, [(3, 4, 40)], lambda x: standardized(x, -1))


def test_group_norm(check):
    for shape, group, affine in itertools.product([IMAGES, (3, 6, 4)], [0, 2], ["true", "false"]):

        def reference(x, scale=1, bias=0, group=group):
            y = standardized(x.reshape(len(x), group or 6, -1), -1).reshape(x.shape)
            return (y.swapaxes(1, -1) * scale + bias).swapaxes(1, -1)

        settings = f"group_norm_param {{ group: {group} eps: 0.1 scale_bias: {affine} }}"
        check("GroupNorm", settings, [shape], reference)


def test_mat_mul(check):
    for shapes in [
        [(5, 7), (7, 3)],
        [IMAGES, (2, 6, 7, 4)],
        [IMAGES, (7, 4)],
        [(3, 5), IMAGES],
        [(2, 1, 5, 7), (3, 7, 4)],
    ]:
        check("MatMul", "", shapes, np.matmul, export=shapes[0] == IMAGES)


def test_a_batch_may_be_empty(write):
    for kind, settings, others in [
        ("Pad", "pad_param { begin: 1 end: 1 }", []),
        ("StridedSlice", "strided_slice_param { axis: 1 begin: 1 }", []),
        ("Resize", "resize_param { height: 2 width: 2 }", []),
        ("Broadcast", "", [(6, 1, 1)]),
        ("Reduce", "reduce_param { axis: 1 }", []),
        ("LayerNorm", "", []),
        ("GroupNorm", "", []),
        ("MatMul", "", [(7, 2)]),
    ]:
        text = net_text(kind, settings, [IMAGES, *others])
        net = caffe.Net(write("net.prototxt", text), caffe.TEST)
        net.blobs["x0"].reshape(0, *IMAGES[1:])
        assert len(net.forward()["y"]) == 0, kind


@pytest.mark.parametrize(
    ("kind", "settings", "others", "cause"),
    [
        ("Pad", "pad_param { begin: [1, 1] end: 1 }", [], "a begin and an end"),
        ("Pad", "pad_param { axis: 3 begin: [1, 1] end: [1, 1] }", [], "no 2 axes from axis 3"),
        ("StridedSlice", "strided_slice_param { axis: 1 begin: 3 end: 3 }", [], "selects nothing"),
        ("StridedSlice", "strided_slice_param { axis: 1 begin: 0 step: 0 }", [], "cannot be 0"),
        ("StridedSlice", "strided_slice_param { axis: [3, -1] begin: [0, 0] }", [], "3 twice"),
        ("StridedSlice", "strided_slice_param { axis: [1, 2] begin: 0 }", [], "1 begin values"),
        ("Resize", "", [], "exactly one of"),
        ("Resize", "resize_param { height: 2 }", [], "both height and width"),
        ("Resize", "resize_param { scale_h: 0.1 scale_w: 1 }", [], "no pixels"),
        ("Resize", "resize_param { scale_h: nan scale_w: 1 }", [], "scale_h"),
        ("Broadcast", "", [(2, 6)], "do not broadcast"),
        ("Reduce", "reduce_param { axis: 4 }", [], "axis 4 does not exist"),
        ("LayerNorm", "layer_norm_param { num_axes: 2 }", [], "no 2 axes from axis 3"),
        ("GroupNorm", "group_norm_param { group: 4 }", [], "6 channels do not divide into 4"),
        ("MatMul", "", [(5, 7)], "7 columns meet 5 rows"),
        ("MatMul", "", [(4, 7, 2)], "do not broadcast"),
    ],
)
def test_bad_settings_name_their_cause(write, kind, settings, others, cause):
    with pytest.raises(RuntimeError, match=cause):
        caffe.Net(write("net.prototxt", net_text(kind, settings, [IMAGES, *others])), caffe.TEST)


@pytest.mark.parametrize("optimize", [False, True])
def test_relu6_passes_no_gradient_at_its_bounds(write, optimize):
    text = """force_backward: true input: "x" input_shape { dim: [1, 16, 1, 1] }
        layer { name: "bn" type: "BatchNorm" bottom: "x" top: "y"
                batch_norm_param { scale_bias: true } }
        layer { type: "ReLU6" bottom: "y" top: "z" loss_weight: 1 }"""
    net = caffe.Net(write("net.prototxt", text), caffe.TRAIN, optimize=optimize)
    bias = net.params["bn"][4]
    bias.data[:5] = [-1, 0, 3, 6, 7]
    net.forward()
    net.backward()
    assert bias.diff[:5].tolist() == [0, 0, 1, 0, 0]

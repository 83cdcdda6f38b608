"""Each layer type, with every field of every `_param` block."""

import contextlib
import itertools
import re

import caffe
import inputs
import numpy as np
import pytest
from caffe.proto.caffe_pb2 import LayerParameter
from fields import silent_fields

RANDOM = np.random.default_rng(1)
BOTTOMS = {
    "x": RANDOM.normal(size=(4, 4, 4, 4)),
    "x2": RANDOM.normal(size=(4, 4, 4, 4)),
    "image": RANDOM.normal(size=(2, 4, 8, 8)),
    "positive": RANDOM.uniform(0.1, 1, (4, 4)),
    "rows": RANDOM.normal(size=(4, 4)),
    "rows2": RANDOM.normal(size=(4, 4)),
    "classes": np.array([0, 1, 2, 3]),
    "flags": np.array([0, 1, 0, 1]),
    "maps": RANDOM.integers(4, size=(4, 1, 4, 4)),
    "moving_maps": np.arange(64).reshape(4, 1, 4, 4) % 3,  # they change with each pass
    "bits": RANDOM.integers(2, size=(4, 4)),
    "mask": np.arange(256).reshape(4, 4, 4, 4) % 16,
    "steps": RANDOM.normal(size=(8, 2, 4)),
    "state": RANDOM.normal(size=(1, 2, 1)),
    "gates": RANDOM.normal(size=(1, 2, 4)),
    "cont": np.ones((1, 2)),
    "words": np.array([[2, 2], [2, 2]]),
    "offsets": RANDOM.normal(size=(1, 8 * 4)) / 4,
    "odds": RANDOM.random((1, 8 * 3)),
    "priors": np.array([[np.tile([0, 0, 0.5, 0.6], 8) + np.arange(8).repeat(4) / 30, [0.2] * 32]]),
    "found": np.array([[0, 1, 0.5, 0, 0, 0.4, 1], [0, 1, 0.5, 0, 0, 0.1, 1]]),
    "truth": np.array([[0, 1, 0, 0, 0, 1, 1, 1]]),
}

BOTTOMS |= {
    "regions": np.array([[0, 1, 0, 6, 5], [1, 2, 3, 4, 7]]),
    "objectness": np.linspace(0, 0.1, 8 * 2)[None],
    "grid": np.random.default_rng(2).normal(size=(1, 14, 4, 4)),
}

# A detector's predictions for two images, with priors that overlap, some of them over the edge.
CENTRES, REACH = RANDOM.uniform(0.15, 0.85, (40, 2)), RANDOM.uniform(0.1, 0.3, (40, 2))
BOTTOMS |= {
    "anchors": np.stack([np.c_[CENTRES - REACH, CENTRES + REACH], np.full((40, 4), 0.2)]),
    "shifts": RANDOM.normal(size=(2, 40 * 4)) / 2,
    "logits": RANDOM.normal(size=(2, 40 * 3)),
    "truth": np.c_[
        np.arange(6) % 2,
        np.arange(6) // 3 + 1,
        np.zeros(6),
        CENTRES[:6] - 0.2,
        CENTRES[:6] + 0.2,
        np.arange(6) == 2,
    ],
}

NOISE = '{ type: "gaussian" }'
FILLED = f"weight_filler {NOISE} bias_filler {{}}"
WINDOWS = ["kernel_size: 3", "kernel_h: 3 kernel_w: 3 stride_h: 1 stride_w: 1 pad_h: 1 pad_w: 1"]
FILLERS = ["constant", "uniform", "gaussian", "positive_unitball", "xavier", "msra", "bilinear"]


def layer(bottoms, block="", *variants, tops="y", more=""):
    """Examples of a layer. `block` is its block's name and fields, to which each variant adds."""
    wiring = f"bottom: {bottoms.split()} top: {tops.split()} {more}"
    if not block:
        return [wiring]
    name, _, fields = block.partition(" ")
    return [f"{wiring} {name} {{ {fields} {variant} }}" for variant in variants or [""]]


FILTERS = "noise_param { saltpepper: true saltpepper_param { fraction: 0.2 } }"
COLOURS = f"""{FILTERS} distort_param {{ brightness_prob: 1 brightness_delta: 9 hue_prob: 1
    hue_delta: 9 contrast_prob: 1 contrast_upper: 2 saturation_prob: 1 saturation_upper: 2 }}"""
FITTED = """resize_param { height: 9 width: 8 interp_mode: LINEAR
    resize_mode: FIT_LARGE_SIZE_AND_PAD }"""
TRANSFORMS = f"{COLOURS} {FITTED} expand_param {{ prob: 1 max_expand_ratio: 2 }}"


def source(block, *variants, transform="", tops="y labels", steps=TRANSFORMS):
    """The last example has the `steps`, which would hide the effects of other fields."""
    plain = layer("", block, *variants, tops=tops, more=f"transform_param {{ {transform} }}")
    return [*plain, f"{plain[0]} transform_param {{ {steps} }}"]


def convolutions(fields):
    return layer("image", f"convolution_param {fields} {FILLED}", *WINDOWS)


def segmentation(images, maps, fields=""):
    paths = f'image_list_path: "{images}" label_list_path: "{maps}"'
    block = f"image_label_data_param {paths} batch_size: 4 {fields}"
    scaled = "scale_prob: 0.7 scale_min: 0.5 scale_max: 2"
    sliced = "label_slice { dim: [2, 2] stride: [2, 2] offset: [0, 0] }"
    return source(block, f"size_max: 6 {scaled}", sliced, transform="crop_size: 8")


def class_loss(block):
    return layer("x maps", block, more="loss_param { ignore_label: 1 normalize: true }")


EXAMPLES = {
    # ---- Sources and sinks
    "Input": layer("", "input_param shape { dim: 2 }"),
    "Data": [
        *source('data_param source: "classes_lmdb" batch_size: 4 shuffle: true'),
        *source('data_param source: "grey_lmdb" batch_size: 4'),
    ],
    "ImageData": source(
        'image_data_param source: "classes.txt" batch_size: 4',
        "shuffle: true",
        "new_height: 6 new_width: 6",
    ),
    "DenseImageData": source(
        'dense_image_data_param source: "pairs.txt" batch_size: 4',
        "",
        "new_height: 6 new_width: 6 crop_height: 4 crop_width: 4",
    ),
    "ImageLabelData": segmentation("images_lmdb", "maps_lmdb")
    + source('image_label_data_param image_list_path: "grey_lmdb" label_list_path: "maps_lmdb"'),
    "ImageLabelListData": segmentation("odd_images.txt", "odd_maps.txt", "check_image_files: true"),
    "ImageSegData": source(
        'image_data_param source: "pairs.txt" batch_size: 4 label_type: PIXEL',
        "",
        "new_height: 6 new_width: 6",
        transform="crop_height: 20 crop_width: 20",
        tops="y labels sizes",
        steps=COLOURS,
    ),
    "TextLineData": source(
        'text_line_data_param source: "lines.txt" batch_size: 4 shuffle: true',
        "is_color: true",
        "",
        tops="y labels lengths",
        steps=COLOURS,
    ),
    "AnnotatedData": [
        *source('data_param source: "grey_lmdb" batch_size: 4 shuffle: true'),
        *layer(
            "",
            'annotated_data_param label_map_file: "a.prototxt" batch_sampler {'
            " sampler { min_scale: 0.3 min_aspect_ratio: 0.5 max_aspect_ratio: 2 }"
            " sample_constraint {} }",
            tops="y labels",
            more='data_param { source: "annotated.txt" batch_size: 16 }'
            f" transform_param {{ {TRANSFORMS} emit_constraint {{ emit_type: MIN_OVERLAP }} }}",
        ),
    ],
    "HDF5Data": layer("", 'hdf5_data_param source: "rows.txt" batch_size: 4', tops="data"),
    "HDF5Output": layer("x x2", 'hdf5_output_param file_name: "out.h5"', tops=""),
    "MemoryData": layer(
        "", "memory_data_param batch_size: 4 channels: 2 height: 2 width: 2", tops="y labels"
    ),
    "DummyData": layer(
        "",
        "dummy_data_param data_filler {}",
        "shape { dim: 2 }",
        "num: 1 channels: 1 height: 1 width: 1",
    ),
    "Parameter": layer("", "parameter_param shape { dim: 2 }"),
    "ContinuationIndicator": layer("", "continuation_indicator_param time_step: 2 batch_size: 4"),
    "SyntheticLabels": layer("image", "synthetic_labels_param", more="softmax_param {}"),
    "Silence": layer("x", tops=""),
    "Python": layer("x", 'python_param module: "layers_test" layer: "Repeat"'),
    # ---- Linear layers
    "Convolution": convolutions("num_output: 2"),
    "ConvolutionDepthwise": convolutions(""),
    "DepthwiseConvolution": convolutions("num_output: 4"),
    "Deconvolution": convolutions("num_output: 2"),
    "CuDNNDeconvolution": convolutions("num_output: 2"),
    "InnerProduct": layer("x", f"inner_product_param num_output: 2 {FILLED}"),
    "Embed": layer("classes", f"embed_param num_output: 2 input_dim: 4 {FILLED}"),
    "Scale": layer("x", f"scale_param filler {NOISE}", "", "bias_term: true bias_filler {}"),
    "Bias": layer("x", f"bias_param filler {NOISE}"),
    "Eltwise": layer("x x2", "eltwise_param", "", "coeff: [1, 2]"),
    "Axpy": layer("rows x x2"),
    "Reduction": layer("x", "reduction_param"),
    "Broadcast": layer("x rows", "broadcast_param"),
    "Reduce": layer("x", "reduce_param axis: 1"),
    "MatMul": layer("x rows"),
    # ---- Normalization and activations
    "BatchNorm": layer("x", "batch_norm_param", "", "scale_filler { value: 1 } bias_filler {}"),
    "BN": layer(
        "x",
        "bn_param",
        "scale_filler { value: 1 } shift_filler {}",
        "slope_filler { value: 1 } bias_filler {}",
    ),
    "LayerNorm": layer("x", "layer_norm_param axis: 1"),
    "GroupNorm": layer("x", "group_norm_param"),
    "LRN": layer("x", "lrn_param"),
    "MVN": layer("x", "mvn_param"),
    "Normalize": layer("x", f"norm_param scale_filler {NOISE}"),
    "AbsVal": layer("x"),
    "BNLL": layer("x"),
    "Clip": layer("x", "clip_param min: 0 max: 1"),
    "ELU": layer("x", "elu_param"),
    "Exp": layer("x", "exp_param"),
    "Erf": layer("x"),
    "GELU": layer("x", "gelu_param"),
    "HardSigmoid": layer("x", "hard_sigmoid_param"),
    "HardSwish": layer("x"),
    "Mish": layer("x"),
    "Log": layer("positive", "log_param"),
    "Power": layer("positive", "power_param"),
    "PReLU": layer("x", "prelu_param filler {}"),
    "ReLU": layer("x", "relu_param"),
    "ReLU6": layer("x", "relu6_param"),
    "Sigmoid": layer("x", "sigmoid_param"),
    "Softmax": layer("x", "softmax_param"),
    "Swish": layer("x", "swish_param"),
    "TanH": layer("x", "tanh_param"),
    "Threshold": layer("x", "threshold_param"),
    "Dropout": layer("x", "dropout_param") + layer("x", "dropout_param", more="phase: TEST"),
    # ---- Pooling and resampling
    "Pooling": layer("image", "pooling_param", *WINDOWS, "kernel_size: 3 stride: 2")
    + layer("image", "pooling_param pool: AVE kernel_size: 3 pad: 1"),
    "SPP": layer("x", "spp_param pyramid_height: 2"),
    "Resize": layer(
        "x",
        "resize_param",
        "scale_h: 2 scale_w: 2",
        "height: 1 width: 3 mode: CUBIC",
        "height: 2 width: 2",
    ),
    "Im2col": layer("image", "convolution_param", *WINDOWS),
    "Interp": layer("x", "interp_param", "zoom_factor: 2", "shrink_factor: 2", "height: 3 width: 3")
    + layer("x image", "interp_param use_blob_size: true"),
    "Unpooling": layer(
        "x",
        "unpooling_param",
        "unpool: AVE kernel_size: 2 stride: 2 unpool_size: 8",
        "unpool: AVE kernel_h: 2 kernel_w: 2 stride_h: 2 stride_w: 2 unpool_h: 8 unpool_w: 8",
    ),
    "Upsample": layer(
        "x mask", "upsample_param", "", "scale_h: 2 scale_w: 2", "upsample_h: 8 upsample_w: 8"
    ),
    # ---- Shapes
    "Split": layer("x", tops="y y2"),
    "Flatten": layer("x", "flatten_param"),
    "Reshape": layer("x", "reshape_param shape { dim: [2, -1] }"),
    "Permute": layer("x", "permute_param order: 1"),
    "Transpose": layer("x", "transpose_param dim: [1, 0, 2, 3]"),
    "Reverse": layer("x", "reverse_param"),
    "Tile": layer("x", "tile_param tiles: 2"),
    "Crop": layer("image x", "crop_param"),
    "CropCenter": layer("image", "crop_center_param crop_size: [0, 0, 1, 1]"),
    "ShuffleChannel": layer("x", "shuffle_channel_param"),
    "Slice": layer("x", "slice_param", tops="y y2"),
    "Concat": layer("x x2", "concat_param"),
    "StridedSlice": layer("x", "strided_slice_param axis: 1 begin: 0 end: 3 step: 1"),
    "Pad": layer("x", "pad_param begin: 1 end: 1"),
    "BatchReindex": layer("x classes"),
    "Filter": layer("x flags"),
    # ---- Sequences
    "LSTM": layer("steps", f"recurrent_param num_output: 2 {FILLED}"),
    "RNN": layer("steps", f"recurrent_param num_output: 2 {FILLED}"),
    "Lstm": layer("steps", f"lstm_param num_output: 2 {FILLED}"),
    "LSTMUnit": layer("state gates cont", tops="y y2"),
    "LeakyIntegrator": layer("x", "leaky_integrator_param steps: 2 filler {}"),
    "TimeDelay": layer("x", "time_delay_param steps: 2"),
    # ---- Detection
    "PriorBox": layer(
        "x image",
        "prior_box_param min_size: 4",
        "max_size: 6 aspect_ratio: 2",
        "img_h: 9 img_w: 9 step_h: 2 step_w: 2",
    ),
    "DetectionOutput": layer(
        "offsets odds priors",
        "detection_output_param num_classes: 3 code_type: CENTER_SIZE",
        "nms_param { nms_threshold: 0.8 }",
    )
    + layer("offsets odds priors objectness offsets", "detection_output_param num_classes: 3"),
    "Yolov3DetectionOutput": layer(
        "grid",
        "yolov3_detection_output_param num_classes: 2 num_box: 2 mask_group_num: 1"
        " biases: [20, 30, 30, 20, 9, 9] mask: [0, 1] anchors_scale: 8 confidence_threshold: 0.3",
    ),
    "ROIPooling": layer("image regions", "roi_pooling_param pooled_h: 2 pooled_w: 2"),
    "PSROIPooling": layer(
        "image regions", "psroi_pooling_param output_dim: 1 group_size: 2 spatial_scale: 1"
    ),
    "Reorg": layer("x", "reorg_param stride: 2"),
    # ---- Losses and metrics
    "SoftmaxWithLoss": class_loss("softmax_param")
    + layer(
        "x maps",
        "loss_param",
        "label_weights: [1, 2, 3, 4]",
        "weight_by_label_freqs: true class_weighting: [1, 2, 3, 4]",
        more="softmax_param {}",
    ),
    "FocalLoss": class_loss("focal_loss_param")
    + layer(
        "x maps",
        "loss_param",
        "weight_by_label_freqs: true class_weighting: [1, 2, 3, 4]",
        more="focal_loss_param {}",
    ),
    "DiceLoss": layer("x maps", "dice_loss_param", more="loss_param { ignore_label: 1 }"),
    "InfogainLoss": class_loss('infogain_loss_param source: "infogain.binaryproto"'),
    "SigmoidCrossEntropyLoss": layer(
        "rows bits", "loss_param ignore_label: 1", "", "normalization: NONE"
    ),
    "HingeLoss": layer("rows classes", "hinge_loss_param"),
    "MultinomialLogisticLoss": layer("positive classes"),
    "EuclideanLoss": layer("x x2"),
    "L1Loss": layer("x x2"),
    "SmoothL1Loss": layer("x x2", "smooth_l1_loss_param"),
    "ContrastiveLoss": layer("rows rows2 flags", "contrastive_loss_param margin: 9"),
    "MultiBoxLoss": layer(
        "shifts logits anchors truth",
        "multibox_loss_param num_classes: 3",
        "nms_param { nms_threshold: 0.6 }",
        "mining_type: HARD_EXAMPLE sample_size: 9",
        more="loss_param { normalize: true }",
    ),
    "CtcLoss": layer("steps words", "ctc_loss_param"),
    "WarpCTCLoss": layer("steps words", "ctc_loss_param"),
    "Accuracy": layer("x maps", "accuracy_param"),
    "IOUAccuracy": layer("x maps", "accuracy_param"),
    "SegmentationAccuracy": layer("x maps", "accuracy_param"),
    "SegAccuracy": layer("x moving_maps", "seg_accuracy_param", more="accuracy_param {}"),
    "CTCGreedyDecoder": layer("steps", "ctc_decoder_param"),
    "DetectionEvaluate": layer("found truth", "detection_evaluate_param num_classes: 3"),
    "ArgMax": layer("x", "argmax_param") + layer("bits", "argmax_param"),
}

# Fields that need a particular value, by the end of their path.
VALUES = {
    "file_name": '"elsewhere.h5"',
    "type": '"uniform"',
    "mean_file": '"mean.binaryproto"',
    "rand_skip": "100",
    "history_size": "1",
    "HDF5Data.transform_param": "{}",  # refused, so it cannot be tried with the other blocks
    "do_neg_mining": "false",  # it only has to agree with mining_type
    "pad_beg": "-1",
    "pad_end": "-1",
}


class Repeat(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        top[0].data[0] = len(self.param_str)

    def backward(self, top, propagate_down, bottom):
        pass


def passes():
    """All values and gradients, in two passes."""
    net = caffe.Net("net.prototxt", caffe.TRAIN)
    if net.layers[-1].type == "MemoryData":
        net.set_input_arrays(np.ones(net.blobs["y"].shape), np.ones(net.blobs["labels"].shape))
    seen = []
    for step in 1, 2:
        for name in BOTTOMS.keys() & net.inputs:
            net.blobs[name].data[...] = np.roll(BOTTOMS[name], step if "moving" in name else 0)
        for name, top in net.forward().items():
            if not net.blob_loss_weights[name]:
                net.blobs[name].diff[...] = top + step
        net.backward()
        blobs = [*net.blobs.values(), *net.layers[-1].blobs]
        seen += [(blob.shape, blob.data.tobytes(), blob.diff.tobytes()) for blob in blobs]
    return seen


def net_around(layer, bottoms):
    declared = "".join(
        f'input: "{name}" input_shape {{ dim: {list(BOTTOMS[name].shape)} }} '
        for name in dict.fromkeys(bottoms)
    )
    return f"{declared} force_backward: true layer {{ {layer} }}"


@pytest.fixture
def run(observe):
    def run(layer):
        return observe(passes, net=net_around(layer, re.findall(r'bottom: "(.*)"', layer)))

    return run


@pytest.mark.parametrize("kind", caffe.layer_type_list())
def test_layer_type(kind, run):
    examples = [f'name: "it" type: "{kind}" {fields}' for fields in EXAMPLES[kind]]
    values = {field.removeprefix(f"{kind}."): value for field, value in VALUES.items()}
    blocks = r"(?!preprocessing_param)\w+_param" if kind == "Input" else r"\w+_param"
    assert silent_fields(LayerParameter, examples, run, values, only=blocks) == []


@pytest.mark.parametrize("kind", caffe.layer_type_list())
@pytest.mark.usefixtures("observe")
def test_empty_bottoms_are_taken_or_refused(kind, write, tmp_path):
    """Either way, the next pass is as if they had not been."""
    example = EXAMPLES[kind][0]
    bottoms = re.findall(r"'(\w+)'", example.partition("top:")[0])
    text = net_around(f'name: "it" type: "{kind}" {example}', bottoms)
    net = caffe.Net(write(tmp_path / "net.prototxt", text), caffe.TEST) if bottoms else None

    def shapes_after(emptied, axis):
        for name in bottoms:
            values = BOTTOMS[name]
            values = values.take([], axis) if name in emptied and axis < values.ndim else values
            net.blobs[name].reshape(*values.shape)
            net.blobs[name].data[...] = values
        shapes = [top.shape for top in net.forward().values()]
        net.backward()
        return shapes

    groups = [bottoms] + [[name] for name in bottoms] if bottoms else []
    for emptied, axis in itertools.product(groups, range(4)):
        before = shapes_after([], 0)
        with contextlib.suppress(RuntimeError):
            shapes_after(emptied, axis)
        assert shapes_after([], 0) == before


def test_preprocessing(command):
    """Input only holds this block, for `caffe predict`."""

    def predict(layer):
        net = f"layer {{ {layer} }} {classifier}"
        flags = "-weights classifier.caffemodel -blobs data -output out"
        return command(f"predict -model net.prototxt {flags} 16_bits.png", net=net)

    pooling = inputs.layer("Pooling", "features > scores", "pooling_param { global_pooling: true }")
    classifier = inputs.convolution("data > features", 5) + pooling
    picture = 'name: "it" type: "Input" input_param { shape { dim: [1, 3, 4, 4] } }'
    sizes = ["size_max: 6", "new_height: 9 new_width: 9", "crop_height: 4 crop_width: 4"]
    sizes.append(f"{FITTED} noise_param {{}}")
    examples = layer("", "preprocessing_param", *sizes, tops="data", more=picture)
    assert silent_fields(LayerParameter, examples, predict, {}, only="preprocessing_param") == []


@pytest.mark.parametrize("kind", FILLERS)
def test_filler(kind, run):
    block = f'dummy_data_param shape {{ dim: [4, 2, 3, 3] }} data_filler {{ type: "{kind}" }}'
    examples = layer("", block, more='name: "it" type: "DummyData"')
    values = {"type": '"gaussian"' if kind == "uniform" else '"uniform"'}
    assert silent_fields(LayerParameter, examples, run, values, only="dummy_data_param") == []


def test_a_field_that_does_nothing_is_found(run, monkeypatch):
    """Only the list of hints excuses this one."""
    monkeypatch.setattr("checker.HINTS", [])
    examples = layer("x", "relu_param", more='name: "it" type: "ReLU"')
    silent = silent_fields(LayerParameter, examples, run, {}, only="relu_param")
    assert silent == ["relu_param.engine CAFFE", "relu_param.engine CUDNN"]

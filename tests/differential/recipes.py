"""For each BVLC layer type, settings and further bottoms for a first bottom of shape x.

A recipe need not be right: BVLC Caffe tries each layer, and those that it refuses are dropped.
"""

import math

RECIPES = {}


def recipe(*types):
    def register(function):
        RECIPES.update(dict.fromkeys(types, function))
        return function

    return register


def plain(kind, block=None, **fields):
    """A type with one bottom, whose settings are each left out or drawn from a tuple."""

    def make(net, dice, x):
        axes = {name: dice.axis(x) for name in fields if name.endswith("axis")}
        return {block: dice.some(**fields | axes)} if block else {}

    RECIPES[kind] = make


# Random fillers cannot be compared, so the driver overwrites the weights after recording them.
FILLER = ({"value": 0.5}, {"type": "constant", "value": -1}, {})
AFFINE = {"scale": (0.5, -1, 2, 0), "shift": (3, 7, -0.5)}
FLAG = (True, False)

for kind in ("AbsVal", "BNLL", "Sigmoid", "TanH"):
    plain(kind)
plain("ArgMax", "argmax_param", out_max_val=FLAG, top_k=(1, 2, 3), axis=None)
plain("ELU", "elu_param", alpha=(0, 0.5, -1, 2))
plain("Exp", "exp_param", base=(-1, 2, 0.5, 1), **AFFINE)
plain("Flatten", "flatten_param", axis=None, end_axis=None)
plain("Log", "log_param", base=(-1, 2, 0.5, 10), **AFFINE)
plain("MVN", "mvn_param", normalize_variance=FLAG, across_channels=FLAG, eps=(1e-9, 1e-4, 0.1))
plain("Power", "power_param", power=(0, 1, 2, 3, 0.5, -1), **AFFINE)
plain("PReLU", "prelu_param", channel_shared=FLAG, filler=FILLER)
plain("ReLU", "relu_param", negative_slope=(0, 0.1, 1, 2, -0.5), engine="CAFFE")
plain("Softmax", "softmax_param", axis=None, engine="CAFFE")
plain("Threshold", "threshold_param", threshold=(0.3, -1))
plain(
    "BatchNorm",
    "batch_norm_param",
    use_global_stats=FLAG,
    moving_average_fraction=(0, 0.5, 1, 1.5),
    eps=(1e-3, 0.5),
)
plain(
    "LRN",
    "lrn_param",
    local_size=(1, 3, 5, 7),
    alpha=(0, 1e-4, 2),
    beta=(0, 0.5, 1, -1),
    k=(2, 0.5),
    norm_region=("ACROSS_CHANNELS", "WITHIN_CHANNEL"),
)


def weighted(dice):
    return dice.some(0.3, bias_term=FLAG, weight_filler=FILLER, bias_filler=FILLER)


def window(dice, axes=None):
    """A convolution's, with lists for that many axes, or else a pooling's."""
    settings = {}
    for stem, field, sizes, probability in (
        ("kernel", "kernel_size", (1, 1, 2, 3, 3, 4, 5), 1),
        ("stride", "stride", (1, 2, 2, 3), 0.5),
        ("pad", "pad", (0, 1, 1, 2), 0.5),
    ):
        if not dice.chance(probability):
            continue
        if dice.chance(0.25):
            settings |= dice.some(0.9, **{f"{stem}_h": sizes, f"{stem}_w": sizes})
        elif axes is None:
            settings[field] = dice.choice(sizes)
        else:
            settings[field] = dice.choices(sizes, k=dice.one(1, max(axes, 1)))
    return settings


@recipe("Convolution", "Deconvolution", "Im2col")
def convolution(net, dice, x):
    settings = dice.some(0.25, axis=dice.axis(x))
    axis = settings.get("axis", 1) % max(len(x), 1)
    axes = len(x) - axis - 1
    group = dice.one(1, 1, 1, 2, *x[axis : axis + 1])
    settings |= {"num_output": group * dice.one(1, 1, 2, 3, 8), "group": group}
    settings |= window(dice, axes) | weighted(dice)
    settings |= dice.some(0.1, weight_filler={"type": "bilinear"})
    dilation = dice.choices((1, 2, 3), k=dice.one(1, max(axes, 1)))
    settings |= dice.some(0.2, dilation=dilation, force_nd_im2col=True, engine="CAFFE")
    more = [net.like(x)] if dice.chance(0.1) else []
    return {"convolution_param": settings, "bottom": more, "tops": 1 + len(more)}


@recipe("Pooling")
def pooling(net, dice, x):
    settings = window(dice)
    if dice.chance(0.2):
        settings = {"global_pooling": True} | dice.some(0.2, stride=1, pad=0)
    return {"pooling_param": settings | dice.some(pool="AVE"), "tops": dice.one(1, 1, 1, 2)}


@recipe("SPP")
def spp(net, dice, x):
    return {"spp_param": {"pyramid_height": dice.one(1, 2, 3)} | dice.some(pool="AVE")}


@recipe("InnerProduct")
def inner_product(net, dice, x):
    settings = dice.some(0.4, axis=dice.axis(x), transpose=True) | weighted(dice)
    return {"inner_product_param": {"num_output": dice.one(1, 2, 3, 5, 16)} | settings}


@recipe("Embed")
def embed(net, dice, x):
    settings = {"num_output": dice.one(1, 3), "input_dim": 4} | weighted(dice)
    return {"embed_param": settings, "first": net.labels(dice.shape()[:3], range(4))}


@recipe("Scale", "Bias")
def broadcast(net, dice, x):
    settings = dice.some(axis=dice.axis(x), num_axes=(-1, 0, 1, 2), filler=FILLER)
    operand = x[settings.get("axis", 1) :][: dice.randint(0, 3)]
    more = [net.like(operand)] if dice.chance(0.4) else []
    if net.growing == "Bias":
        return {"bias_param": settings, "bottom": more}
    return {"scale_param": settings | dice.some(bias_term=True, bias_filler=FILLER), "bottom": more}


@recipe("Eltwise")
def eltwise(net, dice, x):
    more = [net.like(x) for _ in range(dice.one(1, 1, 2, 3))]
    coeff = dice.choices((1, -1, 0, 0.5), k=len(more) + 1)
    settings = dice.some(operation=("PROD", "SUM", "MAX"), coeff=coeff, stable_prod_grad=True)
    return {"eltwise_param": settings, "bottom": more}


@recipe("Reduction")
def reduction(net, dice, x):
    operations = ("SUM", "ASUM", "SUMSQ", "MEAN")
    return {"reduction_param": dice.some(operation=operations, axis=dice.axis(x), coeff=(0, -0.5))}


@recipe("Dropout")
def dropout(net, dice, x):
    is_random = "TRAIN" in net.phases
    return {"dropout_param": {"dropout_ratio": 0 if is_random else dice.one(0, 0.5, 0.9, 1)}}


@recipe("Reshape")
def reshape(net, dice, x):
    settings = dice.some(axis=dice.randint(-len(x) - 1, len(x)), num_axes=(-1, 0, 1, 2))
    sizes = dice.choices((0, 0, 1, 1, 2, 3), k=dice.randint(0, 3))
    if dice.chance(0.8):
        sizes.insert(dice.randint(0, len(sizes)), -1)
    return {"reshape_param": settings | {"shape": {"dim": sizes}}}


def axis_or_dim(dice, x, old_field):
    axis = dice.axis(x) if dice.chance(0.7) else 1
    position = axis % max(len(x), 1)
    return position, dice.one({"axis": axis}, {old_field: position}) if axis != 1 else {}


@recipe("Concat")
def concat(net, dice, x):
    axis, settings = axis_or_dim(dice, x, "concat_dim")
    shapes = [x, [*x[:axis], dice.randint(1, 3), *x[axis + 1 :]]]
    more = [net.like(shape) for shape in dice.choices(shapes, k=dice.one(0, 1, 1, 2))]
    return {"concat_param": settings, "bottom": more}


@recipe("Slice")
def slice_(net, dice, x):
    axis, settings = axis_or_dim(dice, x, "slice_dim")
    size = x[axis] if x else 1
    points = sorted(dice.sample(range(1, size), min(size - 1, dice.randint(0, 2))))
    return {"slice_param": settings | dice.some(slice_point=points), "tops": len(points) + 1}


@recipe("Crop")
def crop(net, dice, x):
    settings = dice.some(0.7, axis=dice.axis(x))
    cropped = len(x[settings.get("axis", 2) :])
    settings |= dice.some(offset=dice.choices((0, 0, 1), k=dice.one(1, cropped)))
    sizes = [dice.randint(1, size) for size in x] + dice.one([], [], [], [2])
    return {"crop_param": settings, "bottom": [net.like(sizes)]}


@recipe("Tile")
def tile(net, dice, x):
    return {"tile_param": {"tiles": dice.one(1, 2, 3)} | dice.some(axis=dice.axis(x))}


@recipe("Split")
def split(net, dice, x):
    return {"tops": dice.one(1, 2, 3)}


@recipe("Silence")
def silence(net, dice, x):
    return {"tops": 0, "bottom": [net.pick()] * dice.one(0, 1)}


@recipe("Parameter")
def parameter(net, dice, x):
    return {"parameter_param": {"shape": {"dim": x}}, "first": None}


@recipe("DummyData")
def dummy_data(net, dice, x):
    sizes = dict(zip(("num", "channels", "height", "width"), ([size] for size in x), strict=False))
    settings = sizes if len(x) == 4 and dice.chance(0.5) else {"shape": [{"dim": x}]}
    settings |= dice.some(0.8, data_filler=[dice.choice(FILLER)])
    return {"dummy_data_param": settings, "first": None, "tops": dice.one(1, 2)}


@recipe("BatchReindex")
def batch_reindex(net, dice, x):
    return {"bottom": [net.labels([dice.randint(1, 4)], range(math.prod(x[:1])))]}


@recipe("Filter")
def filter_(net, dice, x):
    more = [net.like(x[:1] + dice.shape()[:2]) for _ in range(dice.one(0, 1))]
    selector = net.labels(x[:1] + [1] * dice.one(0, 1, 3), (0, 1, 1, 1, -2, 0.5))
    return {"bottom": [*more, selector], "tops": len(more) + 1}


@recipe("LSTM", "RNN")
def recurrent(net, dice, x):
    units, streams = dice.one(1, 2, 4), math.prod(x[1:2])
    settings = {"num_output": units} | dice.some(0.3, weight_filler=FILLER, bias_filler=FILLER)
    more = [net.labels(x[:2], (0, 1, 1))]
    if dice.chance(0.3):
        more.append(net.like([streams, *dice.shape()[:2]]))
    states = dice.chance(0.3) * (2 if net.growing == "LSTM" else 1)
    if states:
        settings["expose_hidden"] = True
        more += [net.like([1, streams, units]) for _ in range(states)]
    return {"recurrent_param": settings, "bottom": more, "tops": 1 + states}


@recipe("LSTMUnit")
def lstm_unit(net, dice, x):
    streams, units = dice.one(1, 3), dice.one(1, 2)
    more = [net.like([1, streams, 4 * units]), net.labels([1, streams], (0, 1) * 8 + (0.5,))]
    return {"first": net.like([1, streams, units]), "bottom": more, "tops": 2}


# ---- Losses and metrics


def loss_param(dice):
    modes = ("FULL", "VALID", "BATCH_SIZE", "NONE")
    return dice.some(0.4, ignore_label=(0, 1, 255, -1), normalization=modes, normalize=FLAG)


def class_labels(net, dice, x, axis, ignored):
    """The labels of scores x, and the number of classes."""
    axis %= max(len(x), 1)
    classes = math.prod(x[axis : axis + 1])
    choices = [*range(classes), dice.one(0, 0.75), *([] if ignored is None else [ignored])]
    shape = x[:axis] + dice.one([], [1]) + x[axis + 1 :]
    return net.labels(dice.reshaped(shape), choices), classes


@recipe("SoftmaxWithLoss", "InfogainLoss")
def softmax_loss(net, dice, x):
    loss, settings = loss_param(dice), dice.some(0.4, axis=dice.axis(x))
    labels, classes = class_labels(net, dice, x, settings.get("axis", 1), loss.get("ignore_label"))
    layer = {"loss_param": loss, "bottom": [labels], "tops": dice.one(1, 1, 1, 2)}
    if net.growing == "SoftmaxWithLoss":
        return layer | {"softmax_param": settings}
    if dice.chance(0.5):
        layer["bottom"].append(net.labels(dice.reshaped([classes, classes]), (0, 1, 0.5)))
    else:
        settings["source"] = net.case.write_blob(f"{labels}.gains", [1, 1, classes, classes])
    return layer | {"infogain_loss_param": settings}


@recipe("Accuracy")
def accuracy(net, dice, x):
    settings = dice.some(0.4, axis=dice.axis(x), top_k=(1, 2, 3), ignore_label=(0, 255))
    labels, _ = class_labels(net, dice, x, settings.get("axis", 1), settings.get("ignore_label"))
    return {"accuracy_param": settings, "bottom": [labels], "tops": dice.one(1, 1, 2)}


@recipe("HingeLoss", "MultinomialLogisticLoss")
def per_sample_loss(net, dice, x):
    shape = dice.reshaped(x[:1]) + [2] * dice.chance(0.05)
    layer = {"bottom": [net.labels(shape, range(math.prod(x[1:])))]}
    if net.growing == "HingeLoss":
        return layer | {"hinge_loss_param": dice.some(norm="L2")}
    return layer | {"first": net.probabilities(x)}


@recipe("EuclideanLoss")
def euclidean_loss(net, dice, x):
    return {"bottom": [net.like(dice.reshaped(x))]}


@recipe("SigmoidCrossEntropyLoss")
def sigmoid_loss(net, dice, x):
    targets = net.labels(dice.reshaped(x), dice.one((0, 1), (0, 0.25, 1), (0, 1, -1, 255)))
    return {"loss_param": loss_param(dice), "bottom": [targets]}


@recipe("ContrastiveLoss")
def contrastive_loss(net, dice, x):
    more = [net.like(dice.reshaped(x)), net.labels(dice.reshaped(x[:1]), (0, 0, 1, 2, 0.5))]
    settings = dice.some(margin=(0, 3, 10), legacy_version=True)
    return {"contrastive_loss_param": settings, "bottom": more}


LOSSES = [kind for kind in RECIPES if kind.endswith("Loss")]

"""The deliberate differences. Each counts only while docs/compatibility.md has its sentence."""

import re
from collections.abc import Callable
from dataclasses import dataclass

# In BVLC Caffe, these layers' tops may share memory with another blob, or last from pass to pass.
ALIASING = {"Split", "Flatten", "Reshape", "Slice", "Concat", "Parameter", "DummyData"}
ALIASING |= {"LSTM", "RNN"}
# There, the first of these can work in place, and the second have no use for their tops.
SAFE_IN_PLACE = {"ReLU", "Sigmoid", "TanH", "PReLU", "Scale", "Bias", "BatchNorm", "Dropout"}
SAFE_BEFORE = {
    "Input",
    "HDF5Data",
    "Convolution",
    "Deconvolution",
    "InnerProduct",
    "Pooling",
    "BatchNorm",
}
SAFE_BEFORE |= {"Scale", "Bias"}

VALUES = r": (blob|final|gradient|trained|logged) "
GRADIENTS = r": (gradient|trained|logged) "


@dataclass
class Known:
    sentence: str
    pattern: str  # of the first difference
    applies: Callable = lambda case, layer: True  # to some layer of the net

    def explains(self, case, difference):
        is_like = re.search(self.pattern, difference)
        return is_like and any(self.applies(case, layer) for layer in case.net.layer)


def is_in_place(layer):
    return len(layer.top) > 0 and layer.top[:1] == layer.bottom[:1]


def overwriters(case, layer):
    """The later layers that work in place on a top of this one."""
    later = case.net.layer[list(case.net.layer).index(layer) + 1 :]
    return [other for other in later if is_in_place(other) and other.top[0] in layer.top]


def is_unsafe_in_place(case, layer):
    is_safe = layer.type in SAFE_IN_PLACE and layer.relu_param.negative_slope >= 0
    is_spoilt = layer.type not in SAFE_BEFORE and overwriters(case, layer)
    return is_spoilt or (is_in_place(layer) and not is_safe)


def is_overwritten_alias(case, layer):
    return layer.type in ALIASING and overwriters(case, layer)


def is_loss_with_reader(case, layer):
    weights = layer.loss_weight or [layer.type.endswith("Loss")]
    losses = {top for top, weight in zip(layer.top, weights, strict=False) if weight}
    return any(losses.intersection(other.bottom) for other in case.net.layer if other != layer)


def is_shared(layer):
    return any(spec.name for spec in layer.param)


def is_summed(kind):
    """For a layer of this type whose gradients add up, over batches or with another layer's."""
    return lambda case, layer: layer.type == kind and (
        case.solver.iter_size > 1 or is_shared(layer)
    )


def is_aliased_parameter(case, layer):
    readers = {other.type for other in case.net.layer if set(layer.top) & set(other.bottom)}
    return layer.type == "Parameter" and (readers & ALIASING or any(layer.loss_weight))


def recurrent(condition):
    return lambda case, layer: layer.type in ("LSTM", "RNN") and condition(layer)


def has_fractional_cont(case, layer):
    return layer.type == "LSTMUnit" and 0.5 in case.jobs[0].inputs[layer.bottom[2]]


def trains_in_tests(case, layer):
    settings = layer.batch_norm_param
    if settings.HasField("use_global_stats"):
        return case.solver.test_iter and not settings.use_global_stats
    return case.solver.test_iter and layer.type == "BatchNorm" and layer.HasField("phase")


def has_tied_scores(case, layer):
    """A solver's blobs are not recorded, so there the scores may be tied."""
    if layer.type != "Accuracy":
        return False
    scores = case.expected.arrays.get(f"blob {layer.bottom[0]}")
    return scores is None or len(set(scores.flat)) < scores.size


def greys_a_png(case, layer):
    is_grey = layer.transform_param.force_gray or not layer.image_data_param.is_color
    is_grey |= "--gray" in case.jobs[0].arguments.get("words", [])
    files = (path for path in case.folder.glob("**/*") if path.suffix in (".png", ".mdb"))
    return is_grey and any(b"\x89PNG" in path.read_bytes() for path in files)


KNOWN = [
    # ---- Other results
    Known("Some orders of in-place layers give wrong gradients", GRADIENTS, is_unsafe_in_place),
    Known("An in-place layer also changes the blobs that share", VALUES, is_overwritten_alias),
    Known("A loss top that also feeds another layer", GRADIENTS, is_loss_with_reader),
    Known("Scale layer does not accumulate its gradient", GRADIENTS, is_summed("Scale")),
    Known("Parameter does not accumulate its gradient", GRADIENTS, is_summed("Parameter")),
    Known("loses it if its top has a loss weight or is reshaped", GRADIENTS, is_aliased_parameter),
    Known(
        "give an exposed initial state no gradient",
        GRADIENTS,
        recurrent(lambda layer: layer.recurrent_param.expose_hidden),
    ),
    Known("LSTM and RNN use shared weights only at step 0", VALUES, recurrent(is_shared)),
    Known("ignore `blobs` in a prototxt", ": initial ", recurrent(lambda layer: layer.blobs)),
    Known(
        "compute gradients for their frozen weights",
        GRADIENTS,
        recurrent(lambda layer: any(not spec.lr_mult for spec in layer.param)),
    ),
    Known("gradient is wrong where `cont` is a fraction", GRADIENTS, has_fractional_cont),
    Known("alters the running statistics", ": (trained BatchNorm|logged) ", trains_in_tests),
    Known(
        "The forward pass that shows the final loss updates",
        ": logged test ",
        lambda case, layer: layer.type == "BatchNorm" and case.solver.display,
    ),
    Known("BatchNorm ignores stored statistics whose count is 0", r"BatchNorm \d+\.2: 0 in BVLC"),
    Known("ranks equal scores by class in Accuracy", VALUES, has_tied_scores),
    Known("libpng makes a colour PNG grey", ": blob .*data: [^s]", greys_a_png),
    Known(
        "The bilinear filler is off-centre for some sizes",
        ": initial (Dec|C)onvolution",
        lambda case, layer: layer.convolution_param.weight_filler.type == "bilinear",
    ),
    # ---- Errors
    Known("A kernel may be larger than the padded input", "is larger than the input"),
    Known("a Deconvolution's stride may be 0", "stride_[hw] is missing"),
    Known("Labels are read in order, whatever their shape", "but the label maps"),
    Known(
        "Labels are read in order, whatever their shape",
        "but the labels have shape",
        lambda case, layer: layer.type == "HingeLoss",
    ),
    Known("`propagate_down` may be true for the labels of a loss", "is true for the labels"),
    Known("Layers with weights may share a name", "has the same name"),
    Known("A solver may train a net that has no loss", "the net has no loss"),
    Known("or the `gamma` of its `step` policy", 'lr_policy "step" needs'),
    Known("`momentum` may be negative or above 1", "momentum is 1; it must be .* below 1"),
]

"""Grows a net layer by layer. BVLC Caffe says whether each is legal, and what shapes it gives."""

import copy
import math

from caffe.proto import caffe_pb2
from recipes import RECIPES
from sides import Job

COMMON = ["Convolution", "Convolution", "InnerProduct", "ReLU", "BatchNorm", "Scale", "Pooling"]
IN_PLACE = ["ReLU", "Sigmoid", "TanH", "ELU", "PReLU", "Scale", "Bias", "BatchNorm", "Dropout"]
IN_PLACE += ["Power", "Exp", "Log", "BNLL", "Threshold", "Softmax"]
LARGEST_BLOB = 6000


class Net:
    def __init__(self, case, phases, state=None):
        """The net must run in each of the phases. Its shapes are those of the first."""
        self.case, self.dice, self.phases, self.state = case, case.dice, phases, state
        self.message = caffe_pb2.NetParameter()
        self.inputs = {}  # the values of each
        self.shapes = {}  # of the blobs that a layer may read as data
        self.label_names = set()
        self.parameters = []  # the shapes of all layers' blobs
        self.growing = None  # the type whose recipe is at work

    def job(self, model, phase, **arguments):
        arguments |= {"model": model, "phase": phase, "state": self.state}
        if self.message.force_backward:
            arguments["backward"] = "forced"
        elif phase == "TRAIN":
            arguments["backward"] = "from the losses"
        return Job("net", arguments, self.inputs)

    # ---- Bottoms, for the recipes

    def input(self, shape, values):
        name = f"in{len(self.inputs)}"
        self.inputs[name] = values
        if self.dice.chance(0.1):
            self.message.input.append(name)
            self.message.input_shape.add(dim=shape)
        else:
            settings = {"shape": [{"dim": shape}]}
            self.message.layer.add(name=name, type="Input", top=[name], input_param=settings)
        return name

    def like(self, shape):
        """A blob of this shape: one that exists, or a new input."""
        names = [name for name, own in self.shapes.items() if own == shape]
        if names and self.dice.chance(0.7):
            return self.dice.choice(names)
        name = self.input(shape, self.dice.numbers(shape))
        self.shapes[name] = shape
        return name

    def labels(self, shape, choices):
        name = self.input(shape, self.dice.choices(choices, k=math.prod(shape)))
        self.label_names.add(name)
        return name

    def probabilities(self, shape):
        bottom = self.like(shape)
        name = f"softmax{len(self.message.layer)}"
        self.message.layer.add(name=name, type="Softmax", bottom=[bottom], top=[name])
        return name

    def pick(self):
        """Mostly the newest blob, and seldom a scalar."""
        names = [name for name, shape in self.shapes.items() if shape or self.dice.chance(0.2)]
        if not names or self.dice.chance(0.05):
            return self.like(self.dice.shape())
        return names[-1] if self.dice.chance(0.75) else self.dice.choice(names)

    # ---- Growing

    def attempt(self, change):
        """Keeps the change if BVLC Caffe runs the net after it."""
        fields = ("message", "inputs", "shapes", "label_names")
        before = {name: copy.copy(getattr(self, name)) for name in fields}
        change()
        model = self.case.write("trial.prototxt", self.message)
        outcomes = []
        for phase in self.phases:
            outcomes.append(outcome := self.case.ask_bvlc(self.job(model, phase)))
            largest = max((array.size for array in outcome.arrays.values()), default=0)
            if outcome.refusal or not outcome.is_finite() or largest > LARGEST_BLOB:
                vars(self).update(before)
                return False
        shapes = {key: list(array.shape) for key, array in outcomes[0].arrays.items()}
        blobs = {key[5:]: shape for key, shape in shapes.items() if key.startswith("blob ")}
        self.shapes = {k: v for k, v in blobs.items() if k not in self.label_names and all(v)}
        self.parameters = [shape for key, shape in shapes.items() if key.startswith("initial ")]
        return True

    def grow(self, kinds=None, oddities=()):
        """Adds a layer of one of the types, and then tries some of the oddities on it."""
        dice, older = self.dice, len(self.parameters)
        for _ in range(4):
            kind = dice.choice(kinds or (COMMON if dice.chance(0.3) else list(RECIPES)))
            if any(self.attempt(lambda kind=kind: self.add(kind)) for _ in range(2)):
                break
        else:
            return
        own = self.parameters[older:]
        for oddity, probability in oddities:
            if dice.chance(probability):
                self.attempt(lambda oddity=oddity: oddity(self, self.message.layer[-1], own))

    def add(self, kind):
        self.growing = kind
        first = self.pick()
        fields = RECIPES[kind](self, self.dice, self.shapes[first])
        first = fields.pop("first", first)
        bottoms = [first] * bool(first) + fields.pop("bottom", [])
        name = f"{kind.lower()}{len(self.message.layer)}"
        tops = [name + "abc"[index] for index in range(fields.pop("tops", 1))]
        is_reused = first in self.inputs and len(self.phases) > 1  # by a solver's next step
        if kind in IN_PLACE and not is_reused and self.dice.chance(0.3):
            tops = [first]
        self.message.layer.add(name=name, type=kind, bottom=bottoms, top=tops, **fields)


# ---- Oddities: each changes the newest layer, whose blobs have the given shapes


def loss_weight(net, layer, blobs):
    layer.loss_weight[:] = net.dice.choices((0, 1, 0.5, -2), k=len(layer.top))


def propagate_down(net, layer, blobs):
    layer.propagate_down[:] = net.dice.choices((True, False), k=len(layer.bottom))


def automatic_top(net, layer, blobs):
    if layer.type.endswith("Loss"):
        del layer.top[:]


def other_name(net, layer, blobs):
    layer.ClearField("name")
    if net.dice.chance(0.5):
        layer.name = net.dice.choice(net.message.layer).name


def own_phase(net, layer, blobs):
    if layer.type != "Dropout":
        layer.phase = net.dice.one(caffe_pb2.TRAIN, caffe_pb2.TEST)


def rules(net, layer, blobs):
    dice = net.dice
    for _ in range(dice.one(1, 1, 2)):
        rule = dice.some(phase=("TRAIN", "TEST"))
        rule |= dice.some(0.25, min_level=(0, 1), max_level=(-1, 1), stage=["a"], not_stage=["b"])
        dice.one(layer.include, layer.exclude).add(**rule)


def multipliers(net, layer, blobs):
    for _ in range(net.dice.randint(0, len(blobs))):
        layer.param.add(**net.dice.some(lr_mult=(0, 0, 2, 0.1), decay_mult=(0, 2)))


def given_blobs(net, layer, blobs):
    for shape in blobs:
        layer.blobs.add(shape={"dim": shape}, data=[abs(x) for x in net.dice.numbers(shape)])


def shared_weights(net, layer, blobs):
    """Adds a twin of the layer, which shares some of its blobs."""
    if not blobs:
        return
    for index in range(len(blobs)):
        if index == len(layer.param):
            layer.param.add()
        if net.dice.chance(0.7):
            layer.param[index].name = f"{layer.name}_{index}"
    twin = net.message.layer.add()
    twin.CopyFrom(layer)
    twin.name += "twin"
    twin.top[:] = [f"{top}twin{len(net.message.layer)}" for top in layer.top]
    if net.dice.chance(0.3):
        twin.param[0].ClearField("lr_mult")
        twin.param[0].share_mode = caffe_pb2.ParamSpec.PERMISSIVE
        if twin.type == "InnerProduct":
            twin.inner_product_param.transpose ^= True
            del twin.blobs[:]


# Each with its probability.
WEIGHT_ODDITIES = [(multipliers, 0.3), (given_blobs, 0.05), (shared_weights, 0.2)]
ODDITIES = [
    (loss_weight, 0.12),
    (propagate_down, 0.08),
    (automatic_top, 0.1),
    (own_phase, 0.04),
    (rules, 0.05),
    *WEIGHT_ODDITIES,
    (other_name, 0.06),
]

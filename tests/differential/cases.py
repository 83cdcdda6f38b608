"""The kinds of case. Each writes its files, and lists the jobs that both Caffes then run.

A job runs in a folder of its Caffe's own, beside the case's files. There, `theirs` is a link to the
other Caffe's folder.
"""

import old_forms
from caffe.proto import caffe_pb2
from dice import Dice
from nets import COMMON, ODDITIES, WEIGHT_ODDITIES, Net
from recipes import LOSSES
from sides import Job
from sources import SOURCES, stream_inputs


class Case:
    def __init__(self, seed, folder, bvlc):
        self.dice, self.folder, self.bvlc = Dice(seed), folder, bvlc
        self.jobs = []
        self.net = caffe_pb2.NetParameter()
        self.solver = caffe_pb2.SolverParameter()
        self.expected = None  # BVLC's outcome of the latest job
        (folder / "trials").mkdir(parents=True)

    def write(self, name, text):
        (self.folder / name).write_text(str(text), newline="")
        return f"../{name}"

    def write_blob(self, name, shape):
        blob = caffe_pb2.BlobProto(shape={"dim": shape}, data=self.dice.numbers(shape))
        (self.folder / name).write_bytes(blob.SerializeToString())
        return f"../{name}"

    def write_net(self, message):
        self.net = message
        is_old = self.dice.chance(0.3)
        return self.write("net.prototxt", old_forms.as_v1(message) if is_old else message)

    def ask_bvlc(self, job):
        return self.bvlc.run(job, self.folder / "trials", "trial")


def state(dice):
    return dice.some(0.2, level=(-1, 1, 2), stages=(["a"], ["b"], ["a", "b"]))


def net_case(case):
    """Forward and backward, through a few layers."""
    dice = case.dice
    net = Net(case, [dice.one("TRAIN", "TEST")], state(dice))
    net.message.force_backward = dice.chance(0.65)
    for _ in range(dice.one(1, 1, 2, 3, 4, 6)):
        net.grow(oddities=ODDITIES)
    if dice.chance(0.3):
        net.grow(LOSSES, ODDITIES)
    case.jobs.append(net.job(case.write_net(net.message), net.phases[0], passes=dice.one(1, 1, 2)))


def weights_case(case):
    """Loads weights in an old or odd form, and then those that the other Caffe has saved."""
    dice = case.dice
    net = Net(case, ["TEST"])
    for _ in range(dice.randint(1, 3)):
        net.grow([*COMMON, "Deconvolution", "PReLU", "Bias", "Embed", "LSTM"], WEIGHT_ODDITIES)
    model = case.write_net(net.message)
    if case.ask_bvlc(net.job(model, "TEST", save="../plain.caffemodel")).refusal:
        return
    stored = caffe_pb2.NetParameter.FromString((case.folder / "plain.caffemodel").read_bytes())
    layers = [layer for layer in stored.layer if layer.blobs]
    if dice.chance(0.3) or not layers:
        blob = {"shape": {"dim": [2]}, "data": [1, 2]}
        layers.append(caffe_pb2.LayerParameter(name="unused", type="InnerProduct", blobs=[blob]))
    dice.shuffle(layers)
    name = dice.one("given.caffemodel", "given.caffemodel", "given.caffemodel.h5")
    write = old_forms.write_hdf5 if name.endswith("h5") else old_forms.write_caffemodel
    write(dice, case.folder / name, layers)
    case.jobs.append(net.job(model, "TEST", weights=f"../{name}", save="saved.caffemodel"))
    case.jobs.append(net.job(model, "TEST", weights="theirs/saved.caffemodel"))
    case.jobs[-1].must_run = True


def update_rule(dice):
    kind = dice.one("SGD", "SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
    fields = dice.one({"type": kind}, {"type": kind}, {"solver_type": kind.upper()})
    if kind not in ("AdaGrad", "RMSProp"):
        fields |= dice.some(0.8, momentum=(0, 0.5, 0.9, 0.99) * 8 + (1,))
    fields |= dice.some(0.3, rms_decay=(0, 0.9), momentum2=(0, 0.9))
    fields |= dice.some(0.8, delta=(1e-4, 1e-2, 1))
    fields |= dice.some(0.3, iter_size=(1, 2, 3), clip_gradients=(-1, 0.1, 1, 5) * 5 + (0,))
    return fields | dice.some(weight_decay=(0, 0.1, -0.01), regularization_type=("L1", "L2"))


def schedule(dice):
    fields = {
        "base_lr": dice.choices((0.01, 0.05, 0, -0.01), (20, 20, 1, 1))[0],
        "max_iter": dice.randint(0, 6),
    }
    fields["lr_policy"] = dice.one("fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid")
    steps = dice.one([], [2], [1, 3], [0, 2], [2, 2, 4], [3, 1], [100])
    return fields | dice.some(
        0.96, gamma=(0.5, 0.1, 1, 2, 0, -0.5), power=(0, 0.5, 2), stepsize=(1, 2), stepvalue=steps
    )


def nets_of_solver(case, net):
    dice = case.dice
    path, tests = case.write_net(net.message), dice.one(0, 0, 1, 1, 2)
    fields = dice.one(
        {"net": path},
        {"net": path},
        {"net_param": net.message},
        {"train_net": path, "test_net": [path] * tests},
        {"train_net_param": net.message, "test_net_param": [net.message] * tests},
    )
    if tests:
        fields |= {"test_iter": dice.choices((0, 1, 1, 2, 3), k=tests)}
        fields |= {"test_interval": dice.randint(1, 4)}
        fields |= dice.some(0.3, test_initialization=False, test_compute_loss=True)
        fields |= dice.some(0.2, test_state=[{"stage": ["a"]}, {"level": 1}][:tests])
    return fields | dice.some(0.1, train_state=({"stage": ["b"]}, {"level": 1}))


def solver_case(case):
    """Trains for a few steps, and sometimes again from the other Caffe's snapshot."""
    dice = case.dice
    net = Net(case, ["TRAIN", "TEST"])
    net.grow(["Convolution", "InnerProduct", "Scale"], ODDITIES)
    for _ in range(dice.randint(0, 2)):
        net.grow(oddities=ODDITIES)
    net.grow(LOSSES, ODDITIES)
    if is_streamed := dice.chance(0.4):  # BVLC Caffe would then resume from the first batch
        stream_inputs(case, net)
    fields = update_rule(dice) | schedule(dice) | nets_of_solver(case, net)
    fields |= dice.some(0.7, display=(1, 1, 2), average_loss=(1, 2, 10))
    fields |= dice.some(0.2, snapshot_format="HDF5", snapshot_diff=True)
    case.solver = solver = caffe_pb2.SolverParameter(
        **fields, solver_mode="CPU", snapshot=dice.one(0, 2)
    )
    ending = ".h5" if "snapshot_format" in fields else ""

    def job(prefix, resume=None):
        solver.snapshot_prefix = prefix
        arguments = {"file": case.write(f"{prefix}.prototxt", solver), "resume": resume}
        arguments["result"] = f"{prefix}_iter_{solver.max_iter}.caffemodel{ending}"
        return Job("solver", arguments, net.inputs, must_run=bool(resume))

    case.jobs.append(job("solver"))
    if solver.snapshot and solver.max_iter > 2 and not is_streamed:
        case.jobs.append(job("resumed", f"theirs/solver_iter_2.solverstate{ending}"))


def data_case(case):
    """Reads a few batches, past the end of the data."""
    net = caffe_pb2.NetParameter(layer=[{"name": "data"} | case.dice.choice(SOURCES)(case)])
    arguments = {"model": case.write_net(net), "phase": "TEST", "passes": 4}
    case.jobs.append(Job("net", arguments, must_run=bool(case.jobs)))


KINDS = {"net": net_case, "solver": solver_case, "weights": weights_case, "data": data_case}

"""The fields of solvers and nets, and those that any layer takes, in short training runs."""

import caffe
import pytest
from caffe.proto.caffe_pb2 import LayerParameter, NetParameter, SolverParameter, V1LayerParameter
from fields import silent_fields
from inputs import nets

NOISE = '{ type: "gaussian" }'
DATA = f"""name: "data" top: "x"
           dummy_data_param {{ shape {{ dim: [4, 1, 3, 3] }} data_filler {NOISE} }}"""
CONVOLUTION = f"""name: "conv" bottom: "x" top: "y" convolution_param {{
                  num_output: 32 kernel_size: 3 weight_filler {NOISE} bias_filler {NOISE} }}"""
NET = f"""
    layer {{ {DATA} type: "DummyData" }}
    layer {{ name: "slope" type: "PReLU" bottom: "x" top: "x" }}
    layer {{ {CONVOLUTION} type: "Convolution" param {{ name: "shared" }} }}
    layer {{ name: "loss" type: "TanH" bottom: "y" top: "loss" loss_weight: 0.1 }}
    layer {{ name: "by phase" type: "Sigmoid" bottom: "y" top: "a" include {{ phase: TEST }} }}
    layer {{ name: "by state" type: "Sigmoid" bottom: "y" top: "b"
             include {{ stage: "other/" }} include {{ min_level: 1 }} }}"""
V1_NET = f"""
    layers {{ {DATA} type: DUMMY_DATA }}
    layers {{ {CONVOLUTION} type: CONVOLUTION param: "shared" loss_weight: 0.1 }}"""

RUN = """max_iter: 4 base_lr: 0.01 lr_policy: "fixed" weight_decay: 0.1 random_seed: 1 display: 1"""
TESTS = "test_iter: 1 test_interval: 2"
SOLVER = f'{RUN} net: "net.prototxt"'

# Fields that need a particular value, by the end of their path.
VALUES = {
    "snapshot_prefix": '"elsewhere"',
    "train_state.phase": "TEST",
    "test_device": "GPU0",
    "type": '"Adam"',
    "lr_policy": '"exp" gamma: 0.5',
    "regularization_type": '"L1"',
    "larc_policy": '"clip"',
    "min_lr": "0.009",
    "sparsity_itr_increment_bfr_applying": "true",
    "sparsity_start_factor": "0.3",
    "sparsity_threshold_value_max": "0.001",
    "sparsity_threshold_maxratio": "0.001",
    "display_quantization": "1",
    "bitwidth_bias": "3",
    "ignored_layer_names": '"conv"',
    "max_level": "-1",
    "not_stage": '"present"',
    "blobs": f"[{{ shape {{ dim: [4, 9] }} data: {[1] * 36} }}]",
}


@pytest.fixture
def train(observe):
    def solve():
        solver = caffe.get_solver("solver.prototxt")
        solver.solve()
        return [(blob.data.tobytes(), blob.diff.tobytes()) for blob in solver.net.blobs.values()]

    return lambda solver, net=NET: observe(solve, solver=solver, net=net)


@pytest.fixture
def train_net(train):
    return lambda net: train(f"{SOLVER} {TESTS}", net)


# ---- Solvers

UPDATE_RULES = {
    "SGD": ["", "larc: true", "local_lr_auto: true"],
    "Nesterov": ["momentum: 0.5"],
    "AdaGrad": [""],
    "RMSProp": [""],
    "AdaDelta": ["momentum: 0.5"],
    "Adam": ["momentum: 0.5"],
    "AdamW": [""],
}
POLICIES = {
    "fixed": "",
    "step": "gamma: 0.5 stepsize: 2",
    "exp": "gamma: 0.5",
    "inv": "gamma: 0.5 power: 1",
    "multistep": "gamma: 0.5 stepvalue: 2",
    "poly": "power: 1",
    "cosine": "",
    "sigmoid": "gamma: 0.5 stepsize: 2",
}
OF_UPDATE_RULES = r"momentum2?|delta|rms_decay|larc\w*|local_\w+|weight_decay|regularization_type"
OF_POLICIES = "base_lr|gamma|power|stepsize|stepvalue|min_lr|rampup_interval"
OF_NETS = ".*net(_param)?"
OF_FINE_TUNING = "weights|ignore_shape_mismatch|ignore_mismatching_blobs"
OF_DEVICES = "solver_mode|device_id|test_device"


def test_solver(train):
    examples = [
        f"""{SOLVER} {TESTS} snapshot: 3 train_state {{}} test_state {{}}
                    rampup_interval: 2 momentum: 0.5
                    sparse_mode: SPARSE_UPDATE sparsity_target: 0.2 sparsity_step_iter: 2
                    sparsity_start_factor: 0.1 sparsity_step_factor: 0.1
                    sparsity_threshold_value_max: 9"""
    ]
    apart = [OF_UPDATE_RULES, OF_POLICIES, OF_NETS, OF_FINE_TUNING, OF_DEVICES, "paths_from_here"]
    others = f"(?!({'|'.join(apart)})$).*"
    assert silent_fields(SolverParameter, examples, train, VALUES, others) == []


def test_nets_of_a_solver(train):
    examples = [
        SOLVER,
        f"{RUN} net_param {{ {NET} }}",
        f'{RUN} {TESTS} train_net: "net.prototxt" test_net: "net.prototxt"',
        f"{RUN} {TESTS} train_net_param {{ {NET} }} test_net_param {{ {NET} }}",
    ]
    values = dict.fromkeys(["net_param", "train_net_param", "test_net_param"], f"{{ {V1_NET} }}")
    values |= dict.fromkeys(["net", "train_net", "test_net"], '"segmenter.prototxt"')
    assert silent_fields(SolverParameter, examples, train, values, OF_NETS) == []


@pytest.mark.parametrize("rule", UPDATE_RULES)
def test_update_rule(rule, train):
    examples = [f'{SOLVER} type: "{rule}" {fields}' for fields in UPDATE_RULES[rule]]
    assert silent_fields(SolverParameter, examples, train, VALUES, OF_UPDATE_RULES) == []


@pytest.mark.parametrize("policy", POLICIES)
def test_learning_rate_policy(policy, train):
    examples = [f'{SOLVER} lr_policy: "{policy}" {POLICIES[policy]}']
    assert silent_fields(SolverParameter, examples, train, VALUES, OF_POLICIES) == []


@pytest.mark.parametrize("skips", OF_FINE_TUNING.split("|")[1:])
def test_fine_tuning(skips, train):
    """One layer of this net has another shape than in the weights."""
    net = "".join(nets(shift=1)["segmenter"]).replace("num_output: 4", "num_output: 3")
    examples = [f'{SOLVER} weights: "segmenter.caffemodel" {skips}: true']
    only = f"weights|{skips}"
    assert silent_fields(SolverParameter, examples, lambda s: train(s, net), {}, only) == []


def test_devices(command):
    def train(solver):  # in Python, the script chooses the device
        return command("train -solver solver.prototxt", solver=solver, net=NET)

    examples = [f"{SOLVER} solver_mode: CPU"]
    assert silent_fields(SolverParameter, examples, train, VALUES, OF_DEVICES) == []


@pytest.mark.parametrize(
    ("field", "solver", "net"),
    [
        ("sparsity_step_iter", "sparse_mode: SPARSE_UPDATE sparsity_step_iter: 2", ""),
        (
            "range_update_factor",
            "",
            "net_quantization_param { quantize_activations: false range_update_factor: 1 }",
        ),
        (
            "quantization_param",
            "",
            'layer { type: "Silence" name: "it" bottom: "y" quantization_param {} }',
        ),
    ],
)
def test_a_field_that_another_switches_off_is_warned_of(field, solver, net, train):
    outcome = train(f"{SOLVER} {solver}", f"{NET} quantize: true {net}")
    assert f"{field} has no effect" in str(outcome.warnings)


# ---- Nets


def test_net(train_net):
    examples = [
        f"{NET} state {{}} quantize: true net_quantization_param {{}}",
        f'{V1_NET} input: "unused" input_shape {{ dim: 2 }}',
        f'{V1_NET} input: "unused" input_dim: [1, 1, 1, 1]',
    ]
    assert silent_fields(NetParameter, examples, train_net, VALUES, "(?!paths_from_here).*") == []


def test_paths_from_here(command):
    def trained(solver="", net=""):
        texts = {
            "other/solver": f'{RUN} net: "other/net.prototxt" snapshot_after_train: false {solver}',
            "other/net": "".join(nets(shift=1)["segmenter"]) + net,
        }
        return command("train -solver other/solver.prototxt", **texts)

    plain = trained()
    assert not plain.error
    assert trained(net="paths_from_here: true").log != plain.log
    assert "other/other/net.prototxt" in trained(solver="paths_from_here: true").error


PRODUCT = f"""name: "it" bottom: "x" top: "z" loss_weight: 1
              inner_product_param {{ num_output: 4 bias_term: false weight_filler {NOISE} }}"""
SHARING = "inner_product_param { num_output: 32 }"  # as many weights as "conv", in another shape


def test_any_layer(train_net):
    examples = [
        f'{PRODUCT} type: "InnerProduct" propagate_down: true',
        f"""{PRODUCT} type: "InnerProduct" {SHARING}
            param {{ name: "shared" share_mode: PERMISSIVE }}""",
        'name: "it" type: "Dropout" bottom: "x" top: "z"',
    ]

    def run(layer):
        return train_net(f"{NET} layer {{ {layer} }}")

    assert silent_fields(LayerParameter, examples, run, VALUES, r"(?!\w+_param|..clude).*") == []


@pytest.mark.parametrize("rule", ["include", "exclude"])
def test_rules(rule, train_net):
    def run(layer):
        return train_net(f'{NET} layer {{ {layer} }} state {{ stage: "present" }}')

    examples = [f'{PRODUCT} type: "InnerProduct" {rule} {{}}']
    assert silent_fields(LayerParameter, examples, run, VALUES, rule) == []


@pytest.mark.parametrize(
    ("fields", "example"),
    {
        "(?!layer$).*": f"""{PRODUCT} type: INNER_PRODUCT {SHARING}
                            param: "shared" blob_share_mode: PERMISSIVE""",
        "layer": f"""bottom: "x" top: "z" loss_weight: 1 layer {{ name: "it" type: "innerproduct"
                     num_output: 4 weight_filler {NOISE} bias_filler {{}} }}""",
    }.items(),
    ids=["V1", "V0"],
)
def test_old_syntax(fields, example, train_net):
    def run(layer):
        return train_net(f"{V1_NET} layers {{ {layer} }}")

    values = dict.fromkeys(["include", "exclude"], "{ phase: TEST }") | {
        "type": "TANH",
        "layer.type": '"tanh"',
        "weight_filler": '{ type: "msra" }',
        "bias_filler": '{ type: "msra" }',
        "inner_product_param": "{ num_output: 32 }",
        "blobs": VALUES["blobs"],
    }
    assert silent_fields(V1LayerParameter, [example], run, values, fields) == []


def test_stored_quantization(command, write):
    examples = [
        f"""{PRODUCT} type: "InnerProduct"
            quantization_param {{ qparam_out {{ quantize: true bitwidth: 3 {scales} }} }}"""
        for scales in ["", "channel_scale: [1, 2, 3, 4]"]
    ]
    values = dict.fromkeys(["qparam_in", "qparam_w"], "{ quantize: true }")

    def net(layer):
        return f"""{NET} layer {{ {layer} }}
                   quantize: true net_quantization_param {{ update_quantization_param: false }}"""

    def run(layer):
        return command(
            "test -model net.prototxt -weights stored -iterations 1 -output_model out",
            net=net(layer),
        )

    caffe.Net(write("stored.prototxt", net(examples[0])), caffe.TEST).save("stored")
    assert silent_fields(LayerParameter, examples, run, values, "quantization_param") == []

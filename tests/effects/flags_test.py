"""Every flag that `caffe help` lists, in each mode of its command."""

import json
import os
import re
import signal
from pathlib import Path

import caffe
import numpy as np
import pytest
from checker import HINTS, Trial, silent_settings
from program import output_of, run_caffe

TRAINED = "-model {0}.prototxt -weights {0}.caffemodel".format
CLASSIFIER, SEGMENTER = TRAINED("classifier"), TRAINED("segmenter")
PICTURE = "-output out -blobs features 0.png"

# The first word is the command. A flag must count in each mode, if only in one of its examples.
MODES = {
    "train": ["-solver job.prototxt"],
    "test": [f"{CLASSIFIER} -iterations 2 -output_model out"],
    "test_segmentation": [f"{SEGMENTER} -iterations 2 -output_model out"],
    "check a solver": ["-solver job.prototxt"],
    "check a net": ["-model classifier.prototxt"],
    "time a solver": ["-solver job.prototxt -iterations 2 -json out.json"],
    "time a net": ["-model classifier.prototxt -iterations 2 -json out.json"],
    "compare": ["fast.json slow.json"],
    "summary": ["-model classifier.prototxt"],
    "predict classes": [f"{CLASSIFIER} {PICTURE}"],
    "predict label maps": [f"{SEGMENTER} {PICTURE}"],
    "predict text": [f"{TRAINED('reader')} {PICTURE}"],
    "predict boxes": [f"{TRAINED('detector')} {PICTURE}"],
    "predict arrays": [f"{TRAINED('detector')} -output out x.npy"],
    "convert to Caffe": [f"{SEGMENTER} -to bvlc -output out"],
    "convert to ONNX": [f"{SEGMENTER} -to onnx -output out"],
    "optimize": [f"{CLASSIFIER} -output_model out", f"{CLASSIFIER} -output out"],
    "threshold": [
        f"{TRAINED('wide')} -output out -threshold_value_max 9 -threshold_value_maxratio 1"
    ],
    "quantize": [f"{CLASSIFIER} -output out -iterations 1 -calibration_iterations 1"],
    "convert_imageset": ["./ odd/classes.txt out -skip_unreadable -shuffle"],
    "convert_image_labels": ["odd/images.txt odd/maps.txt out out2 -skip_unreadable"],
    "compute_image_mean": ["classes_lmdb out"],
    "extract_features": ["classifier.caffemodel classifier.prototxt scores out 1 lmdb"],
    "upgrade_net_proto_text": ["classifier.prototxt out"],
    "upgrade_net_proto_binary": ["classifier.caffemodel out"],
    "upgrade_solver_proto_text": ["job.prototxt out"],
    "generate_scenes": ["out -train_images 1 -val_images 1"],
    "generate_digits": ["out -train_images 1 -val_images 1"],
    "completion": [""],
}
NOT_RUN = {"demo": "it trains for seconds", "device_query": "it needs a GPU"}

# Switches, and numbers with a default, need no entry. {} is the flag's value in the example.
VALUES = {
    "-model": "other/{}",
    "-solver": "segmenting.prototxt",
    "-weights": "other/{}",
    "train -weights": "other/classifier.caffemodel",
    "check -model": "segmenter.prototxt",
    "check -weights": "wide.caffemodel",
    "time -weights": "wide.caffemodel",
    "-snapshot": "other/run_iter_1.solverstate",
    "-sigint_effect": "none",
    "-sighup_effect": "none",
    "-level": "1",
    "-stage": "other",
    "-phase": "TEST",
    "-gpu": "0",
    "-precision": "bf16",
    "-synthetic": "1,3,6,6",
    "-input_shape": "1,3,6,6",
    "-max_slowdown": "1.05",
    "-top_k": "1",
    "-class_names": "images.txt",
    "-mean_value": "100",
    "-mean_file": "mean.binaryproto",
    "-resize_width": "9 -resize_height 10",
    "-resize_height": "9 -resize_width 12",
    "-scores": "features",
    "-blobs": "data",
    "-min_score": "0",
    "convert -blobs": "features",
    "-input": "data=other/x.npy",
    "-to": "jacinto-0.17",
    "-ranges": "percentile",
    "-percentile": "90",
    "-threshold_value_max": "0.01",
    "-threshold_value_maxratio": "0.01",
    "-calibration_phase": "TEST",
    "-encode_type": "jpg",
    "-backend": "leveldb",
    "-image_dir": "other",
    "-label_dir": "other",
    "-label_map": "0:1,*:0",
} | dict.fromkeys(["-output", "-output_model", "-report", "-trace", "-json", "-dot"], "written")

# What a flag needs beside it.
COMPANY = {
    "-cpu": "-gpu 0",
    "-sigint_effect": "-solver signalled.prototxt",
    "-sighup_effect": "-solver signalled.prototxt",
    "-ranges": "-activation_bits 2",
}

COMMANDS = re.findall(r"^  (\w+)", output_of("help"), re.MULTILINE)
# For each command, its flags and their defaults.
FLAGS = {
    command: dict(re.findall(r"^  (-\w+) .*?(?:\[(\S+)\])?$", output_of(f"help {command}"), re.M))
    for command in COMMANDS
}


class Signals(caffe.Layer):
    def reshape(self, bottom, top):
        pass

    def forward(self, bottom, top):
        self.passes = getattr(self, "passes", 0) + 1
        os.kill(os.getpid(), signal.SIGHUP if self.passes == 1 else signal.SIGINT)


def convolution(bottom, top, outputs, kernel=1):
    return f"""
        layer {{ name: "{top}" type: "Convolution" bottom: "{bottom}" top: "{top}"
                 convolution_param {{ num_output: {outputs} kernel_size: {kernel}
                                      weight_filler {{ type: "gaussian" std: 0.1 }} }} }}"""


def layer(kind, bottoms, tops, fields=""):
    wiring = f"bottom: {bottoms.split()} top: {tops.split()}"
    return f'\nlayer {{ name: "{kind}" type: "{kind}" {wiring} {fields} }}'


def nets(scale):
    """Each has a layer that -stage and -level leave out."""
    transform = f"transform_param {{ scale: {scale / 256} }}"
    picture = "input: 'data' input_shape { dim: [1, 3, 8, 8] }"
    ruled = "exclude { stage: 'other' } exclude { min_level: 1 }"
    features = (
        convolution("data", "features", 5)
        + layer("Bias", "features", "features", "bias_param { filler { value: 0.1 } }")
        + layer(
            "Scale", "features", "features", f"{ruled} scale_param {{ filler {{ value: -1 }} }}"
        )
        + layer("Power", "features", "features", f"power_param {{ shift: {scale} }}") * (scale - 1)
    )
    scores = features + convolution("features", "scores", 4)
    classify = layer("Pooling", "scores", "pooled", "pooling_param { global_pooling: true }")
    return {
        "classifier": "".join(
            layer(
                "ImageData",
                "",
                "data label",
                f"""{transform} include {{ phase: {phase} }}
                  image_data_param {{ source: "{source}" batch_size: 2 }}""",
            )
            for phase, source in {"TRAIN": "classes.txt", "TEST": "other/classes.txt"}.items()
        )
        + layer(
            "Data", "", "unused", f"{ruled} data_param {{ source: 'classes_lmdb' batch_size: 1 }}"
        )
        + scores
        + classify
        + layer("SoftmaxWithLoss", "pooled label", "loss"),
        "segmenter": layer(
            "DenseImageData",
            "",
            "data label",
            f"""{transform}
                           dense_image_data_param {{ source: "pairs.txt" batch_size: 2 }}""",
        )
        + scores
        + layer("SoftmaxWithLoss", "scores label", "loss"),
        "reader": layer(
            "TextLineData",
            "",
            "data label",
            f"""{transform}
                        text_line_data_param {{ source: "lines.txt" height: 8 is_color: true }}""",
        )
        + features
        + layer("Permute", "features", "columns", "permute_param { order: [3, 0, 1, 2] }")
        + layer(
            "InnerProduct",
            "columns",
            "scores",
            "inner_product_param { num_output: 5 axis: 2 weight_filler { type: 'gaussian' } }",
        )
        + layer("CtcLoss", "scores label", "loss"),
        "detector": picture
        + features
        + convolution("features", "offsets", 4, kernel=8)
        + convolution("features", "odds", 3, kernel=8)
        + layer("Softmax", "odds", "odds")
        + layer(
            "PriorBox", "odds data", "priors", "prior_box_param { min_size: 4 variance: 0.001 }"
        )
        + layer(
            "DetectionOutput",
            "offsets odds priors",
            "boxes",
            "detection_output_param { num_classes: 3 code_type: CENTER_SIZE }",
        ),
        "wide": picture
        + features
        + convolution("features", "a", 32)
        + convolution("a", "b", 256)
        + convolution("b", "c", 512),
    }


@pytest.fixture(scope="module", autouse=True)
def models(inputs):
    """Adds trained nets and the like to the inputs, and different ones to `other/`."""
    os.chdir(inputs)
    for seed, folder in enumerate([".", "other"], start=1):
        caffe.set_random_seed(seed)
        for name, text in nets(seed).items():
            Path(f"{folder}/{name}.prototxt").write_text(text)
            caffe.Net(f"{name}.prototxt", caffe.TEST).save(f"{folder}/{name}.caffemodel")
        np.save(f"{folder}/x.npy", np.full((1, 3, 8, 8), seed, np.float32))
    signals = layer("Python", "", "", f'python_param {{ module: "{__name__}" layer: "Signals" }}')
    for name, fields in {
        "job": 'net: "classifier.prototxt"',
        "segmenting": 'net: "segmenter.prototxt"',
        "signalled": f"net_param {{ {nets(1)['classifier']} {signals} }}",
        "other/run": 'net: "other/classifier.prototxt" snapshot: 1',
    }.items():
        Path(f"{name}.prototxt").write_text(
            f'max_iter: 3 base_lr: 0.1 lr_policy: "fixed" random_seed: 1 {fields}'
        )
    assert run_caffe("train -solver other/run.prototxt") == 0
    assert run_caffe("time -model classifier.prototxt -iterations 20 -json fast.json") == 0
    slow = json.loads(Path("fast.json").read_text(), parse_float=lambda text: 3 * float(text))
    Path("slow.json").write_text(json.dumps(slow))


def changed(flag, default, line):
    """The words that change a flag, at the end of a command line."""
    command, *words = line.split()
    given = [*words, "", ""][words.index(flag) + 1] if flag in words else ""
    if value := VALUES.get(f"{command} {flag}", VALUES.get(flag)):
        return f"{flag} {value.format(given)}"
    if re.fullmatch(r"\d+", given or default):
        return f"{flag} {int(given or default) + 1}"
    if re.fullmatch(r"[\d.e-]+", default):
        return f"{flag} {float(default) / 2}"
    # Only a switch takes "no" or "=true". The program does not know any other flag in those forms.
    return f"-no{flag[1:]}" if default == "true" or flag in words else flag


def trials(line, flags):
    for flag, default in flags.items():
        if flag not in HINTS:
            before = f"{line} {COMPANY.get(flag, '')}".strip()
            after = f"{before} {changed(flag, default, line)}"
            yield Trial(flag, after, against=before, is_for_log="display" in flag)


@pytest.mark.parametrize("mode", MODES)
def test_flags(mode, command):
    def run(line):
        outcome = command(line)
        assert "needs a value" not in (outcome.error or ""), "the flag needs an entry in VALUES"
        if line.startswith("time"):  # only the form of its files repeats
            timings = outcome.result.get("out.json", b"")
            outcome.result = sorted(outcome.result), re.sub(rb"\d[\d.e+-]*", b"", timings)
            outcome.log = []
        return outcome

    name = mode.split()[0]
    lines = [f"{name} {example}" for example in MODES[mode]]
    assert silent_settings({line: trials(line, FLAGS[name]) for line in lines}, run) == []


def test_every_command_has_an_example():
    assert {mode.split()[0] for mode in MODES} | set(NOT_RUN) == set(COMMANDS)


@pytest.mark.parametrize("line", ["demo out", "device_query"])
def test_commands_that_are_not_run_take_only_a_gpu(line, command):
    assert FLAGS[line.split()[0]].keys() - HINTS == {"-gpu"}
    assert "-gpu" in command(f"{line} -gpu first").error


def test_flags_of_other_commands_are_refused(command):
    """Each command meets some of the flags that it lacks, and each flag a command that lacks it."""
    for i, flag in enumerate(sorted(set().union(*FLAGS.values()))):
        lacking = [
            name for name in COMMANDS[i % len(COMMANDS) :] + COMMANDS if flag not in FLAGS[name]
        ]
        for name in lacking[:1]:
            assert f"unknown flag {flag} for {name}" in command(f"{name} {flag}=1").error

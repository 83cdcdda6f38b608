"""Every flag that `caffe help` lists, in each mode of its command."""

import itertools
import re

import pytest
from checker import HINTS, Trial, silent_settings
from program import output_of


def trained(net):
    return f"-model {net}.prototxt -weights {net}.caffemodel"


CLASSIFIER, SEGMENTER = trained("classifier"), trained("segmenter")
PICTURE = "-output out -blobs features 0.png"
SCENE = "-output out -blobs features scenes/val/images/0.png"  # large enough for a legend
CAPS = "-threshold_value_max 9 -threshold_value_maxratio 1"

# The first word of a mode is its command.
MODES = {
    "init": "scenes -output out -task segment",
    "init with a backbone": "scenes -output out -task detect -backbone strided.onnx -mean 0.5",
    "train": "-solver classifying.prototxt",
    "test": f"{CLASSIFIER} -iterations 2 -output_model out",
    "test_segmentation": f"{SEGMENTER} -iterations 2 -output_model out",
    "test_detection": f"{trained('judged')} -iterations 2 -output_model out",
    "check a solver": "-solver classifying.prototxt",
    "check a net": "-model classifier.prototxt",
    "time a solver": "-solver classifying.prototxt -iterations 2 -json out.json",
    "time a net": "-model classifier.prototxt -iterations 2 -json out.json",
    "compare": "fast.json slow.json",
    "summary": "-model classifier.prototxt",
    "predict classes": f"{CLASSIFIER} {PICTURE}",
    "predict label maps": f"{SEGMENTER} {SCENE}",
    "predict with ONNX": f"-model segmenter.onnx {SCENE}",
    "predict text": f"{trained('reader')} {PICTURE}",
    "predict boxes": f"{trained('detector')} {PICTURE}",
    "predict arrays": f"{trained('detector')} -output out x.npy",
    "convert to Caffe": f"{SEGMENTER} -to bvlc -output out",
    "convert to ONNX": f"{SEGMENTER} -to onnx -output out",
    "convert from ONNX": "-model segmenter.onnx -to doppio -output out -mean 0.5",
    "optimize": f"{CLASSIFIER} -output_model out",
    "threshold": f"{trained('wide')} -output out {CAPS}",
    "quantize": f"{CLASSIFIER} -output out -iterations 1 -calibration_iterations 1",
    "compress": "-solver tested.prototxt -output out -lengths 1,1,1",
    "convert_imageset": "./ odd_classes.txt out -skip_unreadable -shuffle",
    "convert_image_labels": "odd_images.txt odd_maps.txt out out2 -skip_unreadable",
    "convert_annoset of classes": "./ odd_classes.txt out -skip_unreadable -shuffle",
    "convert_annoset of boxes": "./ odd_annotated.txt out -skip_unreadable -anno_type detection "
    "-label_map_file names_twice.prototxt",
    "create_label_map": "pairs.txt out",
    "get_image_size": "./ odd_images.txt out -skip_unreadable",
    "compute_image_mean": "classes_lmdb out",
    "extract_features": "classifier.caffemodel classifier.prototxt scores out 1 lmdb",
    "upgrade_net_proto_text": "classifier.prototxt out",
    "upgrade_net_proto_binary": "classifier.caffemodel out",
    "upgrade_solver_proto_text": "classifying.prototxt out",
    "generate_scenes": "out -train_images 1 -val_images 1",
    "generate_digits": "out -train_images 1 -val_images 1",
    "completion": "",
}
# These train for seconds, or need a GPU.
NOT_RUN = {"demo": "out", "device_query": ""}

OUTPUTS = [
    "-output",
    "-output_model",
    "-report",
    "-trace",
    "-json",
    "-dot",
    "-preview",
    "-tensorboard",
]
# Switches, and numbers with a default, need no entry. {} is the flag's value in the example.
VALUES = {
    "-model": "other/{}",
    "-solver": "segmenting.prototxt",
    "-weights": "other/{}",
    "train -weights": "other/classifier.caffemodel",
    "check -model": "segmenter.prototxt",
    # These two commands show that they read the weights only by refusing them.
    "check -weights": "0.png",
    "time -weights": "0.png",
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
    "-tile": "4",
    "-tile_overlap": "0",
    "-task": "classify",
    "-labels": "val",
    "-split": "val",
    "-epochs": "3",
    "-size": "64",
    "-backbone": "other/strided.onnx",
    "-lengths": "1,2,1",
    "-flags": "-avoid_kernels=all",
    "-train_flags": "-stage=other",
    "-quantize_flags": "-per_channel",
    "-class_names": "images.txt",
    "-ap_version": "COCO",
    "predict -label_map_file": "images.txt",
    "-mean": "100",
    "-std": "2",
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
    "-anno_type": "segmentation",
    "-label_type": "xml",
    "convert_annoset -label_map_file": "images.txt",
    "-min_dim": "20",
    "-max_dim": "5",
    "-delimiter": "/",
    "-name_id_file": "classes.txt",
} | dict.fromkeys(OUTPUTS, "written")

# What a flag needs beside it.
NEEDS = {
    "-cpu": "-gpu 0",
    "-sigint_effect": "-solver signalled.prototxt",
    "-sighup_effect": "-solver signalled.prototxt",
    "-ranges": "-activation_bits 2",
    "train -class_names": "-solver tested.prototxt",
}

# For each command, its flags and their defaults.
FLAGS = {
    command: dict(re.findall(r"^  (-\w+) .*?(?:\[(\S+)\])?$", output_of(f"help {command}"), re.M))
    for command in re.findall(r"^  (\w+)", output_of("help"), re.M)
}


def changed(flag, default, line):
    """The words that change a flag, when they are added to a command line."""
    command, *words = line.split()
    given = [*words, ""][words.index(flag) + 1] if flag in words else ""
    if value := VALUES.get(f"{command} {flag}", VALUES.get(flag)):
        return f"{flag} {value.format(given)}"
    if (given or default).isdigit():
        return f"{flag} {int(given or default) + 1}"
    if re.fullmatch(r"\d[\d.e-]+", default):
        return f"{flag} {float(default) / 2}"
    return f"-no{flag[1:]}" if default == "true" or flag in words else flag


def trials(line):
    command = line.split()[0]
    for flag, default in FLAGS[command].items():
        if flag not in HINTS:
            before = f"{line} {NEEDS.get(f'{command} {flag}', NEEDS.get(flag, ''))}".strip()
            after = f"{before} {changed(flag, default, line)}"
            yield Trial(
                flag, after, against=before, is_for_log=bool(re.search("display|show", flag))
            )


@pytest.mark.parametrize("mode", MODES)
def test_flags(mode, command):
    def run(line):
        outcome = command(line)
        assert "needs a value" not in str(outcome.error), "the flag needs an entry in VALUES"
        if line.startswith(
            "time"
        ):  # only the names of its files and the form of the timings repeat
            form = re.sub(rb"\d[\d.e+-]*", b"", outcome.result.get("out.json", b""))
            outcome.result, outcome.log = (sorted(outcome.result), form), []
        return outcome

    line = f"{mode.split()[0]} {MODES[mode]}"
    assert silent_settings({line: trials(line)}, run) == []


def test_a_flag_that_does_nothing_is_found(command, monkeypatch):
    """The CPU is always deterministic, so only the list of hints excuses this one."""
    monkeypatch.setitem(FLAGS, "test", {"-iterations": "50", "-deterministic": ""})
    monkeypatch.setattr("flags_test.HINTS", [])
    monkeypatch.setattr("checker.HINTS", [])
    line = f"test {MODES['test']}"
    assert silent_settings({line: trials(line)}, command) == ["-deterministic"]


def test_every_command_has_an_example():
    assert {mode.split()[0] for mode in MODES | NOT_RUN} == FLAGS.keys()


@pytest.mark.parametrize("name", NOT_RUN)
def test_the_commands_that_are_not_run_take_only_a_gpu(name, command):
    assert FLAGS[name].keys() - HINTS == {"-gpu"}
    assert "-gpu" in command(f"{name} {NOT_RUN[name]} -gpu first").error


def test_the_flags_of_other_commands_are_refused_or_warned_of(command):
    """All pairs would take too long, so the commands take turns."""
    turns = itertools.cycle(FLAGS)
    taken = [set(flags) for flags in FLAGS.values()]
    for flag in sorted(set.union(*taken) - set.intersection(*taken)):
        name = next(name for name in turns if flag not in FLAGS[name])
        outcome = command(f"{name} {flag}=1")
        refused = f"unknown flag {flag} for {name}" in str(outcome.error)
        assert refused or f"{flag} has no effect" in str(outcome.warnings)

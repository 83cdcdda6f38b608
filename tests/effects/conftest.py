import os
import re
import shutil
from pathlib import Path

import caffe
import pytest
from caffe.proto.caffe_pb2 import SolverState, StoredNet
from checker import Outcome
from inputs import write_inputs
from program import run_caffe

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # so that every machine refuses a GPU
os.environ["OMP_NUM_THREADS"] = "1"

LOG_LINE = re.compile(r"^([IWE])\d{4} \S+ +\d+ \S+\] (.*)", re.MULTILINE)
SPEED = re.compile(r"\(.* iter/s.*\)|[\d.e+]+ (iter|images)/s")
SCORE = re.compile(r"Testing net|Test net output|Test loss|^Batch")


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    os.chdir(tmp_path_factory.mktemp("inputs"))
    write_inputs()
    return Path.cwd()


def contents_of(path):
    """Without the time, or a copy of the settings, which would make any of them seem to count."""
    data = path.read_bytes()
    if path.suffix in (".h5", ".log"):
        return None
    if path.suffix == ".caffemodel":
        net = StoredNet.FromString(data)
        net.DiscardUnknownFields()
        return net
    if path.suffix == ".solverstate":
        return list(SolverState.FromString(data).history)
    return data


def take_files(names):
    """Removes these files and folders, and gives their contents."""
    contents = {}
    for path in map(Path, names):
        contents |= {str(p): contents_of(p) for p in [path, *path.rglob("*")] if p.is_file()}
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return contents


@pytest.fixture
def observe(folder, fresh_folder, capfd):
    """Calls a function, with the given texts as NAME.prototxt. Its result is what it returns,
    prints and writes, and the scores that it logs."""
    os.chdir(folder)

    def observe(action, **texts):
        there = set(os.listdir())
        for name, text in texts.items():
            Path(f"{name}.prototxt").write_text(text)
        caffe.set_random_seed(2)
        capfd.readouterr()
        outcome = Outcome({})
        try:
            outcome.result["returned"] = action()
        except (RuntimeError, ImportError, AttributeError) as error:
            outcome.error = str(error)
        finally:
            for name in texts:
                os.remove(f"{name}.prototxt")
            outcome.result |= take_files(set(os.listdir()) - there)
        outcome.result["printed"], log = capfd.readouterr()
        if error := re.search("^error: (.*)", log, re.MULTILINE):
            outcome.error = error[1]
        for level, line in LOG_LINE.findall(log):
            (outcome.log if level == "I" else outcome.warnings).append(SPEED.sub("", line))
        outcome.result["scores"] = [line for line in outcome.log if SCORE.search(line)]
        return outcome

    return observe


@pytest.fixture
def command(observe):
    def command(line, **texts):
        outcome = observe(lambda: run_caffe(line), **texts)
        assert 0 <= outcome.result["returned"] < os.EX_SOFTWARE, f"caffe {line} has crashed"
        return outcome

    return command

"""Holds the package to real pycaffe's names and numbers, which recorded/ has."""

import importlib
import inspect
import shutil
from pathlib import Path

import caffe
import numpy as np
import pycaffe_clients as clients
import pytest
from caffe import coord_map, draw
from caffe import layers as L
from google.protobuf import text_format
from numpy.testing import assert_allclose

RECORDED = Path(__file__).parent / "recorded"


def test_it_has_every_name_of_pycaffe():
    lines = (RECORDED / "pycaffe_names.txt").read_text().splitlines()
    assert len(lines) > 100
    for line in lines:
        path, *members = line.split()
        path, _, arguments = path.rstrip(")").partition("(")
        module, _, name = path.rpartition(".")
        value = getattr(importlib.import_module(module), name)
        value = value() if name == "SolverParameter" else value  # its instances have the fields
        assert [member for member in members if not hasattr(value, member)] == [], path
        if arguments and name != "assign_proto":  # whose arguments have their released names
            ours = ",".join(inspect.signature(value).parameters)
            assert f"{ours},".startswith(f"{arguments},"), path


@pytest.mark.parametrize("client", clients.CLIENTS)
def test_clients_get_pycaffes_numbers(client, tolerance):
    results = {f"{client.__name__}: {name}": got for name, got in client().items()}
    with np.load(RECORDED / "pycaffe.npz") as recorded:
        assert [name for name in recorded if name.startswith(client.__name__)] == list(results)
        for name, got in results.items():
            assert got.shape == recorded[name].shape, name
            assert_allclose(got, recorded[name], 0, tolerance * abs(got).max(), err_msg=name)


def test_deep_dream_on_googlenet(shared):
    caffe.set_mode_cpu()  # the mock CUDA would take minutes
    with np.load(RECORDED / "pycaffe.npz") as recorded:
        for name, got in clients.dream(shared).items():
            right = recorded[f"dream: {name}"]
            errors = abs(got - right) / abs(right).max()
            # Where rounding decides which of two values a pooling takes, a patch of gradient moves.
            assert errors.max() < (1e-5 if name.startswith("features") else 0.05), name
            assert np.median(errors) < 1e-4, name


def test_crops_that_cannot_be_made():
    data = clients.source(1, 1, 9, 9)
    for top, error, words in [
        (L.Pooling(data, kernel_size=2, stride=2), AssertionError, "scale"),
        (L.Convolution(data, kernel_size=3), AssertionError, "whole number from 0"),
        (L.Convolution(data, kernel_size=2, pad=1), AssertionError, "whole number"),
        (L.InnerProduct(data), RuntimeError, "common ancestor"),
        (L.Pooling(data, global_pooling=True), RuntimeError, "common ancestor"),
    ]:
        with pytest.raises(error, match=words):
            coord_map.crop(top, data)
    cropped = coord_map.crop(L.Convolution(data, kernel_h=1, kernel_w=3, pad=np.int64(2)), data)
    assert cropped.to_proto().layer[-1].crop_param.offset == [2, 1]


@pytest.fixture
def drawn():
    n = caffe.NetSpec()
    n.data = clients.source(1, 4, 9, 9)
    n['a "b"'] = conv = L.Convolution(
        n.data, num_output=8, kernel_size=3, stride=2, dilation=3, group=4
    )
    n.relu = L.ReLU(L.BatchNorm(conv), in_place=True)
    n.pool = L.Pooling(n.relu, kernel_h=2, kernel_w=3)
    n.other = L.Unheard(n.relu, include={"phase": caffe.TRAIN})
    return n.to_proto()


def test_a_drawing_merges_layers_and_shows_their_settings(drawn):
    draw.draw_net_to_file(drawn, "net.dot", "TB")
    text = Path("net.dot").read_text()
    merged = r'"a \"b\"\nConvolution, kernel 3, stride 2, dilation 3, group 4\n+ BatchNorm\n+ ReLU"'
    assert all(part in text for part in (merged, "MAX Pooling, kernel 2x3", "Unheard", '"TB"'))
    assert b"Unheard" not in draw.draw_net(drawn, "LR", "dot", caffe.TEST)
    old = 'input: "x" layers { name: "c" type: CONVOLUTION bottom: "x" top: "y" }'
    net = text_format.Parse(old, caffe.caffe_pb2.NetParameter())
    assert b"Convolution" in draw.draw_net(net, "BT", "dot")


def test_pictures_come_from_graphviz(drawn, monkeypatch):
    if shutil.which("dot"):
        assert draw.draw_net(drawn, "LR").startswith(b"\x89PNG")
        with pytest.raises(RuntimeError, match=r"\.bmq"):
            draw.draw_net_to_file(drawn, "net.bmq")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(RuntimeError, match="needs Graphviz"):
        draw.draw_net(drawn, "LR")


def test_the_log_and_the_timer(capfd):
    timer = caffe.Timer()
    assert timer.ms == 0
    timer.start()
    for level in 1, 0:
        caffe.init_log(level)
        caffe.log(f"at level {level}")
    assert timer.ms == timer.ms > 0
    log = capfd.readouterr().err
    assert "] at level 0" in log and "level 1" not in log

"""Results computed by real BVLC Caffe 1.0, and by the original SSD code."""

import caffe
import numpy as np
import pytest


def arrays(folder, kind):
    return {path.stem[len(kind) + 1 :]: np.load(path) for path in folder.glob(f"{kind}_*.npy")}


def check_case(folder, optimize, tolerance):
    def check(got, expected, name):
        assert got.shape == expected.shape, f"{folder.name}: {name}"
        bound = tolerance * np.abs(expected).max()
        np.testing.assert_allclose(got, expected, 0, bound, err_msg=f"{folder.name}: {name}")

    def parameter(name):
        layer, _, index = name.rpartition("_")
        return net.params[layer][int(index)]

    phase = caffe.TRAIN if "TRAIN" in (folder / "net.prototxt").read_text() else caffe.TEST
    net = caffe.Net(
        folder / "net.prototxt", folder / "weights.caffemodel", phase, optimize=optimize
    )
    net.forward(**arrays(folder, "in"))
    assert arrays(folder, "out")
    for name, expected in arrays(folder, "out").items():
        check(net.blobs[name].data, expected, name)
    for name, expected in arrays(folder, "after").items():
        check(parameter(name).data, expected, name)
    for name, diff in arrays(folder, "topdiff").items():
        net.blobs[name].diff[...] = diff
    net.backward()
    for name, expected in arrays(folder, "bottomdiff").items():
        check(net.blobs[name].diff, expected, f"{name}'s diff")
    for name, expected in arrays(folder, "paramdiff").items():
        check(parameter(name).diff, expected, f"{name}'s diff")


@pytest.mark.parametrize("optimize", [False, True])
def test_layer_cases(shared, optimize, tolerance):
    cases = sorted((shared / "golden/layers").iterdir())
    for folder in cases:
        check_case(folder, optimize, tolerance)
    assert len(cases) >= 153


@pytest.mark.parametrize("optimize", [False, True])
def test_multibox_cases(shared, optimize, tolerance):
    cases = sorted((shared / "detection/golden").glob("multibox_*"))
    for folder in cases:
        check_case(folder, optimize, tolerance)
    assert len(cases) >= 17

"""DetectionEvaluate's rows, DetectionOutput's readers, and its saved files."""

import json
from pathlib import Path

import caffe
import numpy as np
import pytest


def layer(kind, bottoms, tops, settings=""):
    wiring = f"bottom: {bottoms.split()} top: {tops.split()}"
    return f'layer {{ name: "{kind} {tops}" type: "{kind}" {wiring} {settings} }}\n'


def inputs(**shapes):
    return "".join(
        f'input: "{name}" input_shape {{ dim: {dims} }}\n' for name, dims in shapes.items()
    )


def run(net, **arrays):
    for name, values in arrays.items():
        net.blobs[name].reshape(*np.shape(values))
        net.blobs[name].data[...] = values
    return net.forward()


@pytest.mark.parametrize("optimize", [False, True])
def test_golden_cases_in_any_order_and_with_unused_rows(shared, monkeypatch, optimize, tolerance):
    cases = sorted((shared / "detection/golden").glob("evaluate_*"))
    assert len(cases) >= 5
    for folder in cases:
        monkeypatch.chdir(folder)
        given = {path.stem[3:]: np.load(path) for path in folder.glob("in_*.npy")}
        expected = np.load(folder / "out_y.npy")
        mixed = {}
        for name, rows in given.items():
            padded = np.pad(rows[0, 0], [(0, 9), (0, 0)], constant_values=-1)
            mixed[name] = np.random.default_rng(1).permutation(padded)[None, None]
        for arrays in given, mixed:
            got = run(caffe.Net("net.prototxt", caffe.TEST, optimize=optimize), **arrays)["y"]
            assert got.shape == expected.shape, folder.name
            np.testing.assert_allclose(got, expected, 0, tolerance, err_msg=folder.name)


def evaluator(write, settings):
    block = f"detection_evaluate_param {{ num_classes: 2 {settings} }}"
    text = inputs(found=[1, 1, 1, 7], label=[1, 1, 1, 8])
    return caffe.Net(write("net", text + layer("DetectionEvaluate", "found label", "y", block)), 1)


def test_an_image_without_detections_does_not_shift_the_sizes(write):
    """The boxes' IoU is 0.4, but more than 0.5 with the +1 of an image that is 4 pixels wide."""
    write("sizes", "a 400 400\nb 400 400\nc 4 4\nd 400 400\ne 4 4\n")
    net = evaluator(write, 'name_size_file: "sizes"')

    def hits(images, detected):
        found = [[image, 1, 0.5, 0, 0, 0.4, 1] for image in detected]
        label = [[image, 1, 0, 0, 0, 1, 1, 0] for image in range(images)]
        return run(net, found=[[found]], label=[[label]])["y"][0, 0, 1:, 3].tolist()

    assert hits(3, [1, 2]) == [0, 1]
    assert hits(2, [0]) == [0]
    assert hits(5, [0, 1, 2, 3, 4]) == [0, 0, 1, 0, 1]


def test_boxes_that_are_apart_share_no_pixel(write):
    write("sizes", "a 1 1\n")
    net = evaluator(write, 'name_size_file: "sizes" overlap_threshold: 0.1')
    rows = run(net, found=[[[[0, 1, 1, 0, 0, 0.4, 1]]]], label=[[[[0, 1, 0, 0.5, 0, 1, 1, 0]]]])
    assert rows["y"][0, 0].tolist() == [[-1, 1, 1, -1, -1], [0, 1, 1, 0, 1]]


def test_bottoms_of_the_wrong_width_are_refused(write):
    with pytest.raises(RuntimeError, match="the labels, must have rows of 8 values, but is 4"):
        run(evaluator(write, ""), label=np.zeros(4))


# ---- DetectionOutput, on two priors that are apart

PRIORS = [[[-0.1, 0.25, 0.5, 0.5, 0.6, 0.5, 0.8, 0.875], [1] * 8]]


def detector(settings=""):
    block = f"detection_output_param {{ num_classes: 3 confidence_threshold: 0.1 {settings} }}"
    return inputs(offsets=[2, 8], odds=[2, 6], priors=[1, 2, 8]) + layer(
        "DetectionOutput", "offsets odds priors", "found", block
    )


def detect(net, *odds):
    """Each image has the scores of classes 1 and 2 at the first prior, and then at the second."""
    odds = np.insert(np.array(odds, "f"), [0, 2], 0, axis=1)
    return run(net, offsets=np.zeros((len(odds), 8)), odds=odds, priors=PRIORS)


class CountRows(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        top[0].data[0] = bottom[0].shape[2]


@pytest.mark.parametrize("optimize", [False, True])
def test_any_layer_sees_exactly_the_detections(write, optimize):
    counter = f'python_param {{ module: "{__name__}" layer: "CountRows" }}'
    text = detector() + layer("Python", "found", "count", counter)
    text += layer("Reshape", "found", "rows", "reshape_param { shape { dim: [-1, 7] } }")
    text += layer("Slice", "rows", "names boxes", "slice_param { slice_point: 3 }")
    net = caffe.Net(write("net", text), caffe.TEST, optimize=optimize)
    for odds, names in [
        ([[0.5, 0, 0, 0], [0, 0, 0, 0]], [[0, 1, 0.5]]),
        ([[0, 0, 0, 0], [0, 0, 0, 0]], [[0, -1, -1], [1, -1, -1]]),
        ([[0, 1, 0, 0], [0.5, 0, 0.75, 0]], [[0, 2, 1], [1, 1, 0.75], [1, 1, 0.5]]),
    ]:
        tops = detect(net, *odds)
        assert tops["names"].tolist() == names
        assert tops["count"] == len(names)


def test_two_evaluations_share_detections_that_a_script_may_edit(write):
    text = detector() + inputs(label=[1, 1, 1, 8])
    for top, threshold in ("loose", 0.5), ("strict", 0.9):
        block = f"detection_evaluate_param {{ num_classes: 3 overlap_threshold: {threshold} }}"
        text += layer("DetectionEvaluate", "found label", top, block)
    text += layer("Split", "strict", "copy")
    net = caffe.Net(write("net", text), caffe.TEST)
    net.blobs["label"].data[...] = [0, 1, 0, 0, 0.25, 0.5, 0.5, 0]
    tops = detect(net, [0.5, 0, 0, 0], [0, 0, 0, 0])
    assert tops["loose"][0, 0, 2:].tolist() == [[0, 1, 0.5, 1, 0]]
    assert tops["copy"][0, 0, 2:].tolist() == [[0, 1, 0.5, 0, 1]]
    assert {blob.shape for name, blob in net.blobs.items() if "found" in name} == {(1, 1, 1, 7)}

    net.blobs["found"].data[0, 0, 0, 3] = 0
    tops = net.forward(start="DetectionEvaluate loose")
    assert tops["copy"][0, 0, 2:].tolist() == [[0, 1, 0.5, 1, 0]]


@pytest.fixture
def saving(write):
    def saving(form, more="", names=("../cat", "17")):
        write("sizes", '007 100 200\n42 100 100\nsay"hi" 40 10\n')
        write("map", "".join(f'item {{ name: "{n}" label: {i} }}' for i, n in enumerate(names, 1)))
        block = f"""output_directory: "out" output_name_prefix: "det_" output_format: "{form}"
                    label_map_file: "map" name_size_file: "sizes" {more}"""
        return caffe.Net(write("net", detector(f"save_output_param {{ {block} }}")), caffe.TEST)

    return saving


def saved():
    return {path.name: path.read_text() for path in Path("out").iterdir()}


def detect_three(net):
    detect(net, [0.5, 0, 0, 0], [0, 0, 0, 0])
    detect(net, [0, 0, 0, 0.25])


def test_voc_files_are_written_once_all_images_have_passed_and_nothing_is_deleted(saving, write):
    Path("out").mkdir()
    write("out/notes", "mine")
    net = saving("VOC")
    detect(net, [0.5, 0, 0, 0], [0, 0, 0, 0])
    assert saved() == {"notes": "mine"}
    detect(net, [0, 0, 0, 0.25])
    assert saved() == {
        "notes": "mine",
        "det_..%2Fcat.txt": "007 0.5 0 25 100 50\n",
        "det_17.txt": 'say"hi" 0.25 6 20 8 35\n',
    }
    detect(net, [0] * 4, [0.75, 0, 0, 0], [0] * 4)
    assert saved()["det_..%2Fcat.txt"] == "42 0.75 0 25 50 50\n"
    assert saved()["det_17.txt"] == ""


def test_coco_ids_are_numbers_only_if_they_can_be(saving):
    detect_three(saving("COCO"))
    assert json.loads(saved()["det_.json"]) == [
        {"image_id": "007", "category_id": "../cat", "bbox": [0, 25, 100, 25], "score": 0.5},
        {"image_id": 'say"hi"', "category_id": 17, "bbox": [6, 20, 2, 15], "score": 0.25},
    ]


def test_ilsvrc_file_of_the_first_image_without_its_padding(saving):
    padding = "resize_param { resize_mode: FIT_LARGE_SIZE_AND_PAD height: 8 width: 8 }"
    detect_three(saving("ILSVRC", f"num_test_image: 1 {padding}"))
    assert saved() == {"det_.txt": "007 1 0.5 0 0 100 50\n"}


def test_a_net_whose_lists_are_on_another_disk_runs_and_saves_nothing(saving, capfd):
    detect_three(saving("VOC", "num_test_image: 4952", names=["cat"]))
    assert sorted(saved()) == ["det_2.txt", "det_cat.txt"]
    assert "lists only 3 images" in capfd.readouterr().err

    Path("out").rename("old")
    Path("map").unlink()
    detect_three(caffe.Net("net", caffe.TEST))
    assert "label_map_file map does not exist" in capfd.readouterr().err
    assert not Path("out").exists()


def test_an_unknown_format_is_refused_before_any_pass(saving):
    with pytest.raises(RuntimeError, match="KITTI"):
        saving("KITTI")


@pytest.mark.parametrize("nms", ["top_k: 40", "nms_threshold: 0.8 eta: 0.99"])
def test_tuned_suppression_gives_the_reference_kernel_s_rows(write, nms):
    random = np.random.default_rng(1)
    corners = random.integers(16, size=(2, 300, 4)) / 16  # with ties, and inverted boxes
    odds = random.integers(20, size=(2, 900)) / 20
    priors = [[np.zeros(1200), np.ones(1200)]]
    write("net", detector(f"nms_param {{ {nms} }}"))
    found = []
    for avoided in "detection", None:
        caffe.avoid_kernels(avoided)
        net = caffe.Net("net", caffe.TEST)
        found.append(run(net, offsets=corners, odds=odds, priors=priors)["found"].tolist())
    assert len(found[0][0][0]) > 100
    assert found[0] == found[1]

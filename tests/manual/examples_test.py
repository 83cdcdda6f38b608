"""Runs the code in the README and the docs."""

import os
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
# These build, install or train for minutes; they have tests of their own, or are this very run.
SCRIPT = re.compile(r"(scripts|data|\.ci)/\S+")
INSTALLING = re.compile(r"(make|pip|cmake|cpack|sudo|tar)\b")
NUMBER = r"\d[\d.e+-]*"  # and so not nan or inf

# If a command matches the first pattern, it must print the second, and write the files. {0} stands
# for the first pattern's first group.
RESULTS = [
    (r"caffe train", r"Optimization Done", ""),
    (r"caffe train .*-weights (\w+)", r"Finetuning from {0}", ""),
    (r"caffe train .*-snapshot (\w+\.solverstate)", r"Resuming from {0}", ""),
    (r"caffe train .*-snapshot latest", r"Resuming from scenes_iter_4", ""),
    (r"caffe train .*-gpu", r"on GPU \d", ""),
    (r"mpirun -n (\d)", r"\b{0} ranks", ""),
    (r"caffe init .*-output (\S+)", "learns to segment", "{0}/solver.prototxt"),
    (r"-(?:report|json) (\S+)", "", "{0}"),
    (r"-preview (\S+)", "", "{0}/index.html"),
    (r"caffe compress .*-output (\S+)", r"\ntuned +\d+", "{0}/seed_1/final.caffemodel"),
    (r"caffe test\b", rf"\] accuracy = {NUMBER}\n", ""),
    (r"caffe test_detection", rf"mAP #0: detection_eval = {NUMBER}\n", ""),
    (r"caffe test_segmentation", rf"Mean IoU: .* = {NUMBER}\n", ""),
    (r"caffe predict .*-output (\S+) .*photos/", r"\d images to {0}", "{0}/0_overlay.png"),
    (r"caffe predict .*-blobs (\w+),(\w+) -output (\S+)", r"1x7x16x16", "{2}/{0}.npy {2}/{1}.npy"),
    (r"caffe time", rf"Average Forward-Backward: {NUMBER} ms", ""),
    (r"caffe summary -model \S+\.onnx", r"x7x", ""),
    (r"caffe compare", r"depthwise", ""),
    (r"caffe convert .*-to onnx -output (\S+)", r"Output scores \(batch x 7 x", "{0}.onnx"),
    (r"caffe convert .*-to (?!onnx)\S+ -output (\S+)", "", "{0}.prototxt {0}.caffemodel"),
    (r"-output_model (\S+)\.caffemodel", "", "{0}.prototxt {0}.caffemodel"),
    (r"caffe threshold", r"Total Sparsity .* 0\.[4-9]", ""),
    (r"caffe optimize", r"Folded 5 of 5", ""),
    (r"caffe quantize", rf"accuracy +{NUMBER} +{NUMBER}", ""),
    (r"caffe check", r"No problems found", ""),
    (r"caffe device_query", r"Total global memory", ""),
    (r"convert_imageset .* (\S+)$", r"Processed 1 files", "{0}/data.mdb"),
    (r"convert_image_labels .* (\S+) (\S+)$", r"Processed [28] f", "{0}/data.mdb {1}/data.mdb"),
    (r"convert_annoset .* (\S+)$", r"Processed 1 files", "{0}/data.mdb"),
    (r"(?:create_label_map|get_image_size) .* (\S+)$", "", "{0}"),
    (r"compute_image_mean \S+ (\S+)", rf"mean_value channel \[2\]: {NUMBER}", "{0}"),
    (r"extract_features .* (\w+),(\w+) 100", r"features of 200 ", "{0}/data.mdb {1}/data.mdb"),
]

# These lines run after each page's Python examples, and see their variables.
PYTHON_RESULTS = {
    "docs/python.md": """
import numpy as np

assert labels.shape == image.shape[:2]
assert np.array_equal(labels, net.blobs["scores"].data[0].argmax(axis=0))
original = caffe.Net("deploy.prototxt", "net.caffemodel", caffe.TEST)
edited = caffe.Net("deploy.prototxt", "edited.caffemodel", caffe.TEST)
change = edited.params["classes"][1].data - original.params["classes"][1].data
np.testing.assert_allclose(change, [-1, 0, 0, 0, 0, 0, 0], atol=1e-6)

assert list(fast.blobs) == ["data", "mix", "scores"]
np.testing.assert_allclose(answers[7], answer(net.blobs["data"].data))
assert "Convolution" in open("net.dot").read()
assert solver.iter == len(losses) == 4 and all(0 < loss < 10 for loss in losses)

squares = caffe.Net("square.prototxt", caffe.TEST)
squares.forward(data=np.random.default_rng(0).normal(size=(1, 3, 32, 32)))
assert squares.blobs["conv"].shape == (1, 8, 32, 32)
means = squares.blobs["conv"].data.mean(axis=(2, 3), keepdims=True)
assert means.min() > 0
np.testing.assert_allclose(squares.blobs["square"].data, means**2, rtol=1e-4)
"""
}


def check_results(lines, log):
    printed = Counter()
    for line in (line.partition(" #")[0].strip() for line in lines):
        if not line or re.match(r'\w+="[^"]*"$', line):
            continue
        results = [(m, *rest) for command, *rest in RESULTS if (m := re.search(command, line))]
        assert results, f"RESULTS does not say what to expect of: {line}"
        for match, message, files in results:
            printed[message.format(*map(re.escape, match.groups()))] += 1
            for file in files.format(*match.groups()).split():
                assert Path(file).stat().st_size > 0, line
    for message, count in printed.items():
        assert not message or len(re.findall(message, log)) >= count, f"{message}\n{log}"


def pages_with(language):
    return [page for page in PAGES if f"```{language}\n" in (ROOT / page).read_text()]


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands(page, examples, project, build, shell, monkeypatch, request):
    if page == "docs/detection.md":
        request.getfixturevalue("detector")
    if page == "docs/importing.md":
        shell("caffe convert -model deploy.prototxt -weights net.caffemodel -to onnx -output model")
    mock_cuda = build / "tests/mock_cuda"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(mock_cuda))
    for setting in "ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe":
        monkeypatch.setenv(f"OMPI_{setting}", "1")
    np.save("x.npy", np.zeros((1, 3, 16, 16), np.float32))
    lacking = [] if (build / "lib/libcaffe_mpi.so").exists() else ["mpirun"]
    lacking += [] if (mock_cuda / "libcaffe_cuda.so").exists() else ["-gpu", "device_query"]
    for example in examples(page, "sh"):
        lines = []
        for line in example.replace("\\\n", "").splitlines():
            if script := SCRIPT.match(line):
                assert os.access(ROOT / script[0], os.X_OK), line
            elif not INSTALLING.match(line) and not any(word in line for word in lacking):
                lines.append(line)
        if "convert_image_labels train_images.txt" in example:
            shell("rm -r train_*_lmdb")
        check_results(lines, shell("\n".join(lines)))


@pytest.mark.parametrize("page", pages_with("python"))
def test_python(page, examples, project, shell, write):
    script = write("example.py", "\n".join([*examples(page, "python"), PYTHON_RESULTS[page]]))
    shell(shlex.join([sys.executable, script]))


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    prose = "".join((ROOT / page).read_text().split("```")[::2])
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path

"""Runs the code in the README and the docs."""

import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
# These build, install or train for minutes; they have tests of their own, or are this very run.
SCRIPT = re.compile(r"(scripts|data|\.ci)/\S+")
INSTALLING = re.compile(r"(make|pip|cmake|cpack|sudo|tar)\b")


def pages_with(language):
    return [page for page in PAGES if f"```{language}\n" in (ROOT / page).read_text()]


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands(page, examples, project, build, shell, monkeypatch):
    stand_in = build / "tests/stand_in"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_in))
    for setting in "ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe":
        monkeypatch.setenv(f"OMPI_{setting}", "1")
    np.save("x.npy", np.zeros((1, 3, 16, 16), np.float32))
    lacking = [] if (build / "lib/libcaffe_mpi.so").exists() else ["mpirun"]
    lacking += [] if (stand_in / "libcaffe_cuda.so").exists() else ["-gpu", "device_query"]
    for example in examples(page, "sh"):
        lines = []
        for line in example.replace("\\\n", "").splitlines():
            if script := SCRIPT.match(line):
                assert os.access(ROOT / script[0], os.X_OK), line
            elif not INSTALLING.match(line) and not any(word in line for word in lacking):
                lines.append(line)
        if "convert_image_labels train_images.txt" in example:
            shell("rm -r train_*_lmdb")
        shell("\n".join(lines))


@pytest.mark.parametrize("page", pages_with("python"))
def test_python(page, examples, project, shell, write):
    script = write("example.py", "\n".join(examples(page, "python")))
    assert shell(shlex.join([sys.executable, script]))


def test_the_contributors_layer_compiles(examples, shell, write):
    (layer,) = examples("docs/contributing.md", "cpp")
    includes = [f"-I{ROOT / folder}" for folder in ("src", "include")]
    command = ["c++", "-std=c++20", "-fsyntax-only", *includes, write("square.cpp", layer)]
    assert shell(shlex.join(command)) == ""


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    prose = "".join((ROOT / page).read_text().split("```")[::2])
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path

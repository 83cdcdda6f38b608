import os
import subprocess
from pathlib import Path

import caffe
import pytest

ROOT = Path(__file__).resolve().parents[1]
TOOLS = Path(caffe.__file__).parents[2] / "tools"
GPU = os.environ.get("CAFFE_TEST_GPU")
if GPU:
    # Python cannot ask for fp32, and TF32's rounding would hide errors of a percent.
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"


@pytest.fixture(autouse=True)
def fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{TOOLS}:{os.environ['PATH']}")
    caffe.set_random_seed(1)
    if GPU:
        caffe.set_mode_gpu()
        caffe.set_device(int(GPU))


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def shared():
    """Only the absence of the whole folder excuses a test. If a part is missing, the test fails."""
    if not (ROOT.parent / "shared").exists():
        pytest.skip("../shared is not beside the checkout")
    return ROOT.parent / "shared"


@pytest.fixture
def tolerance():
    return 1e-4 if GPU else 1e-5  # as for the C++ tests


@pytest.fixture
def write():
    def write(name, text):
        Path(name).write_text(str(text))
        return name

    return write


@pytest.fixture
def shell():
    def shell(command, status=0):
        ran = subprocess.run(
            ["bash", "-ec", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert ran.returncode == status, f"{command}\n{ran.stdout}"
        return ran.stdout

    return shell

import shlex
from pathlib import Path

import pytest


@pytest.fixture
def init(shell):
    """Runs it on the folder `data`. It returns what was printed."""
    return lambda flags="", status=0: shell(f"caffe init data -output project {flags}", status)


@pytest.fixture
def listed():
    def listed(name):
        return [
            shlex.split(line) for line in Path(f"project/lists/{name}.txt").read_text().splitlines()
        ]

    return listed

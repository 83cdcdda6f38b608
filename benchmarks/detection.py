"""Prepares the small detector for BCCD in ../shared, to time its whole training steps."""

import re
import subprocess
from pathlib import Path

from nets import DETECTORS, SHARED

NET, SHAPE = DETECTORS["Small-SSD"]
DATA = SHARED / "data/bccd"


def prepare(caffe: str, folder: Path) -> Path:
    """Writes the database, and returns a solver that neither tests nor writes snapshots."""
    convert = [caffe, "convert_annoset", "-anno_type=detection", "-encoded"]
    files = [f"-label_map_file={DATA}/labelmap.prototxt", f"{DATA}/", f"{DATA}/train.txt"]
    subprocess.run([*convert, *files, folder / "train_lmdb"], check=True, capture_output=True)
    settings = NET.with_name("solver.prototxt").read_text()
    settings = re.sub(r"(?m)^(net|test_\w+|eval_type|ap_version|show_\w+):.*", "", settings)
    solver = folder / "solver.prototxt"
    solver.write_text(f'net: "{NET}" snapshot_after_train: false\n{settings}')
    return solver

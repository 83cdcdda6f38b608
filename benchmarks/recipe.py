"""The training recipe of models/reference, set up in a folder of its own."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from contest import ROOT

CAMVID = ROOT.parent / "shared/data/camvid"
NET = "models/reference/train_val.prototxt"


def prepare(caffe: str, folder: Path) -> str:
    """Makes lists and LMDBs of CamVid, or else of drawn scenes, and says which."""
    shutil.copytree(ROOT / "models/reference", folder / "models/reference")
    download = CAMVID if CAMVID.exists() else folder / "scenes"
    if download != CAMVID:
        subprocess.run([caffe, "generate_scenes", download], check=True, capture_output=True)
    subprocess.run(
        [ROOT / "data/prepare_camvid.sh", download, folder / "data/camvid"],
        env=os.environ | {"CAFFE": caffe},
        check=True,
        capture_output=True,
    )
    return "CamVid" if download == CAMVID else "drawn scenes"


def write_solver(folder: Path, source: str, **changes: object) -> str:
    """The solver for "list" or "lmdb" with some fields replaced, or removed by None."""
    text = (folder / f"models/reference/solver_{source}.prototxt").read_text()
    for name, value in changes.items():
        text = re.sub(rf"^{name}\b.*\n", "", text, flags=re.MULTILINE)
        text += "" if value is None else f"{name}: {value}\n"
    (folder / f"{source}.prototxt").write_text(text)
    return f"{source}.prototxt"


def write_timing_solver(folder: Path, source: str, iterations: int, **changes: object) -> str:
    """Ten displays, and no test or snapshot."""
    return write_solver(
        folder,
        source,
        max_iter=iterations,
        display=iterations // 10,
        test_iter=None,
        test_interval=None,
        test_state=None,
        snapshot_after_train="false",
        **changes,
    )

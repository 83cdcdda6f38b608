"""The prototxts of the example models, by the names that pytorch_models.py knows."""

import subprocess
import sys
from pathlib import Path

from contest import ROOT

SHAPES = {
    "segnet": "8,3,96,96",
    "bypass:32": "32,1,32,32",
    "text_lines:90": "32,1,32,160",
    "text_lines:512": "32,1,32,160",
}


def write(name: str, folder: Path) -> Path:
    kind, _, size = name.partition(":")
    home = ROOT / "models" / kind
    if kind == "bypass":
        generate = [sys.executable, str(home / "generate.py"), "--feedback", f"--steps={size}"]
        text = subprocess.check_output(generate, text=True)
    else:
        text = (home / "train_val.prototxt").read_text()
    path = folder / f"{kind}.prototxt"
    path.write_text(text.replace("num_output: 90", f"num_output: {size}"))
    return path

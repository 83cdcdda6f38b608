"""Imported first: loads the native module, or says which system packages that takes."""

import importlib
import re
import shutil
import subprocess
from pathlib import Path


def _advice(error: ImportError) -> str | None:
    missing = re.findall(r"(\S+): cannot open shared object file", str(error))
    if not missing:
        return None
    folder = Path(__file__).parent
    if shutil.which("ldd"):  # the loader names only the first
        command = ["ldd", *map(str, folder.glob("_caffe.*so"))]
        report = subprocess.run(command, capture_output=True, text=True).stdout
        missing += re.findall(r"(\S+) => not found", report)
    missing = sorted(set(missing))
    table = [line.split() for line in (folder / "system_packages.txt").read_text().splitlines()]
    packages = {package for stem, package in table if any(stem in name for name in missing)}
    remedy = f"sudo apt-get install {' '.join(sorted(packages))}"
    return f"caffe needs {', '.join(missing)}" + (f". Run: {remedy}" if packages else "")


try:
    importlib.import_module("caffe._caffe")
except ImportError as error:
    if advice := _advice(error):
        raise ImportError(advice) from None
    raise

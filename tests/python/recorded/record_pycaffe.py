"""Writes pycaffe.npz and pycaffe_names.txt: the results of ../pycaffe_clients.py, and the names
that introspection finds, under real BVLC Caffe 1.0.

usage: BVLC_FOLDER/bin/python record_pycaffe.py SHARED_FOLDER    (it needs pydot)
"""

import importlib
import inspect
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

MODULES = "_caffe classifier coord_map detector draw io net_spec pycaffe"
HERE = Path(__file__).resolve().parent


def is_own(value):
    """Modules also hold what they have imported for their own use."""
    origin = getattr(value, "__name__" if inspect.ismodule(value) else "__module__", "caffe")
    return origin.startswith("caffe")


def names():
    modules = ["caffe", *("caffe." + name for name in MODULES.split())]
    for module in [importlib.import_module(name) for name in modules]:
        for name, value in sorted(vars(module).items()):
            if name.startswith("_") or name == "caffe" or not is_own(value):
                continue
            words = [module.__name__ + "." + name]
            if inspect.isclass(value):  # scripts use its members with one underscore too
                is_inner = module.__name__.endswith(("io", "net_spec"))
                words += [m for m in dir(value) if not m.startswith("_" if is_inner else "__")]
            elif inspect.isfunction(value):
                words[0] += "({})".format(",".join(inspect.signature(value).parameters))
            yield " ".join(words)


def main():
    shared = Path(sys.argv[1]).resolve()
    sys.path.append(str(HERE.parent))
    clients = importlib.import_module("pycaffe_clients")
    (HERE / "pycaffe_names.txt").write_text("\n".join(names()) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        results = {client.__name__: client() for client in clients.CLIENTS}
        results["dream"] = clients.dream(shared)
    flat = {c + ": " + name: array for c in results for name, array in results[c].items()}
    np.savez_compressed(HERE / "pycaffe.npz", **flat)


main()

"""Runs `caffe compress`, whose settings it takes in the style of a Python script."""

import argparse
import os


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/compress.sh", description=__doc__, epilog="See caffe help compress."
    )
    add = parser.add_argument
    add("solver", help="the first stage's solver; the others are derived from it")
    add("output", metavar="folder", help="where to write the solvers, logs and models")
    for name in "sparsity", "l1-decay", "sparse-rate", "flags", "train-flags", "quantize-flags":
        add(f"--{name}")
    add("--lengths", nargs=3, metavar=("L1", "SPARSE", "TUNED"))
    add("--seeds", nargs="+")
    add("--dense", action="store_const", const="true")
    add("--caffe", default="caffe", help=argparse.SUPPRESS)
    options = vars(parser.parse_args())
    program = options.pop("caffe")
    flags = [
        f"-{name}={','.join(value) if isinstance(value, list) else value}"
        for name, value in options.items()
        if value is not None
    ]
    os.execvp(program, [program, "compress", *flags])


if __name__ == "__main__":
    main()

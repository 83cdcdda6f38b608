"""Times commands on a large input and on 10 times as much, to show costs that grow too fast."""

import argparse
import os
import resource
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from contest import print_table

CONVOLUTION = "convolution_param { num_output: 4 kernel_size: 1 }"


def layer(name: str, kind: str, bottom: str, settings: str = "") -> str:
    ends = f'bottom: "{bottom}" ' * bool(bottom) + f'top: "{name}"'
    return f'layer {{ name: "{name}" type: "{kind}" {ends} {settings} }}\n'


def write_net(layers: list[str], shape: str = "1, 4, 8, 8") -> str:
    first = layer("v0", "Input", "", f"input_param {{ shape {{ dim: [{shape}] }} }}")
    Path("net.prototxt").write_text(first + "".join(layers))
    return "--model=net.prototxt"


def chain(length: int) -> list[str]:
    """Convolutions and ReLUs in turn, and a loss."""
    kinds = [("Convolution", CONVOLUTION), ("ReLU", "")] * (length // 2)
    layers = [layer(f"v{i + 1}", kind, f"v{i}", more) for i, (kind, more) in enumerate(kinds)]
    return [*layers, layer("loss", "Reduction", f"v{len(layers)}", "loss_weight: 1")]


def train(iterations: int, settings: str = "") -> list[str]:
    Path("solver.prototxt").write_text(
        f'net: "net.prototxt" base_lr: 0 lr_policy: "fixed" max_iter: {iterations} '
        f'snapshot_prefix: "run" {settings}'
    )
    return ["train", "--solver=solver.prototxt"]


def black_png() -> bytes:
    """Two rows of two pixels."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 2, 2, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(bytes(14)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


# Each of these writes its input, and returns commands. The last is timed.


def memory_limit(size: int) -> list[list[str]]:
    return [["summary", write_net(chain(size)), f"--memory_limit={size // 8}k"]]


def compare(size: int) -> list[list[str]]:
    return [
        ["time", write_net(chain(size)), "--iterations=2", "--json=run.json"],
        ["compare", "run.json", "run.json"],
    ]


def average_loss(size: int) -> list[list[str]]:
    write_net(chain(2))
    return [train(size, f"average_loss: {size} display: 1")]


def check(size: int) -> list[list[str]]:
    layers = [layer(f"y{i}", "ReLU", "v0") + layer(f"z{i}", "ReLU", f"x{i}") for i in range(size)]
    return [["check", write_net(layers)]]


def predict(size: int) -> list[list[str]]:
    model = write_net(chain(2), "1, 3, 2, 2")
    paths = [Path(f"images/{i}/image.png") for i in range(size)]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_bytes(black_png())
    Path("list.txt").write_text("".join(f"{path}\n" for path in paths))
    weights = "--weights=run_iter_1.caffemodel"
    return [train(1), ["predict", model, weights, "--scores=v2", "--output=out", "list.txt"]]


@dataclass
class Case:
    title: str
    size: int
    prepare: Callable[[int], list[list[str]]]
    status: int = 0


CASES = {
    "memory_limit": Case("Planning for `-memory_limit`, by layers", 2000, memory_limit),
    "compare": Case("`compare`, by layers", 9998, compare),  # a net has at most 100,000
    "average_loss": Case("`average_loss` and as many iterations", 100_000, average_loss),
    "check": Case("`check`, by unknown bottoms", 4999, check, status=1),
    "predict": Case("`predict`, by files of one name", 10_000, predict),
}


def processor_seconds(command: list[str], status: int = 0) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([*command, "--threads=1"], capture_output=True, text=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode != status:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(caffe: str, case: Case, size: int, rounds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        *first, timed = case.prepare(size)
        for words in first:
            processor_seconds([caffe, *words])
        return min(processor_seconds([caffe, *timed], case.status) for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all"
    )
    parser.add_argument("--caffe", required=True, type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}")

    def row(case: Case) -> list[str]:
        small, large = (
            measure(options.caffe, case, case.size * n, options.rounds) for n in (1, 10)
        )
        return [
            case.title,
            f"{case.size:,}",
            f"{small:.2f}",
            f"{large:.2f}",
            f"{large / small:.1f}",
        ]

    columns = ["Case", "Size", "Seconds", "At 10 times the size", "Ratio"]
    print_table("Scaling", columns, (row(CASES[name]) for name in options.cases or CASES))


if __name__ == "__main__":
    main()

"""Measures Doppio on the CPU, against its peers and against itself, and prints the tables."""

import argparse
import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import example_nets
import loader
import recipe
import translate
from contest import PEER, ROOT, Contender, compete, iteration_time, numbers

PUBLISHED = ROOT.parent / "shared/nets"
JACINTO = PUBLISHED / "jacinto/0.17"
REFERENCE = PUBLISHED / "reference_train.prototxt" if PUBLISHED.exists() else ROOT / recipe.NET
TRAINING_NETS = {
    "Reference": (REFERENCE, "128,3,72,72"),
    "JSegNet21": (JACINTO / "cityscapes5_jsegnet21v2/initial/train.prototxt", "4,3,320,320"),
    "JacintoNet11": (JACINTO / "imagenet_jacintonet11v2/initial/train.prototxt", "32,3,224,224"),
    "MobileNet-0.5": (JACINTO / "imagenet_mobilenet-0.5/initial/train.prototxt", "32,3,224,224"),
}
INFERENCE_NET = JACINTO / "cityscapes5_jsegnet21v2/initial/deploy.prototxt"


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path

    def flags(self, model: Path, shape: str, *more: str) -> list[str]:
        o = self.options
        return [
            f"--model={model}",
            f"--synthetic={shape}",
            f"--threads={o.threads}",
            f"--iterations={o.passes}",
            *more,
        ]

    def ours(self, name: str, model: Path, shape: str, *more: str) -> Contender:
        return Contender(name, [self.options.caffe, "time", *self.flags(model, shape, *more)])

    def pytorch(self, model: Path, shape: str, *more: str) -> list[Contender]:
        translate.write_json(model, self.folder / "net.json")
        return self.engines(self.flags(self.folder / "net.json", shape, *more))

    def engines(self, flags: list[str]) -> list[Contender]:
        engines = {"nchw": "PyTorch NCHW", "channels-last": "PyTorch channels-last"}
        if self.options.compile:
            engines["compile"] = "torch.compile"
        return [Contender(name, [*PEER, engine, *flags]) for engine, name in engines.items()]

    def bvlc(self, model: Path, shape: str) -> list[Contender]:
        if not self.options.bvlc:
            return []
        path = self.folder / "bvlc.prototxt"
        translate.write_bvlc(model, [int(size) for size in shape.split(",")], path)
        return [
            Contender(
                "BVLC Caffe", [self.options.bvlc, "time", f"--model={path}", "--iterations=2"]
            )
        ]

    def compete(self, title: str, contenders: list[Contender]) -> None:
        compete(title, contenders, self.options.rounds)


def training(bench: Bench) -> None:
    model = bench.options.model
    nets = {model.name: (model, bench.options.shape)} if model else TRAINING_NETS
    for name, (path, shape) in nets.items():
        if model or path.exists():
            peers = bench.pytorch(path, shape) + bench.bvlc(path, shape)
            bench.compete(
                f"{name}, {shape}, forward and backward",
                [bench.ours("Doppio", path, shape), *peers],
            )


def inference(bench: Bench) -> None:
    if not INFERENCE_NET.exists():
        return
    shape, more = "1,3,512,1024", ["--phase=TEST", "--iterations=15"]
    contenders = [
        bench.ours("Doppio", INFERENCE_NET, shape, *more),
        *bench.pytorch(INFERENCE_NET, shape, *more),
    ]
    onnx = bench.folder / "net.onnx"
    subprocess.run([*contenders[1].command, f"--export={onnx}"], check=True, capture_output=True)
    for engine, name in [("onnxruntime", "ONNX Runtime"), ("opencv", "OpenCV dnn")]:
        contenders.append(Contender(name, [*PEER, engine, *bench.flags(onnx, shape, *more)]))
    bench.compete(f"JSegNet21, {shape}, inference", contenders)


def example_models(bench: Bench) -> None:
    for name, shape in example_nets.SHAPES.items():
        ours = bench.ours("Doppio", example_nets.write(name, bench.folder), shape)
        peers = bench.engines(bench.flags(Path(name), shape))
        bench.compete(f"{name}, {shape}, forward and backward", [ours, *peers])


def memory_limits(bench: Bench) -> None:
    bypass = example_nets.write("bypass:32", bench.folder), example_nets.SHAPES["bypass:32"]
    for name, net, fraction in [
        ("bypass:32", bypass, 1 / 3),
        ("Reference", TRAINING_NETS["Reference"], 0.6),
    ]:
        usual = numbers("# MB of activations", bench.ours("", *net).run())[0]
        limit = f"{int(usual * fraction)}M"
        contenders = [
            bench.ours(f"{usual:.0f} MB of activations", *net),
            bench.ours(f"-memory_limit {limit}", *net, f"--memory_limit={limit}"),
        ]
        bench.compete(f"{name}, {net[1]}, by memory limit", contenders)


def threads(bench: Bench) -> None:
    for shape in ["128,3,72,72", "1,3,512,512"]:
        counts = [bench.options.threads, 1]
        bench.compete(
            f"Reference, {shape}, by threads",
            [bench.ours(str(n), REFERENCE, shape, f"--threads={n}") for n in counts],
        )


def growth(bench: Bench) -> None:
    shapes = ["32,3,72,72", "320,3,72,72", "32,3,216,240"]
    bench.compete(
        "Reference, at 10 times the batch and the pixels",
        [bench.ours(shape, REFERENCE, shape) for shape in shapes],
    )


def whole_steps(bench: Bench) -> None:
    caffe = bench.options.caffe
    data = recipe.prepare(caffe, bench.folder)
    contenders = [bench.ours("caffe time", ROOT / recipe.NET, "32,3,72,72", "--iterations=40")]
    for source in ["lmdb", "list"]:
        solver = recipe.write_timing_solver(bench.folder, source, 50)
        command = [caffe, "train", f"--solver={solver}", f"--threads={bench.options.threads}"]
        contenders.append(
            Contender(f"caffe train, {source}", command, iteration_time, bench.folder)
        )
    bench.compete(f"The training recipe on {data}, batch 32", contenders)


def ranks(bench: Bench) -> None:
    caffe = bench.options.caffe
    data = recipe.prepare(caffe, bench.folder)
    solver = recipe.write_timing_solver(bench.folder, "lmdb", 50)
    train = [caffe, "train", f"--solver={solver}", "--threads=1"]
    mpirun = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "-n", "2"]
    commands = {
        "2 ranks": [*mpirun, *train],
        "2 ranks, -sync_batch_norm": [*mpirun, *train, "--sync_batch_norm"],
        "1 rank": train,
        "1 rank of 2 threads": [*train, "--threads=2"],
    }
    bench.compete(
        f"The training recipe on {data}, by ranks of 1 thread",
        [Contender(name, words, iteration_time, bench.folder) for name, words in commands.items()],
    )


def python(bench: Bench) -> None:
    package = Path(bench.options.caffe).parents[1] / "python"
    script = ["env", f"PYTHONPATH={package}", sys.executable, str(ROOT / "benchmarks/forward.py")]
    for name, shape in [("JSegNet21", "1,3,512,1024"), ("MobileNet-0.5", "1,3,224,224")]:
        model = TRAINING_NETS[name][0].with_name("deploy.prototxt")
        if not model.exists():
            continue
        flags = bench.flags(model, shape, "--iterations=100")
        contenders = [
            bench.ours("caffe time", model, shape, "--phase=TEST", "--iterations=100"),
            Contender("forward()", [*script, *flags, "--optimize"]),
            Contender("forward(data=x)", [*script, *flags, "--optimize", "--feed"]),
            Contender("forward(), not optimized", [*script, *flags]),
        ]
        bench.compete(f"{name}, {shape}, through Python", contenders)


def peak(bench: Bench) -> None:
    log = bench.ours("Doppio", *TRAINING_NETS["Reference"]).run()
    print("\nReference:", log.splitlines()[-1])


PARTS: dict[str, Callable[[Bench], None]] = {
    "peak": peak,
    "training": training,
    "inference": inference,
    "examples": example_models,
    "memory": memory_limits,
    "steps": whole_steps,
    "threads": threads,
    "ranks": ranks,
    "python": python,
    "growth": growth,
    "loader": lambda bench: loader.measure(
        bench.options.caffe, bench.options.threads, bench.folder
    ),
}


def describe_machine(options: argparse.Namespace) -> None:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{options.threads} threads of {found.group(1) if found else 'an unknown processor'}")
    packages = ["torch", "onnxruntime", "opencv-python-headless"]
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all"
    )
    parser.add_argument("--caffe", required=True, type=os.path.abspath)
    parser.add_argument("--model", type=Path, help="compare training on this net alone")
    parser.add_argument("--shape", default="128,3,72,72", help="its N,C,H,W")
    parser.add_argument("--bvlc", help="BVLC Caffe's program, to include it")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--passes", type=int, default=5, help="timed passes in each round")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")

    describe_machine(options)
    os.environ["OPENBLAS_NUM_THREADS"] = str(options.threads)  # BVLC Caffe's only control
    for part in options.parts or (["training"] if options.model else PARTS):
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Bench(options, Path(folder)))


if __name__ == "__main__":
    main()

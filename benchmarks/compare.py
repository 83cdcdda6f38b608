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

import detection
import example_nets
import loader
import recipe
import translate
from contest import (
    PEER,
    ROOT,
    Contender,
    Scoreboard,
    Together,
    busy_process,
    compete,
    interleave,
    iteration_time,
    mean_pass_time,
    numbers,
    print_table,
)
from nets import DETECTORS, NETS, REFERENCE, Net

REFERENCE_BATCH = "128,3,72,72"
# The models of imported_models.py, with their batches for training.
IMPORTED = {
    "mobilenet_v3_large": "16,3,224,224",
    "efficientnet_b0": "8,3,224,224",
    "regnet_y_400mf": "16,3,224,224",
    "shufflenet_v2_x1_0": "16,3,224,224",
    "convnext_tiny": "4,3,224,224",
    "deeplabv3_mobilenet_v3_large": "4,3,384,384",
    "deeplabv3_resnet50": "2,3,224,224",
    "unet": "2,3,256,256",
}
MEAN_AS_LOSS = """layer { name: "loss" type: "Reduce" bottom: "scores" top: "loss" loss_weight: 1
    reduce_param { operation: MEAN } }"""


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

    def runtimes(self, model: Path, shape: str, *more: str) -> list[Contender]:
        engines = {"openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}
        flags = self.flags(model, shape, *more)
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

    def nets(self) -> list[Net]:
        o = self.options
        if o.model:
            return [Net(o.model.name, o.model, o.shape, ",".join(["1", *o.shape.split(",")[1:]]))]
        return [net for net in NETS if net.exists() and re.search(o.nets, net.name)]

    def standalone(self, net: Net, shape: str, training: bool) -> Path:
        path = self.folder / f"{net.name}.{'train' if training else 'deploy'}.prototxt"
        translate.write_standalone(net.text(training), shape, training, path)
        return path

    def script(self, name: str) -> list[str]:
        package = Path(self.options.caffe).parents[1] / "python"
        return ["env", f"PYTHONPATH={package}", sys.executable, str(ROOT / "benchmarks" / name)]

    def compete(self, title: str, contenders: list[Contender]) -> None:
        compete(title, contenders, self.options.rounds)


def training(bench: Bench) -> None:
    board = Scoreboard()
    for net in bench.nets():
        if net.batch is None:
            continue
        model = bench.standalone(net, net.batch, training=True)
        ours, peers = bench.ours("Doppio", model, net.batch), bench.pytorch(model, net.batch)
        title = f"{net.name}, {net.batch}"
        bench.compete(
            f"{title}, forward and backward", [ours, *peers, *bench.bvlc(model, net.batch)]
        )
        board.add(title, net.is_published and net.source != REFERENCE, [ours], peers)
    board.print("Forward and backward")


def inference(bench: Bench) -> None:
    board = Scoreboard()
    for net in bench.nets():
        model = bench.standalone(net, net.image, training=False)
        weights, stem = bench.folder / "net.caffemodel", bench.folder / "net"
        convert = ["convert", f"--model={model}", f"--weights={weights}", "--to=onnx"]
        for command in [
            [*bench.script("random_weights.py"), str(model), str(weights)],
            [bench.options.caffe, *convert, f"--output={stem}"],
        ]:
            subprocess.run(command, check=True, capture_output=True)
        passes = f"--iterations={12 * bench.options.passes}"
        flags = bench.flags(model, net.image, passes, f"--weights={weights}")
        program = [bench.options.caffe, "time", *flags, "--phase=TEST"]
        ours = [
            Contender("C++", program),
            Contender("Python", [*bench.script("forward.py"), *flags, "--optimize"]),
            Contender("dense", [*program, "--avoid_kernels=zero_skipping"]),
        ]
        peers = bench.runtimes(stem.with_suffix(".onnx"), net.image, passes)
        bench.compete(f"{net.name}, {net.image}, one image", [*ours, *peers])
        board.add(f"{net.name}, {net.image}", net.is_published, ours, peers)
    board.print("One image")


def imported(bench: Bench) -> None:
    steps, images = Scoreboard(), Scoreboard()
    for name, batch in IMPORTED.items():
        if not re.search(bench.options.nets, name):
            continue
        image = ",".join(["1", *batch.split(",")[1:]])
        stem = bench.folder / name
        onnx, model = stem.with_suffix(".onnx"), stem.with_suffix(".prototxt")
        for command in [
            [*bench.script("imported_models.py"), name, image, str(onnx)],
            [bench.options.caffe, "convert", f"--model={onnx}", "--to=doppio", f"--output={stem}"],
        ]:
            subprocess.run(command, check=True, capture_output=True)
        weights, passes = (
            f"--weights={stem}.caffemodel",
            f"--iterations={12 * bench.options.passes}",
        )

        ours = bench.ours("Doppio", model, image, weights, passes, "--phase=TEST")
        peers = bench.runtimes(onnx, image, passes)
        bench.compete(f"{name}, {image}, one image", [ours, *peers])
        images.add(f"{name}, {image}", True, [ours], peers)

        model.write_text(model.read_text() + MEAN_AS_LOSS)
        ours = bench.ours("Doppio", model, batch, weights)
        peers = bench.engines(bench.flags(Path(f"imported:{name}"), batch))
        bench.compete(f"{name}, {batch}, forward and backward", [ours, *peers])
        steps.add(f"{name}, {batch}", True, [ours], peers)
    images.print("Imported models, one image")
    steps.print("Imported models, forward and backward")


def sharing(bench: Bench) -> None:
    def both() -> list[Contender]:
        return [
            bench.ours(name, REFERENCE, "4,3,72,72", f"--threads={count}", "--iterations=60")
            for name, count in [("-threads 1", 1), ("default", 0)]
        ]

    contenders = both()
    for each in contenders:
        each.measure = mean_pass_time  # a median would hide the passes that wait for a core
    with busy_process():
        bench.compete("Reference, batch 4, beside one busy process", contenders)
    pairs: list[Contender] = [Together(c.name, c.command, mean_pass_time) for c in both()]
    bench.compete("Reference, batch 4, two runs side by side", pairs)


def streams(bench: Bench) -> None:
    cores = bench.options.threads
    rows = []
    for net in bench.nets():
        model = bench.standalone(net, net.image, training=False)
        command = [*bench.script("forward.py"), *bench.flags(model, net.image, "--iterations=40")]
        contenders = [
            Contender(str(n), [*command, "--optimize", f"--streams={n}", f"--threads={cores // n}"])
            for n in sorted({1, min(2, cores)})
        ]
        interleave(contenders, bench.options.rounds)
        rows.append([net.name, *(f"{1000 * int(c.name) / c.median:.1f}" for c in contenders)])
    print_table("Images a second, through Python", ["Net", "1 stream", "2 streams"], rows)


def example_models(bench: Bench) -> None:
    for name, shape in example_nets.SHAPES.items():
        ours = bench.ours("Doppio", example_nets.write(name, bench.folder), shape)
        peers = bench.engines(bench.flags(Path(name), shape))
        bench.compete(f"{name}, {shape}, forward and backward", [ours, *peers])


def memory_limits(bench: Bench) -> None:
    bypass = example_nets.write("bypass:32", bench.folder), example_nets.SHAPES["bypass:32"]
    for name, net, fraction in [
        ("bypass:32", bypass, 1 / 3),
        ("Reference", (REFERENCE, REFERENCE_BATCH), 0.6),
    ]:
        usual = numbers("# MB of activations", bench.ours("", *net).run())[0]
        limit = f"{int(usual * fraction)}M"
        contenders = [
            bench.ours(f"{usual:.0f} MB of activations", *net),
            bench.ours(f"-memory_limit {limit}", *net, f"--memory_limit={limit}"),
        ]
        bench.compete(f"{name}, {net[1]}, by memory limit", contenders)


def threads(bench: Bench) -> None:
    for shape in [REFERENCE_BATCH, "1,3,512,512"]:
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


def detectors(bench: Bench) -> None:
    board = Scoreboard()
    for name, (model, shape) in DETECTORS.items():
        if not model.exists() or not re.search(bench.options.nets, name):
            continue
        ours, peers = bench.ours("Doppio", model, shape), bench.pytorch(model, shape)
        bench.compete(f"{name}, {shape}, forward and backward", [ours, *peers])
        board.add(f"{name}, {shape}", True, [ours], peers)
        share = numbers(r"\n +MultiBoxLoss +1 +\S+ +#%", ours.run())[0]
        print(f"\nThe loss takes {share}% of our step.")
    board.print("Detectors, forward and backward")


def detector_steps(bench: Bench) -> None:
    if not detection.NET.exists():
        return
    caffe, threads = bench.options.caffe, f"--threads={bench.options.threads}"
    solver = detection.prepare(caffe, bench.folder)
    timing = [caffe, "time", f"--model={detection.NET}", threads, "--iterations=300"]
    training = [caffe, "train", f"--solver={solver}", threads]
    contenders = [
        Contender("caffe time", timing, mean_pass_time, bench.folder),
        Contender("caffe time -synthetic", [*timing, f"--synthetic={detection.SHAPE}"]),
        Contender("caffe train", training, iteration_time, bench.folder),
    ]
    bench.compete("The small detector on BCCD, batch 16", contenders)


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
    for net in bench.nets():
        model = bench.standalone(net, net.image, training=False)
        script = [*bench.script("forward.py"), *bench.flags(model, net.image, "--iterations=60")]
        contenders = [
            Contender("optimize=True", [*script, "--optimize"]),
            Contender("every blob kept", script),
        ]
        bench.compete(f"{net.name}, {net.image}, through Python", contenders)


def peak(bench: Bench) -> None:
    log = bench.ours("Doppio", REFERENCE, REFERENCE_BATCH).run()
    print("\nReference:", log.splitlines()[-1])


PARTS: dict[str, Callable[[Bench], None]] = {
    "peak": peak,
    "training": training,
    "inference": inference,
    "imported": imported,
    "sharing": sharing,
    "streams": streams,
    "examples": example_models,
    "memory": memory_limits,
    "steps": whole_steps,
    "detectors": detectors,
    "detector_steps": detector_steps,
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
    packages = ["torch", "onnxruntime", "openvino"]
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all"
    )
    parser.add_argument("--caffe", required=True, type=os.path.abspath)
    parser.add_argument("--model", type=Path, help="compare this net alone")
    parser.add_argument("--nets", default="", help="a pattern for the names of the nets to compare")
    parser.add_argument("--shape", default=REFERENCE_BATCH, help="its N,C,H,W")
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

"""Measures the GPU back end on the reference net and a small BLSTM. The GPU bundle runs this."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import example_nets
import recipe
from contest import PEER, ROOT, Contender, compete, iteration_time, numbers, print_table

MODEL = ROOT / recipe.NET
DECONVOLUTIONS = ["deconv3", "deconv2", "deconv1"]


def against_pytorch(
    options: argparse.Namespace, flags: list[str], engine: str, precision: str
) -> None:
    flags = [*flags, f"--precision={precision}"]
    contenders = [
        Contender("Doppio", [options.caffe, "time", f"--model={MODEL}", *flags]),
        Contender(f"PyTorch {engine}", [*PEER, engine, f"--model={options.json}", *flags]),
    ]
    compete(
        f"Forward and backward, {precision}",
        contenders,
        1 if engine == "compile" else options.rounds,
    )


def deconvolution_engines(options: argparse.Namespace, flags: list[str], folder: Path) -> None:
    rows = []
    for engine, avoided in [("CUDNN", "depthwise"), ("CAFFE", "")]:  # or the search might pick ours
        model = folder / f"{engine}.prototxt"
        model.write_text(
            MODEL.read_text().replace("kernel_size: 4", f"kernel_size: 4 engine: {engine}")
        )
        command = [options.caffe, "time", f"--model={model}", f"--avoid_kernels={avoided}", *flags]
        log = Contender(engine, command).run()
        times = [sum(numbers(rf" {name}\t\w+: # ms", log)) for name in DECONVOLUTIONS]
        rows.append([engine, *(f"{each:.3f}" for each in times)])
    print_table("Deconvolutions, ms forward and backward", ["engine", *DECONVOLUTIONS], rows)


def small_blstm(options: argparse.Namespace, folder: Path) -> None:
    name = "text_lines:90"
    flags = [f"--synthetic={example_nets.SHAPES[name]}", "--iterations=20"]
    ours = [options.caffe, "time", f"--model={example_nets.write(name, folder)}", *flags]
    on_gpu = [f"--gpu={options.gpu}", "--precision=tf32"]
    contenders = [
        Contender("Doppio, GPU", [*ours, *on_gpu]),
        Contender("Doppio, CPU", ours),
        Contender("PyTorch, GPU", [*PEER, "nchw", f"--model={name}", *flags, *on_gpu]),
    ]
    compete("A BLSTM of 90 units with CTC, forward and backward", contenders, 1)


def busy_percent(command: list[str], folder: Path, gpu: int) -> tuple[float, str]:
    """The median of nvidia-smi's readings over the later half of a run, and the run's log."""
    query = [
        "nvidia-smi",
        f"--id={gpu}",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
    ]
    readings = []
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stderr=log) as run,
    ):
        while run.poll() is None:
            readings.append(float(subprocess.check_output(query)))
            time.sleep(0.2)
    if run.returncode != 0:
        raise SystemExit((folder / "log").read_text())
    return statistics.median(readings[len(readings) // 2 :]), (folder / "log").read_text()


def training(options: argparse.Namespace, folder: Path) -> None:
    data = recipe.prepare(options.caffe, folder)
    train = [options.caffe, "train", f"--gpu={options.gpu}", "--solver"]
    solver = recipe.write_solver(
        folder, "lmdb", max_iter=options.steps, test_interval=options.steps
    )
    log = Contender("the recipe", [*train, solver], lambda log: 0, folder).run()
    print(f"\nPixel accuracy on {data}: {numbers('accuracy = #', log)[0]}")

    (folder / "large.prototxt").write_text(
        MODEL.read_text().replace("batch_size: 32", "batch_size: 128")
    )
    solver = recipe.write_timing_solver(folder, "lmdb", 4 * options.steps, net='"large.prototxt"')
    busy, log = busy_percent([*train, solver], folder, options.gpu)
    print(f"From LMDB at batch 128: {iteration_time(log):.2f} ms a step, GPU {busy:.0f}% busy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--caffe", required=True)
    parser.add_argument("--json", required=True, help="the reference net, from translate.py")
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--shape", default="128,3,72,72")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=800)
    options = parser.parse_args()

    flags = [f"--gpu={options.gpu}", f"--synthetic={options.shape}", "--iterations=50"]
    for precision in ["tf32", "bf16"]:
        against_pytorch(options, flags, "channels-last", precision)
    with tempfile.TemporaryDirectory() as folder:
        deconvolution_engines(options, flags, Path(folder))
        small_blstm(options, Path(folder))
        training(options, Path(folder))
    against_pytorch(options, flags, "compile", "tf32")  # last, because compiling is slow


if __name__ == "__main__":
    main()

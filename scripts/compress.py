"""Trains, fine-tunes with L1, prunes and quantizes a solver's net, and tabulates the stages.

Run it again after an interruption, and it goes on from the last snapshot.
"""

import argparse
import re
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from caffe.proto import caffe_pb2
from google.protobuf import text_format

FIRST_FRACTION = 0.3
FRACTION_STEP = 0.01
RAMP_FRACTION = 0.75  # of the sparse stage; the rest lets the net recover
# Folding leaves the layers' weights of very different sizes, and no one rate suits them all. LARC
# moves each blob by this fraction of its norm.
TUNING_STEP = 1e-4


class StageError(Exception):
    pass


@dataclass
class Row:
    stage: str
    steps: int  # of all the training that led here
    accuracy: float | None
    mean_iou: float | None
    mean_ap: float | None
    zeros: float
    multiply_adds: float


def only_in(
    phase: caffe_pb2.Phase, layers: Iterable[caffe_pb2.LayerParameter]
) -> Iterator[caffe_pb2.LayerParameter]:
    for layer in layers:
        if layer.exclude:
            layer.exclude.add(phase="TEST" if phase == caffe_pb2.TRAIN else "TRAIN")
        elif not layer.include:
            layer.include.add()
        if not any(rule.HasField("phase") and rule.phase != phase for rule in layer.include):
            for rule in layer.include:
                rule.phase = phase
            yield layer


def one_net(solver: caffe_pb2.SolverParameter) -> caffe_pb2.NetParameter:
    """The solver's nets as one file, so that folding and quantizing reach both phases."""

    def read(path: str) -> caffe_pb2.NetParameter:
        return text_format.Parse(Path(path).read_text("utf-8-sig"), caffe_pb2.NetParameter())

    if solver.net or solver.HasField("net_param"):
        return read(solver.net) if solver.net else solver.net_param
    train = read(solver.train_net) if solver.train_net else solver.train_net_param
    test = [*solver.test_net_param, *map(read, solver.test_net)][0]
    net = caffe_pb2.NetParameter()
    net.CopyFrom(train)
    del net.layer[:]
    texts = [[str(layer) for layer in each.layer] for each in (train, test)]
    for kind, a, a_end, b, b_end in SequenceMatcher(
        None, texts[0], texts[1], autojunk=False
    ).get_opcodes():
        if kind == "equal":
            net.layer.extend(train.layer[a:a_end])
        else:
            net.layer.extend(only_in(caffe_pb2.TRAIN, train.layer[a:a_end]))
            net.layer.extend(only_in(caffe_pb2.TEST, test.layer[b:b_end]))
    return net


def last_figure(log: str, *labels: str) -> float | None:
    """The number after the first of the labels that the log has."""
    for label in labels:
        if found := re.findall(rf"\] {label} = (\S+)", log):
            return float(found[-1])
    return None


class Run:
    """All stages for one seed."""

    def __init__(self, options: argparse.Namespace, base: caffe_pb2.SolverParameter, seed: int):
        self.options = options
        self.base = base
        self.seed = seed
        self.folder: Path = options.folder / f"seed_{seed}"
        self.net = self.folder / "net.prototxt"
        self.trainings = 0
        self.settle(self.net, str(one_net(base)), "initial")

    def settle(self, path: Path, text: str, stage: str) -> None:
        """Writes a stage's settings, which cannot change once it has a result."""
        results = [*self.folder.glob(f"{stage}_iter_*"), *self.folder.glob(f"{stage}.log")]
        if results and path.exists() and path.read_text() != text:
            raise StageError(f"{path} is from a run with other settings; name another folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(path.name + ".partial")
        partial.write_text(text)
        partial.replace(path)

    def caffe(self, name: str, *arguments: str | Path) -> str:
        """Runs a command unless it has ended well before, and returns its log."""
        log = self.folder / f"{name}.log"
        if not log.exists():
            partial = log.with_suffix(".running.log")
            print(f"seed {self.seed}: {name}; see {partial}", file=sys.stderr)
            with partial.open("a") as output:
                command = [self.options.caffe, *arguments, *self.options.flags, "-minloglevel=0"]
                process = subprocess.Popen(command, stdout=output, stderr=output)
                try:
                    status = process.wait()
                finally:  # after an interruption, it takes a snapshot
                    process.terminate()
                    process.wait()
            last = partial.read_text(errors="replace").strip().rpartition("\n")[2]
            if status != 0 or "stopped early" in last:
                raise StageError(f"{name} did not finish: {last}")
            partial.replace(log)
        return log.read_text(errors="replace")

    def solver(self, steps: int, **fields: object) -> caffe_pb2.SolverParameter:
        """The user's solver, with its schedule stretched to that many steps."""
        solver = caffe_pb2.SolverParameter()
        solver.CopyFrom(self.base)
        stretch = steps / solver.max_iter
        solver.stepvalue[:] = [round(step * stretch) for step in solver.stepvalue]
        if solver.stepsize:
            solver.stepsize = max(1, round(solver.stepsize * stretch))
        solver.max_iter = steps
        for name, value in fields.items():
            setattr(solver, name, value)
        return solver

    def train(
        self, name: str, solver: caffe_pb2.SolverParameter, start: Path | None, net: Path | None
    ) -> Path:
        if net:
            for field in ("net_param", "train_net", "train_net_param", "test_net"):
                solver.ClearField(field)
            solver.ClearField("test_net_param")
            solver.net = str(net)
        # A seed for each stage, or they would all see the same batches.
        solver.random_seed = 100 * self.seed + self.trainings
        self.trainings += 1
        solver.snapshot_prefix = str(self.folder / name)
        solver.snapshot_after_train = True
        solver.snapshot = solver.snapshot or max(1, solver.max_iter // 10)
        solver.snapshot_keep = 2
        path = self.folder / f"{name}_solver.prototxt"
        self.settle(path, str(solver), name)
        weights = ["-weights", str(start)] if start else []
        flags = ["-snapshot", "latest", *weights, *self.options.train_flags]
        log = self.caffe(name, "train", "-solver", path, *flags)
        if shortfall := re.search(r"^W.*but this run ends at.*\n(W.*\]     .*\n)*", log, re.M):
            print(shortfall[0], end="", file=sys.stderr)
        return self.folder / f"{name}_iter_{solver.max_iter}.caffemodel"

    def model_flags(self, net: Path, weights: Path) -> list[str]:
        state = self.base.test_state[0] if self.base.test_state else caffe_pb2.NetState()
        flags = {"model": net, "weights": weights, "iterations": self.base.test_iter[0]}
        flags |= {"stage": ",".join(state.stage)}
        flags |= {"level": state.level} if state.HasField("level") else {}
        return [f"-{name}={value}" for name, value in flags.items()]

    def score(self, stage: str, steps: int, weights: Path, net: Path | None = None) -> Row:
        flags = self.model_flags(net or self.net, weights)
        command = ["test_segmentation"]
        if self.base.eval_type == "detection" or self.base.HasField("ap_version"):
            command = ["test_detection", f"-ap_version={self.base.ap_version}"]
        try:
            log = self.caffe(f"{stage}_test", *command, "-display_sparsity", *flags)
        except StageError:  # its outputs may not suit that command
            log = self.caffe(f"{stage}_test", "test", "-display_sparsity", *flags)
        zeros, count = re.findall(r"Total Sparsity .*\((\d+)/(\d+)\)", log)[-1]
        return Row(
            stage,
            steps,
            last_figure(log, "Pixel accuracy: .*", "accuracy"),
            last_figure(log, "Mean IoU: .*"),
            last_figure(log, " *Test net output mAP #0: .*"),
            int(zeros) / max(1, int(count)),
            last_figure(log, "Non-zero multiply-adds for each sample") or 0,
        )

    def stages(self) -> list[Row]:
        options = self.options
        first = self.base.max_iter
        l1, sparse, tuning = (max(1, round(multiple * first)) for multiple in options.lengths)
        shrinking = {"regularization_type": "L1", "weight_decay": options.l1_decay}
        keeping = {"sparse_mode": caffe_pb2.SPARSE_UPDATE}

        weights = self.train("initial", self.solver(first), None, None)
        rows = [self.score("initial", first, weights)]
        weights = self.train("l1reg", self.solver(l1, **shrinking), weights, None)
        rows.append(self.score("l1reg", first + l1, weights))

        interval = max(1, int(RAMP_FRACTION * sparse * FRACTION_STEP / (0.95 - FIRST_FRACTION)))
        ramp = {
            "sparsity_target": options.sparsity,
            "sparsity_start_factor": min(FIRST_FRACTION, options.sparsity),
            "sparsity_step_factor": max(FRACTION_STEP, (0.95 - FIRST_FRACTION) / sparse),
            "sparsity_step_iter": interval,
            # The usual caps suit only weights that L1 has shrunk for tens of thousands of steps.
            "sparsity_threshold_maxratio": 1,
            "sparsity_threshold_value_max": float("inf"),
        }
        solver = self.solver(sparse, **shrinking, **keeping, **ramp)
        solver.base_lr *= options.sparse_rate  # with fewer weights, a step moves the net less
        weights = self.train("sparse", solver, weights, None)
        steps = first + l1 + sparse
        rows.append(self.score("sparse", steps, weights))

        quantized = self.folder / "quantized.caffemodel"
        net = quantized.with_suffix(".prototxt")
        flags = [*self.model_flags(self.net, weights), *options.quantize_flags]
        self.settle(self.folder / "quantize_flags", " ".join(options.quantize_flags), "quantized")
        self.caffe("quantized", "quantize", "-output_model", quantized, *flags)
        rows.append(self.score("quantized", steps, quantized, net))

        local_rates = {"type": "SGD", "larc": True, "larc_policy": "scale", "larc_eta": TUNING_STEP}
        rates = {"base_lr": 1, "lr_policy": "poly", "power": 1, "min_lr": 0, "rampup_interval": 0}
        solver = self.solver(tuning, weight_decay=0, **local_rates, **rates, **keeping)
        solver.ClearField("solver_type")
        weights = self.train("tuned", solver, quantized, net)
        steps += tuning
        rows.append(self.score("tuned", steps, weights, net))
        flags = [*self.model_flags(net, weights), "-iterations=1"]
        self.caffe("final", "test", *flags, "-output_model", self.folder / "final.caffemodel")

        if options.dense:
            rows.append(
                self.score("dense", steps, self.train("dense", self.solver(steps), None, None))
            )
        return rows


def table(runs: list[list[Row]]) -> str:
    def percent(values: list[float | None]) -> str:
        known = [100 * value for value in values if value is not None]
        spread = f" ({min(known):.2f}-{max(known):.2f})" if len(set(known)) > 1 else ""
        return f"{statistics.mean(known):.2f}{spread}" if known else ""

    scores = {"accuracy": "pixel accuracy, %", "mean_iou": "mean IoU, %"}
    if runs[0][0].mean_ap is not None:
        scores = {"mean_ap": "mAP, %"}
    lines = [["stage", "steps", *scores.values(), "zeros, %", "non-zero multiply-adds"]]
    for rows in zip(*runs, strict=True):
        lines.append([rows[0].stage, str(rows[0].steps)])
        lines[-1] += [percent([getattr(row, score) for row in rows]) for score in scores]
        lines[-1].append(f"{100 * statistics.mean(row.zeros for row in rows):.1f}")
        lines[-1].append(f"{statistics.mean(row.multiply_adds for row in rows):,.0f}")
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/compress.sh", description=__doc__)
    add = parser.add_argument
    add("solver", type=Path, help="the first stage's solver; the others are derived from it")
    add("folder", type=Path, help="where to write the solvers, logs and models of all stages")
    add("--sparsity", type=float, default=0.8, help="the target fraction of zero weights [0.8]")
    add("--l1-decay", type=float, default=1e-5, help="weight_decay from the L1 stage on [1e-5]")
    add(
        "--lengths",
        type=float,
        nargs=3,
        default=[0.5, 1.5, 0.125],
        metavar=("L1", "SPARSE", "TUNED"),
        help="the L1, sparse and QAT stages' steps, as multiples of max_iter [0.5 1.5 0.125]",
    )
    add("--sparse-rate", type=float, default=4, help="the sparse stage's multiple of base_lr [4]")
    add("--seeds", type=int, nargs="+", default=[1], help="run once for each, and show the means")
    add("--dense", action="store_true", help="also train a float net for as many steps")
    add("--flags", type=str.split, default=[], help="for every command, as in --flags='-gpu 0'")
    add("--train-flags", type=str.split, default=[], help="as in --train-flags='-gpu all'")
    add("--quantize-flags", type=str.split, default=[], help="as in --quantize-flags=-per_channel")
    add("--caffe", default="caffe", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not 0 < options.sparsity < 1:
        parser.error("--sparsity must lie between 0 and 1")
    return options


def main() -> None:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        text = options.solver.read_text("utf-8-sig")
        base = text_format.Parse(text, caffe_pb2.SolverParameter())
        if base.max_iter < 1 or not base.test_iter:
            raise StageError(f"{options.solver} needs max_iter, and a test net with test_iter")
        print(table([Run(options, base, seed).stages() for seed in options.seeds]))
    except (StageError, OSError, text_format.ParseError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from here.")
    print(f"The models to ship are {options.folder}/seed_*/final.prototxt and final.caffemodel.")


if __name__ == "__main__":
    main()

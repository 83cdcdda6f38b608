"""Runs the contenders interleaved, each in a fresh process, so that noise affects them alike."""

import itertools
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEER = [sys.executable, str(ROOT / "benchmarks/peer.py")]


def numbers(pattern: str, log: str) -> list[float]:
    """The numbers that stand where the pattern has a `#`."""
    return [float(n) for n in re.findall(pattern.replace("#", r"([0-9.]+(?:e[-+]?[0-9]+)?)"), log)]


def pass_time(log: str) -> float:
    return statistics.median(numbers("forward-backward time: # ms", log))


def mean_pass_time(log: str) -> float:
    return statistics.mean(numbers("forward-backward time: # ms", log))


def iteration_time(log: str) -> float:
    """From a training log, without the lines that include the start."""
    return 1000 / statistics.median(numbers(r"\(# iter/s", log)[2:])


@dataclass
class Contender:
    name: str
    command: list[str]
    measure: Callable[[str], float] = pass_time
    folder: Path | None = None
    times: list[float] = field(default_factory=list)  # milliseconds, one for each round
    peak_megabytes: float = 0

    def run(self) -> str:
        with subprocess.Popen(
            self.command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=self.folder,
        ) as process:
            assert process.stdout is not None
            log = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"{self.name} failed:\n{log}")
        self.times.append(self.measure(log))
        self.peak_megabytes = usage.ru_maxrss * 1024 / 1e6  # the first run may have been compiling
        return log

    @property
    def median(self) -> float:
        return statistics.median(self.times)


class Together(Contender):
    """Two copies that run at the same time. A round's time is that of the slower."""

    def run(self) -> str:
        with ThreadPoolExecutor(2) as pool:
            logs = list(pool.map(Contender.run, [self, self]))
        self.times.append(max(self.times.pop(), self.times.pop()))
        return logs[0]


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def spread(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def print_table(title: str, columns: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n{title}\n")
    for cells in itertools.chain([columns, ["---"] * len(columns)], rows):
        print(f"| {' | '.join(cells)} |", flush=True)


def interleave(contenders: list[Contender], rounds: int) -> None:
    for _ in range(rounds):
        for each in contenders:
            each.run()


def ratios(contender: Contender, base: Contender) -> list[float]:
    return [own / other for own, other in zip(contender.times, base.times, strict=True)]


def compete(title: str, contenders: list[Contender], rounds: int) -> None:
    """Prints medians over the rounds, with their range. Ratios are to the first contender."""
    interleave(contenders, rounds)

    def row(each: Contender) -> list[str]:
        digits = 0 if each.median > 50 else 2
        return [
            each.name,
            spread(each.times, digits),
            spread(ratios(each, contenders[0]), 2),
            f"{each.peak_megabytes:.0f}",
        ]

    print_table(title, ["", "ms", "ratio", "peak resident MB"], map(row, contenders))


class Scoreboard:
    """A row for each net: how many times as long its fastest peer takes."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.rows: list[list[str]] = []
        self.counted: list[list[float]] = []

    def add(self, net: str, in_mean: bool, ours: list[Contender], peers: list[Contender]) -> None:
        best = min(peers, key=lambda peer: peer.median)
        leads = [ratios(best, each) for each in ours]
        megabytes = f"{ours[0].peak_megabytes:.0f}, {min(p.peak_megabytes for p in peers):.0f}"
        name = net if in_mean else f"{net} *"
        cells = [spread(lead, 2) for lead in leads]
        self.rows.append([name, f"{ours[0].median:.4g}", best.name, *cells, megabytes])
        self.names = [f"Peer / {each.name}" for each in ours]
        if in_mean:
            self.counted.append([statistics.median(lead) for lead in leads])

    def print(self, title: str) -> None:
        means = [f"{statistics.geometric_mean(c):.2f}" for c in zip(*self.counted, strict=True)]
        last = [["Geometric mean, without *", "", "", *means, ""]] if means else []
        columns = ["Net", "ms", "Fastest peer", *self.names, "MB: Doppio, the peers' least"]
        print_table(title, columns, self.rows + last)

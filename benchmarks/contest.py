"""Runs the contenders interleaved, each in a fresh process, so that noise affects them alike."""

import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEER = [sys.executable, str(ROOT / "benchmarks/peer.py")]


def numbers(pattern: str, log: str) -> list[float]:
    """The numbers that stand where the pattern has a `#`."""
    return [float(n) for n in re.findall(pattern.replace("#", r"([0-9.]+(?:e[-+]?[0-9]+)?)"), log)]


def pass_time(log: str) -> float:
    return statistics.median(numbers("forward-backward time: # ms", log))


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


def spread(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def print_table(title: str, columns: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n{title}\n")
    for cells in [columns, ["---"] * len(columns), *rows]:
        print(f"| {' | '.join(cells)} |", flush=True)


def compete(title: str, contenders: list[Contender], rounds: int) -> None:
    """Prints medians over the rounds, with their range. Ratios are to the first contender."""
    for _ in range(rounds):
        for each in contenders:
            each.run()

    def row(each: Contender) -> list[str]:
        ratios = [own / first for own, first in zip(each.times, contenders[0].times, strict=True)]
        digits = 0 if each.median > 50 else 2
        return [
            each.name,
            spread(each.times, digits),
            spread(ratios, 2),
            f"{each.peak_megabytes:.0f}",
        ]

    print_table(title, ["", "ms", "ratio", "peak resident MB"], map(row, contenders))

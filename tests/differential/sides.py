"""One Caffe, behind its driver, and what a job gives there."""

import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

# The figures that a solver shows only in its log.
LOGGED = {
    "loss": r"\] Iteration \d+.*, loss = (\S+)",
    "rate": r"\] Iteration \d+, lr = ([^\s,]+)",
    "train output": r"Train net output #\d+: \w+loss\d+a = (\S+)",
    "test output": r"Test net output #\d+: \w+loss\d+a = (\S+)",
    "test loss": r"Test loss: (\S+)",
}


@dataclass
class Job:
    """A method of the driver's Job, and its arguments."""

    action: str
    arguments: dict
    inputs: dict = field(default_factory=dict)
    must_run: bool = False  # it reads what Doppio wrote, so BVLC has no excuse to refuse


@dataclass
class Outcome:
    arrays: dict[str, np.ndarray]
    refusal: str | None

    def is_finite(self):
        """Values near the end of float's range count as infinite."""
        return all(np.all(np.abs(array) < 1e15) for array in self.arrays.values())


class Caffe:
    def __init__(self, python, tools, python_path=""):
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self.driver = subprocess.Popen(
            [python, "-B", Path(__file__).with_name("driver.py"), tools],
            env=os.environ | threads | {"PYTHONPATH": str(python_path), "GLOG_logtostderr": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, job, folder, name, noise=0, optimize=False):
        request = {"folder": str(folder), "name": name, "noise": noise, "optimize": optimize}
        request |= {"action": job.action, "arguments": job.arguments, "inputs": job.inputs}
        print(json.dumps(request), file=self.driver.stdin, flush=True)
        status = self.driver.stdout.readline()
        if not status:
            raise SystemExit(f"error: {self.driver.args[0]} could not run the driver")
        log = (folder / f"{name}.log").read_text(errors="replace")
        if int(status):
            cause = re.search(r"^(F\d{4} |Refused:).*", log, re.MULTILINE)
            return Outcome({}, cause[0] if cause else f"wait status {int(status)}")
        rows = map(json.loads, (folder / f"{name}.results").read_text().splitlines())
        arrays = {key: np.reshape(values, shape) for key, shape, values in rows}
        if job.action == "solver":
            for what, pattern in LOGGED.items():
                arrays[f"logged {what}"] = np.array(re.findall(pattern, log), float)
        return Outcome(arrays, None)

"""Runs seeded cases in BVLC Caffe and in Doppio, and fails on an undocumented difference."""

import argparse
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from cases import KINDS, Case
from known import KNOWN
from sides import Caffe

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/compatibility.md"
TURNS = ["net", "net", "net", "solver", "net", "net", "data", "net", "solver", "weights"]


def side_folder(case, name, theirs):
    folder = case.folder / name
    if not folder.exists():
        folder.mkdir()
        (folder / "theirs").symlink_to(f"../{theirs}")
    return folder


def distance(a, b):
    if b is None or a.shape != b.shape:
        return np.inf
    return np.nan_to_num(np.max(np.abs(a - b), initial=0), nan=np.inf)


def first_difference(expected, got, shown_only, noisy_outcomes):
    """Rounding may explain a difference: then BVLC's own result moves as far if its inputs do."""
    if got.refusal:
        return got.refusal
    for key, array in expected.arrays.items():
        ours = got.arrays.get(key)
        if ours is None and shown_only:
            continue
        if ours is None or ours.shape != array.shape:
            return f"{key}: shape {array.shape} in BVLC, {getattr(ours, 'shape', None)} in Doppio"
        tolerance = 1e-5 if key.startswith(("trained", "logged rate")) else 1e-4
        excess = distance(array, ours) - tolerance * np.max(np.abs(array), initial=1)
        if excess > 0 and all(
            excess > 10 * distance(array, noisy.arrays.get(key)) for noisy in noisy_outcomes()
        ):
            at = np.argmax(np.nan_to_num(np.abs(array - ours), nan=np.inf))
            return f"{key}: {array.flat[at]:g} in BVLC, {ours.flat[at]:g} in Doppio, at {at}"
    return None


def compare(case, bvlc, doppio):
    """Returns whether BVLC ran all jobs to a finite result, and the first difference."""
    for index, job in enumerate(case.jobs):
        name = f"job{index}"

        def noisy_outcomes(job=job, name=name):
            for noise in range(1, 7):
                yield bvlc.run(job, side_folder(case, f"noise{noise}", "doppio"), name, noise)

        case.expected = expected = bvlc.run(job, side_folder(case, "bvlc", "doppio"), name)
        if expected.refusal and job.must_run:
            return True, f"BVLC cannot read what Doppio wrote: {expected.refusal}"
        if expected.refusal or not expected.is_finite():
            return False, None
        for optimize in (False, True):
            folder = side_folder(case, "optimized" if optimize else "doppio", "bvlc")
            got = doppio.run(job, folder, name, optimize=optimize)
            if difference := first_difference(expected, got, optimize, noisy_outcomes):
                return True, f"{folder.name}/{name}: {difference}"
    return bool(case.jobs), None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bvlc", type=Path, help="has Caffe's tools and its Python in bin/")
    parser.add_argument("--seed", type=int, default=0, help="the first case; the next is one more")
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--kind", choices=KINDS, help="skip the cases of other kinds")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the Doppio to test")
    options = parser.parse_args()

    programs, build = options.bvlc.resolve() / "bin", options.build.resolve()
    bvlc = Caffe(programs / "python", programs)
    doppio = Caffe(sys.executable, build / "tools", build / "python")
    page = PAGE.read_text()
    documented = [known for known in KNOWN if known.sentence in page]
    totals, excused = Counter(), Counter()
    for seed in range(options.seed, options.seed + options.cases):
        kind = TURNS[seed % len(TURNS)]
        if options.kind not in (None, kind):
            continue
        folder = ROOT / "build/differential" / str(seed)
        shutil.rmtree(folder, ignore_errors=True)
        case = Case(seed, folder, bvlc)
        KINDS[kind](case)
        ran, difference = compare(case, bvlc, doppio)
        totals.update(cases=1, ran=int(ran))
        known = difference and next((k for k in documented if k.explains(case, difference)), None)
        if known:
            excused[known.sentence] += 1
        elif difference:
            totals["failed"] += 1
            print(f"{seed} ({kind}) {difference}", flush=True)
            continue
        shutil.rmtree(folder)

    for sentence, count in excused.most_common():
        print(f"{count:6} documented: {sentence}")
    print(f"{totals['cases']} cases; BVLC Caffe ran {totals['ran']}; {totals['failed']} failed.")
    return 1 if totals["failed"] or not totals["ran"] else 0


if __name__ == "__main__":
    sys.exit(main())

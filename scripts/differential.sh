#!/usr/bin/env bash
# Runs odd but legal nets, solvers, weights and data in BVLC Caffe and in Doppio, and compares them.
# usage: scripts/differential.sh BVLC_FOLDER [--seed N] [--cases N] [--kind KIND] [--build FOLDER]
# BVLC_FOLDER has Caffe's tools and a Python with pycaffe in bin/, as conda-forge's caffe does.
# A case that differs is left in build/differential/SEED; `--seed SEED --cases 1` runs it again.
set -euo pipefail
source "$(dirname "$0")/common.sh"

(($# >= 1)) || die "usage: $0 BVLC_FOLDER [--seed N] [--cases N] [--kind KIND] [--build FOLDER]"
[[ -x $1/bin/python && -x $1/bin/caffe ]] || die "$1 has no bin/python and bin/caffe"

build_tools >&2
python_environment differential-tools numpy protobuf h5py lmdb pillow >&2
PYTHONPATH=$build/python exec "$build/differential-tools/bin/python" -B \
  "$root/tests/differential/run.py" "$@"

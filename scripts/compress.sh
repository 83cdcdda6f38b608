#!/usr/bin/env bash
# Trains, fine-tunes with L1, prunes and quantizes a solver's net, and prints a table of the stages.
# usage: scripts/compress.sh SOLVER FOLDER [options]    (--help lists them)
set -euo pipefail
source "$(dirname "$0")/common.sh"

build_tools >&2
run_python "$root/scripts/compress.py" --caffe "$caffe" "$@"

#!/usr/bin/env bash
# Runs Python with this checkout's package, without installing it.
# usage: scripts/python.sh [SCRIPT [ARGUMENT...]]
set -euo pipefail
source "$(dirname "$0")/common.sh"

build_tools >&2
run_python "$@"

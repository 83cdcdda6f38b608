#!/usr/bin/env bash
# Installs what is missing, builds, and runs caffe demo.
# usage: scripts/demo.sh [FOLDER]    (default: demo/ in the checkout)
set -euo pipefail
source "$(dirname "$0")/common.sh"

build_tools
exec "$caffe" demo "${1:-$root/demo}"

#!/usr/bin/env bash
# Runs the comparison of docs/performance.md. On first use it installs the peers into build/.
# usage: scripts/benchmark.sh [PART...] [options]    (--help lists them)
#        scripts/benchmark.sh scaling [CASE...] [--rounds N]
#        scripts/benchmark.sh projects CAMVID BCCD [FLAG OF INIT...]
set -euo pipefail
source "$(dirname "$0")/common.sh"

build_tools
# This part has no peers, and so needs no packages.
[[ ${1:-} != scaling ]] || exec python3 "$root/benchmarks/scaling.py" --caffe "$caffe" "${@:2}"
if [[ ${1:-} == projects ]]; then
  python_environment project-tools numpy pillow
  exec "$build/project-tools/bin/python" "$root/benchmarks/projects.py" --caffe "$caffe" "${@:2}"
fi
python=${PYTHON:-}
if [[ -z $python ]]; then
  python_environment benchmark-tools torch torchvision numpy protobuf onnx onnxruntime openvino 'opencv-python-headless<5'
  python=$build/benchmark-tools/bin/python
fi
bvlc=()
if other=$(command -v caffe) && [[ $("$other" --version 2>&1) == "caffe version 1."* ]]; then
  bvlc=(--bvlc "$other")
fi
exec "$python" "$root/benchmarks/compare.py" --caffe "$caffe" "${bvlc[@]}" "$@"

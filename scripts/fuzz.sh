#!/usr/bin/env bash
# Runs libFuzzer on the readers of files, under ASan and UBSan, one target to a core.
# usage: scripts/fuzz.sh [SECONDS [TARGET...]]    (default: 600 seconds for each of them)
# What it finds is left in build-fuzz/findings; once fixed, it belongs in tests/fuzz/inputs.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(prototxt caffemodel solverstate datum list npy timings
  annotated_datum voc json_annotations text_annotations label_map yaml onnx)

scripts/install_dependencies.sh build test fuzz
make --no-print-directory BUILD_DIR=build-fuzz CUSTOM_CXX=clang++ CPU_ONLY=1 \
  SANITIZE=address,undefined,fuzzer-no-link TARGET=fuzzer test-target

work=$root/build-fuzz
mkdir -p "$work/findings"
for target in "${targets[@]}"; do mkdir -p "$work/corpus/$target"; done
seed() { [[ ! -d $work/corpus/$1 ]] || cp --backup=numbered --no-preserve=mode "${@:2}" "$work/corpus/$1"; }
seed caffemodel tests/released/*/*.caffemodel
seed solverstate tests/released/*/*.solverstate
seed timings tests/profile/recorded/reference*
[[ ! -d ../shared/golden ]] || seed prototxt ../shared/golden/layers/*/net.prototxt
if [[ -d $work/corpus/onnx ]]; then
  python_environment onnx-tools 'onnx==1.24.*'
  "$build/onnx-tools/bin/python" -B tests/importer/operator_cases.py "$work/corpus/onnx"
fi
{
  sed -nE 's/^ *(optional|repeated|required) [A-Z]\S+ (\w+) =.*/" \2 {} "/p
           s/^ *(optional|repeated|required) bool (\w+) =.*/" \2: true "/p
           s/^ *(optional|repeated|required) \S+ (\w+) =.*/" \2: 1 "/p
           s/^ *([A-Z_0-9]+) = .*/"\1"/p' proto/caffe.proto
  grep -o '"[A-Z]\w*"' src/layers/layer_types.cpp
} | sort -u >"$work/prototxt.dictionary"

fuzz() {
  local options=(-max_total_time="$seconds" -timeout=20 -max_len=30000 -artifact_prefix="$work/findings/$1-")
  [[ $1 != prototxt ]] || options+=(-dict="$work/prototxt.dictionary" -max_len=3000)
  [[ ! -d tests/fuzz/inputs/$1 ]] || options+=("tests/fuzz/inputs/$1")
  FUZZ_TARGET=$1 "$work/tests/fuzzer" "$work/corpus/$1" "${options[@]}" >"$work/$1.log" 2>&1 ||
    { echo "$1: FAILED; see $work/$1.log" && return 1; }
  echo "$1: $(tail -n 1 "$work/$1.log")"
}
export -f fuzz
export seconds work
# shellcheck disable=SC2016 # the inner shell expands it
printf '%s\n' "${targets[@]}" | xargs --max-procs="$(nproc)" --max-args=1 bash -c 'fuzz "$1"' fuzz

#!/usr/bin/env bash
# The GPU bundle's one command. Every part runs, even after one has failed.
# usage: run [PART...]    of cpu, tests, sanitizer, benchmark (default: all); GPU=N picks the GPU
set -uo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)
gpu=${GPU:-0}

# cuDNN and cuBLAS may be the toolkit's, or those that pip installed with PyTorch.
libraries=$bundle/lib:${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${CUDA_HOME:-/usr/local/cuda}/lib64
libraries+=$(python3 -c 'import glob, nvidia
for folder in nvidia.__path__:
    print(*(":" + path for path in glob.glob(folder + "/*/lib")), sep="", end="")' 2>/dev/null)

# Only our programs get those libraries: PyTorch must keep its own.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for program in "$bundle"/tools/*; do
  printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$libraries" "$program" >"$work/${program##*/}"
  chmod +x "$work/${program##*/}"
done
export CAFFE_TEST_SOURCE=$bundle/source CAFFE_TEST_TOOLS=$work

# A process for each suite, so that one that is stopped at the deadline costs no other's result.
run_suites() {
  local suite status=0 deadline=$((SECONDS + 190))
  while read -r suite; do
    echo "-- $suite"
    CAFFE_TEST_GPU=$gpu timeout $((deadline > SECONDS ? deadline - SECONDS : 1)) \
      "$work/tests" --gtest_brief=1 --gtest_filter="$suite.*" </dev/null || status=1
  done <"$bundle/source/tests/gpu_suites.txt"
  return $status
}

sanitize() { LD_LIBRARY_PATH=$libraries timeout 30 compute-sanitizer --error-exitcode 1 "$@"; }

run_part() {
  case $1 in
    cpu) "$work/tests" --gtest_brief=1 --gtest_filter='Golden.*:Train.Logs*' ;;
    tests) "$work/caffe" device_query -gpu "$gpu" && run_suites ;;
    sanitizer) # a net's tensors share one allocation, and so only the tests show small overruns
      sanitize "$bundle/tools/caffe" time -gpu "$gpu" -deterministic -synthetic 2,3,24,40 -iterations 1 \
        -model "$bundle/source/models/reference/train_val.prototxt" -minloglevel 1 &&
        CAFFE_TEST_GPU=$gpu sanitize "$bundle/tools/tests" --gtest_brief=1 \
          --gtest_filter='Kernels.Channel*:Kernels.Pooling:Kernels.Update:DataLayers.*:SegmentationMetrics.*'
      ;;
    benchmark)
      timeout 210 python3 -u "$bundle/source/benchmarks/compare_gpu.py" --caffe "$work/caffe" --gpu "$gpu" \
        --json "$bundle/reference.json"
      ;;
    *) echo "unknown part $1" && false ;;
  esac
}

(($# > 0)) || set -- cpu tests sanitizer benchmark
failed=()
for part in "$@"; do
  echo "==== $part, from $SECONDS s"
  run_part "$part" || failed+=("$part")
done
echo "==== Done after $SECONDS s. Failed: ${failed[*]:-nothing}"
((${#failed[@]} == 0))

#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
# usage: scripts/test.sh [CTEST ARGUMENT...]   all tests, or some, as with -R Pooling
#        scripts/test.sh --sanitized           those that need no programs, under ASan and UBSan
#        scripts/test.sh --full                all under those, with 200 crashes; data under TSan too
set -euo pipefail
source "$(dirname "$0")/common.sh"

# sanitized FOLDER SANITIZERS TARGET
sanitized() {
  make --no-print-directory -C "$root" BUILD_DIR="$1" SANITIZE="$2" CPU_ONLY=1 TARGET="$3" test-target
}

run_ctest() { ctest --parallel "$(nproc)" --output-on-failure --no-tests=error --test-dir "$@"; }

"$root/scripts/install_dependencies.sh" build test
if [[ ${1:-} == --sanitized ]]; then
  sanitized build-quick-asan quick engine_tests
  tests=$root/build-quick-asan/tests
  "$tests/foundation_tests" --gtest_brief=1
  shards=$((8 * $(nproc))) # more than cores, since a few tests take most of the time
  seq 0 $((shards - 1)) | xargs --max-procs="$(nproc)" -I{} env \
    GTEST_TOTAL_SHARDS="$shards" GTEST_SHARD_INDEX={} "$tests/engine_tests" --gtest_brief=1
  exit
fi

{
  test_environment && python_environment oldest-python-tools pytest 'numpy<2' 'protobuf==4.21.*'
} || echo "Python packages could not be installed, so the tests that need them are skipped." >&2 &
if [[ ${1:-} == --full ]]; then
  sanitized build-asan address,undefined tests
  wait
  ln -sfn "$build/test-tools" "$root/build-asan/test-tools"
  CAFFE_TEST_KILLS=200 run_ctest "$root/build-asan" "${@:2}"
  sanitized build-tsan thread foundation_tests
  exec "$root/build-tsan/tests/foundation_tests" --gtest_brief=1
fi

build_targets test
wait
run_ctest "$build" "$@"

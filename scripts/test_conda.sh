#!/usr/bin/env bash
# Builds with conda-forge's current compiler and libraries, into build-conda/, and runs the tests.
# It needs micromamba, and neither root nor any package of the system.
# usage: scripts/test_conda.sh [CTEST ARGUMENT...]
set -euo pipefail
source "$(dirname "$0")/common.sh"

folder=$root/build-conda
environment=$folder/environment
packages=(gxx_linux-64 gcc_linux-64 cmake make ninja ccache libprotobuf 'libopencv>=5' libhwy glog gflags
  lmdb tbb-devel libonnx hdf5 libboost-devel rapidjson nlohmann_json libjpeg-turbo libpng expat
  yaml-cpp zlib gtest gmock python pybind11 numpy protobuf)

command -v micromamba >/dev/null || die "micromamba is not on the PATH"
[[ -d $environment ]] ||
  micromamba create --yes --quiet --prefix "$environment" --override-channels --channel conda-forge "${packages[@]}"
inside() { micromamba run --prefix "$environment" "$@"; }

inside make --no-print-directory -C "$root" BUILD_DIR="$folder" PREFIX_PATH="$environment" \
  CPU_ONLY=1 USE_MPI=0 test
PATH=$environment/bin:$PATH build=$folder test_environment
inside ctest --parallel "$(nproc)" --output-on-failure --no-tests=error --test-dir "$folder" "$@"

#!/usr/bin/env bash
# Cross-compiles for 64-bit Arm, into build-arm/, and tests the kernels and layers under qemu.
# Debian's Arm libraries are unpacked into that folder, so the system gains only the tools.
# usage: scripts/test_arm.sh [CTEST ARGUMENT...]
set -euo pipefail
source "$(dirname "$0")/common.sh"

folder=$root/build-arm
sysroot=$folder/sysroot

"$root/scripts/install_dependencies.sh" arm
if [[ ! -d $sysroot ]]; then
  mkdir -p "$folder"
  # The libraries must be of this system's release, whose protoc and compiler are used.
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  libraries=$("$root/scripts/install_dependencies.sh" --list libraries)
  rm -rf "$sysroot.partial"
  mmdebstrap --quiet --variant=extract --architectures=arm64 --include="$libraries libgtest-dev libgmock-dev" \
    "$release" "$sysroot.partial"
  mv "$sysroot.partial" "$sysroot"
fi

cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING --toolchain "$root/cmake/aarch64.cmake" \
  -DCMAKE_SYSROOT="$sysroot" -DBUILD_TESTING=ON -DCPU_ONLY=ON -DUSE_MPI=OFF -DBUILD_PYTHON=OFF -DUSE_IMGCODECS=OFF
cmake --build "$folder" --target caffe caffe_library engine_tests
ctest --test-dir "$folder" --parallel "$(nproc)" --output-on-failure --no-tests=error --label-regex emulated "$@"

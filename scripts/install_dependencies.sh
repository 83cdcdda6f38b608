#!/usr/bin/env bash
# Installs the Debian packages that are missing, for the groups named: build (the default), test,
# lint, fuzz, benchmark, arm. With --list, it prints the packages of one group instead.
set -euo pipefail

tools="make cmake ninja-build ccache protobuf-compiler"
libraries="libprotobuf-dev liblmdb-dev libgoogle-glog-dev libgflags-dev libopencv-core-dev
  libopencv-imgproc-dev libjpeg-dev libpng-dev zlib1g-dev libtbb-dev libhwy-dev nlohmann-json3-dev
  libonnx-dev libhdf5-dev libboost-dev rapidjson-dev libexpat1-dev libyaml-cpp-dev"
declare -A groups=(
  [libraries]=$libraries
  [build]="g++ $tools $libraries libopencv-imgcodecs-dev libopenmpi-dev openmpi-bin pybind11-dev
    python3-dev python3-venv"
  [test]="libgtest-dev libgmock-dev libboost-context-dev procps dpkg-dev file xz-utils"
  [lint]="git clang-format clang-tidy-22 shellcheck"
  [fuzz]="clang libclang-rt-dev"
  [benchmark]="python3-venv"
  [arm]="g++-aarch64-linux-gnu $tools mmdebstrap qemu-user"
)

if [[ ${1:-} == --list ]]; then
  xargs <<<"${groups[${2:-}]:?unknown group}"
  exit
fi
if ! command -v apt-get >/dev/null; then
  echo "This is not Debian or Ubuntu: install the libraries in docs/building.md yourself." >&2
  exit 0
fi

missing=()
for group in "${@:-build}"; do
  for package in ${groups[$group]:?unknown group}; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [[ $status == installed* ]] || missing+=("$package")
  done
done
((${#missing[@]} > 0)) || exit 0

as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo)
fi
echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null

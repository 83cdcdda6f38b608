# shellcheck shell=bash
# Sourced by the other scripts: where things are, and how to make them.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
caffe=${CAFFE:-$build/tools/caffe}

die() {
  echo "error: $*" >&2
  exit 1
}

# Builds targets of the Makefile into build/, whatever BUILD_DIR the configuration names.
build_targets() {
  make --no-print-directory -C "$root" BUILD_DIR=build "$@"
}

# Makes sure that $caffe exists and is current, unless CAFFE names a program to use instead.
build_tools() {
  [[ -z ${CAFFE:-} ]] || return 0
  "$root/scripts/install_dependencies.sh" build
  build_targets all
}

require_tools() {
  [[ -x $caffe ]] || die "$caffe is missing; run make first"
}

# python_environment NAME PACKAGE...: makes build/NAME, a virtual environment with the packages.
python_environment() {
  local folder=$build/$1
  shift
  [[ $(cat "$folder/packages" 2>/dev/null) != "$*" ]] || return 0
  python3 -m venv "$folder" &&
    "$folder/bin/pip" install --quiet --no-compile --disable-pip-version-check "$@" &&
    echo "$*" >"$folder/packages"
}

test_environment() {
  python_environment test-tools pytest numpy protobuf 'onnx==1.24.*' onnxruntime 'opencv-python-headless<5' \
    tensorboard pillow nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm
}

# Runs Python with the package that has been built here, and with what that imports.
run_python() {
  python_environment python-tools numpy protobuf >&2
  PYTHONPATH=$build/python${PYTHONPATH:+:$PYTHONPATH} "$build/python-tools/bin/python" "$@"
}

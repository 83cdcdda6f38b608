#!/usr/bin/env bash
# Installs the last commit in each way, outside the checkout, and runs the demo from there.
# usage: scripts/test_install.sh [WAY...]    of pip, wheel, git, cmake, deb (default: all)
set -euo pipefail
source "$(dirname "$0")/common.sh"

"$root/scripts/install_dependencies.sh" build test
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$root" source
unset PYTHONPATH

# with_pip WAY WHAT
with_pip() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "$2"
  "$1/bin/python" -c 'import caffe; print("import caffe:", caffe.__file__)'
}

build_clone() { make --no-print-directory -C source >make.log; }

(($# > 0)) || set -- pip wheel git cmake deb
for way in "$@"; do
  echo "==== $way, from $SECONDS s"
  case $way in
    pip) with_pip pip ./source ;;
    git) with_pip git "git+file://$work/source" ;;
    wheel)
      with_pip wheel "$(source/scripts/wheel.sh)"
      # Whatever this system has, the wheel may use only the C and C++ runtimes of it.
      find wheel -name '*.so' -path '*/caffe/*' -exec ldd {} + | grep -F '=>' |
        grep -Ev "=> $work/|lib(c|m|mvec|dl|rt|resolv|pthread|gcc_s|stdc\+\+)\.so" &&
        die "the wheel lacks those libraries"
      ;;
    cmake) build_clone && cmake --install source/build --prefix cmake >install.log ;;
    deb) # unpacked, so as to leave the system alone; apt only confirms the dependencies
      build_clone && cpack --config source/build/CPackConfig.cmake -B dist >cpack.log
      apt-get install --simulate ./dist/caffe-doppio_*.deb ./dist/caffe-doppio-mpi_*.deb >apt.log
      dpkg-deb --extract dist/caffe-doppio_*.deb unpacked && mv unpacked/usr deb
      ;;
    *) die "unknown way $way" ;;
  esac
  mv source hidden
  "$way/bin/caffe" --version
  "$way/bin/caffe" demo "demo_$way" 2>demo.log | tail -n 3 || die "$(tail -n 1 demo.log)"
  mv hidden source
done
echo "All passed."

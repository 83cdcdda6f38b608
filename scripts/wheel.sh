#!/usr/bin/env bash
# Makes a wheel in dist/ that carries its libraries, for the CPU and for the python3 on the PATH.
# usage: scripts/wheel.sh [PIP OPTION...]    such as -C cmake.define.USE_IMGCODECS=OFF
set -euo pipefail
source "$(dirname "$0")/common.sh"

"$root/scripts/install_dependencies.sh" build
python_environment wheel-tools 'auditwheel==6.8.*' patchelf
export PATH=$build/wheel-tools/bin:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# manylinux counts on X11, GLib and more, which OpenCV links and servers lack. auditwheel has no
# option to carry them, so its private copy of the policy is cut down to the C and C++ runtimes.
python - <<'PYTHON'
import json, re
from importlib.resources import files

path = files("auditwheel") / "policy/manylinux-policy.json"
policies = json.loads(path.read_text())
runtime = re.compile(r"lib(c|m|mvec|dl|rt|util|anl|nsl|resolv|pthread|gcc_s|stdc\+\+)\.so")
for policy in policies:
    policy["lib_whitelist"] = [name for name in policy["lib_whitelist"] if runtime.match(name)]
path.write_text(json.dumps(policies))
PYTHON

pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$work" "$root" \
  -C build-dir="$root/build-wheel" -C cmake.define.CPU_ONLY=ON -C cmake.define.USE_MPI=OFF "$@"
auditwheel repair --wheel-dir "$root/dist" "$work"/*.whl 2>"$work/log" || die "$(cat "$work/log")"
grep -o '/.*\.whl$' "$work/log" | tail -n 1

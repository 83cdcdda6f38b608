#!/usr/bin/env bash
# Runs clang-format, clang-tidy, shellcheck, ruff, mypy and lint_type_names.py. Any finding is an error.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

scripts/install_dependencies.sh build test lint
build_targets test
python_environment lint-tools ruff==0.14.0 mypy==1.18.2 'numpy==2.2.*' 'types-protobuf==6.32.*'
tools=$build/lint-tools/bin

sources() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

sources '*.cpp' '*.hpp' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
sources '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
"$tools/ruff" check --quiet
"$tools/ruff" format --check --quiet
"$tools/mypy"
python3 scripts/lint_type_names.py
python3 scripts/clang_tidy.py "$build"
echo "Lint passed."

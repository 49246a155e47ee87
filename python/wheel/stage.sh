#!/usr/bin/env bash
# stage.sh DIR [manylinux]: builds what a wheel holds, and installs it in DIR with the libraries
# that it needs.
set -euo pipefail
# shellcheck source=ci/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../ci/setup.sh"

# pip hides other packages from its own Python in this way, and conda is a Python program too.
unset PYTHONPATH
# scikit-build-core names the compiler that built Python, which this machine may not have.
command -v "${CXX:-}" >/dev/null || unset CXX

if [[ ${2:-} == manylinux ]]; then prepare_for_manylinux; else prepare_for_wheel; fi
build portable_parts
rm -rf "$1"
"${tools}cmake" --install "$build_dir" --prefix "$1" --component Unspecified >/dev/null

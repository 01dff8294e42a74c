# shellcheck shell=bash
# Sourced by the scripts beside it: moves to the repository's root and installs tools outside it.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
repository=$PWD
tools=${WHYOOM_CI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/whyoom-ci}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Every build shares the tests' target folder and profile, so the dependencies are compiled once.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target}
export PIP_DISABLE_PIP_VERSION_CHECK=1

# conda_forge NAME PACKAGE... installs into $tools/NAME, unless the same packages are there already.
conda_forge() {
    local prefix=$tools/$1
    shift
    [[ -f $prefix/wanted && $(<"$prefix/wanted") == "$*" ]] && return
    command -v micromamba >/dev/null || { echo "These checks need micromamba to install: $*" >&2; exit 2; }
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
    echo "$*" >"$prefix/wanted"
}

# Installs the pinned Python tools into $tools/python and puts them on PATH.
python_tools() {
    local prefix=$tools/python
    if ! cmp -s python/requirements-dev.txt "$prefix/wanted"; then
        python3 -m venv --clear "$prefix"
        "$prefix/bin/pip" install --quiet --requirement python/requirements-dev.txt
        cp python/requirements-dev.txt "$prefix/wanted"
    fi
    PATH=$prefix/bin:$PATH
}

# Builds an unoptimised wheel, and sets $wheel to its path.
build_wheel() {
    maturin build --quiet --profile dev --out "$scratch/wheel"
    # shellcheck disable=SC2034 # for the caller
    wheel=$(echo "$scratch"/wheel/*.whl)
}

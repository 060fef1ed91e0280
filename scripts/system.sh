# shellcheck shell=bash
# Functions that install tools. Without permission to install a package, they print the command.

install_packages() {
    local as_root=() manager
    if command -v apt-get >/dev/null; then
        manager=(apt-get install -y)
    elif command -v dnf >/dev/null; then
        manager=(dnf install -y)
    elif command -v brew >/dev/null; then
        brew install "${@/#npm/node}" >&2
        return
    else
        echo "Install these with your package manager, then run this again: $*" >&2
        exit 1
    fi
    [ "$(id -u)" = 0 ] || as_root=(sudo -n)
    echo "Installing $*" >&2
    if [ "${manager[0]}" = apt-get ]; then "${as_root[@]}" apt-get update -qq >&2 || true; fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive "${manager[@]}" "$@" >/dev/null || {
        echo "Run this, then try again: sudo ${manager[*]} $*" >&2
        exit 1
    }
}

# need PROGRAM:PACKAGE...
need() {
    local pair missing=()
    for pair; do
        command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

new_venv() {
    need python3:python3
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    python3 -m venv "$1"
}

need_uv() {
    [ -x .tools/uv/bin/uv ] && return
    new_venv .tools/uv
    .tools/uv/bin/pip install --quiet --disable-pip-version-check uv
}

# from_conda_forge PROGRAM:PACKAGE installs it into .tools/PROGRAM, linked from .tools/bin.
from_conda_forge() {
    local program=${1%%:*}
    [ -x ".tools/bin/$program" ] && return
    if [ ! -x ".tools/$program/bin/$program" ]; then
        echo "Installing ${1#*:} into .tools/$program" >&2
        need_uv
        .tools/uv/bin/uv run --quiet --no-project --with py-rattler==0.28.0 \
            python scripts/conda_forge.py "${1#*:}" "$PWD/.tools/$program" >&2
    fi
    mkdir -p .tools/bin
    ln -sf "../$program/bin/$program" ".tools/bin/$program"
}

# shellcheck shell=bash
# What the build's scripts share. To be sourced in the checkout's top folder.

# shellcheck source=scripts/system.sh
. scripts/system.sh

uv() { .tools/uv/bin/uv --quiet "$@"; }
tool() { ".tools/packaging/bin/$1" "${@:2}"; }

# The Python that goes into the binary. On Linux the system's is patched, and has its licences.
choose_python() {
    if [ -z "${PYTHON:-}" ] && [ "$(uname)" = Linux ]; then
        [ -x /usr/bin/python3 ] || install_packages python3
        PYTHON=/usr/bin/python3
    fi
    PYTHON=$(command -v "${PYTHON:-python3}") &&
        "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' && return
    echo "The build needs Python 3.11 or later; set PYTHON to one." >&2
    exit 1
}

install_tools() {
    choose_python
    need_uv
    UV_PROJECT_ENVIRONMENT=.tools/packaging uv sync --frozen --only-group packaging --python "$PYTHON"
}

# The locked packages as Linux gets them, so that the licence file is the same on every machine.
install_locked_packages() {
    rm -rf build/locked
    uv export --frozen --no-default-groups --no-emit-project |
        uv pip install --python "$PYTHON" --target build/locked --no-deps --requirement - \
            --python-version 3.11 --python-platform x86_64-manylinux_2_28
}

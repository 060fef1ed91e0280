#!/usr/bin/env bash
# Builds this platform's release files into dist/, and installs the tools for that.
# PYTHON names the Python to freeze.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/tools.sh
. packaging/tools.sh

step() { echo "== $*" >&2; }

native_tools() {
    [ "$(uname)" = Linux ] || return 0 # macOS has them with Xcode's command line tools
    if ! command -v dpkg-query >/dev/null; then
        echo "The licences of the system's libraries are read from dpkg; build on Debian or Ubuntu." >&2
        exit 1
    fi
    local package missing=() packages=(binutils file gcc libc6-dev zlib1g-dev)
    if [ "$PYTHON" = /usr/bin/python3 ]; then packages+=("lib$(basename "$(realpath "$PYTHON")")"); fi
    for package in "${packages[@]}"; do
        dpkg-query --status "$package" 2>/dev/null | grep -q '^Status:.* installed' || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

step "tools and licences"
packaging/licenses.sh check
choose_python
native_tools
rm -rf dist build/runtime build/pyinstaller build/binary
export PYTHONHASHSEED=0
name=$(packaging/check.sh name)

step "wheel and sdist"
tool pyproject-build --no-isolation --outdir dist >build/wheel.log 2>&1 || { cat build/wheel.log >&2; exit 1; }
UV_PROJECT_ENVIRONMENT=build/runtime uv sync --frozen --no-default-groups --no-install-project --python "$PYTHON"
uv pip install --python build/runtime --no-deps dist/*.whl
.tools/uv/bin/uv pip check --python build/runtime # or uv.lock is behind pyproject.toml
site=$(build/runtime/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

step "frozen folder"
tool pyinstaller --log-level WARN --workpath build/pyinstaller --distpath build/binary \
    packaging/agentrun.spec -- "$site"
tool python packaging/complete.py build/binary/frozen build/binary/native.json

step "licences and SBOM"
tool python packaging/licenses.py append build/locked dist/THIRD-PARTY-LICENSES.txt \
    --bundled "$site" --native build/binary/native.json
cp LICENSE dist/THIRD-PARTY-LICENSES.txt build/binary/frozen
tool cyclonedx-py environment build/runtime --pyproject pyproject.toml --output-reproducible \
    --output-file build/binary/packages.cdx.json
tool python packaging/sbom.py build/binary/packages.cdx.json build/binary/native.json \
    "$(packaging/check.sh version)" "dist/$name.cdx.json"

step "$name"
tool python packaging/seal.py build/binary/frozen "dist/$name"
packaging/check.sh binary "dist/$name"
packaging/release.sh sums dist
ls -l dist >&2

#!/usr/bin/env bash
# Writes THIRD-PARTY-LICENSES.txt from uv.lock. With `check`, fails if it would change.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/tools.sh
. packaging/tools.sh

install_tools
install_locked_packages
tool python packaging/licenses.py "${1:-write}" build/locked THIRD-PARTY-LICENSES.txt

#!/usr/bin/env bash
# Writes THIRD-PARTY-LICENSES.txt from uv.lock. With `check`, fails if it would change.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/tools.sh
. packaging/tools.sh

install_tools
install_locked_packages
action=${1:-write} file=THIRD-PARTY-LICENSES.txt
# Intel Macs get an older cryptography, so there only the licences are checked, not the file.
if [ "$(uname -sm)" = "Darwin x86_64" ]; then action="write" file=build/$file; fi
tool python packaging/licenses.py "$action" build/locked "$file"

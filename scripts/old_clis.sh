#!/usr/bin/env bash
# Installs the releases in tests/interop/old_releases.txt into .tools/old, or into $TEST_OLD_CLIS.
# It needs Linux, and what scripts/setup.sh installs. Running it again is quick.
set -euo pipefail
cd "$(dirname "$0")/.."
root=${TEST_OLD_CLIS:-$PWD/.tools/old}
export PATH=$PWD/.tools/clis/node_modules/.bin:$PATH # for the pinned Node

# from_npm FOLDER PACKAGE VERSION
from_npm() {
    local npm=(npm --prefix "$1" --loglevel error --no-audit --no-fund)
    "${npm[@]}" install --ignore-scripts "$2@$3"
    # The install scripts of these two may start the CLI, so they get no network and an empty HOME.
    env -i PATH="$PATH" HOME="$1/.home" bwrap --dev-bind / / --unshare-net \
        "${npm[@]}" rebuild @anthropic-ai/claude-code opencode-ai
}

from_pypi() {
    .tools/uv/bin/uv venv --quiet --allow-existing --python .venv/bin/python "$1"
    .tools/uv/bin/uv pip install --quiet --only-binary :all: --python "$1/bin/python" "$2==$3"
}

grep -v '^#' tests/interop/old_releases.txt | while read -r runtime registry package version _; do
    folder=$root/$runtime-$version
    [ -e "$folder/.installed" ] && continue
    echo "Installing $package $version into $folder" >&2
    mkdir -p "$folder"
    case $registry in
    npm) from_npm "$folder" "$package" "$version" ;;
    pypi) from_pypi "$folder" "$package" "$version" ;;
    esac </dev/null >&2
    touch "$folder/.installed"
done

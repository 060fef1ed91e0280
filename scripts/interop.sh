#!/usr/bin/env bash
# Tests agentrun against real LiteLLM and llama.cpp, which it installs into .tools.
# Usage: scripts/interop.sh [pytest arguments]
# Only the installation, and tests that are marked `install`, have more network than loopback.
set -euo pipefail
cd "$(dirname "$0")/.."

# run_tests COMMAND... counts pytest's exit code 5, for an empty selection, and fails on any other.
empty=0
run_tests() {
    local code=0
    "$@" || code=$?
    if [ $code = 5 ]; then empty=$((empty + 1)); elif [ $code != 0 ]; then exit $code; fi
}

if [ "$(uname)" != Linux ]; then
    echo "This script needs Linux, to keep the servers in a network namespace" >&2
    exit 2
fi
scripts/setup.sh interop
scripts/old_clis.sh
export CI=1 TEST_INTEROP=1
pytest=(.venv/bin/pytest -q -n0 -o testpaths=tests/interop "$@")
run_tests bwrap --dev-bind / / --unshare-net --die-with-parent "${pytest[@]}" -m 'not install'
run_tests "${pytest[@]}" -m install
[ $empty != 2 ] || { echo "No test ran" >&2 && exit 5; }

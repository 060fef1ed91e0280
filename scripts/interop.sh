#!/usr/bin/env bash
# The slow tests with heavy third-party programs, which it installs into .tools.
# Usage: scripts/interop.sh [--landlock] [pytest arguments]
#   --landlock  run instead the sandbox tests and the acceptance suite under Landlock; needs root
# It runs tests/interop with loopback as the whole network, except those marked `install`, and then
# the tests in other folders that are marked `interop`.
set -euo pipefail
cd "$(dirname "$0")/.."

# run_tests COMMAND... counts pytest's exit code 5, for an empty selection. After a failed test the
# other parts still run. Any other error ends the script.
empty=0 failed=0
run_tests() {
    local code=0
    "$@" || code=$?
    case $code in
    0) ;;
    1) failed=1 ;;
    5) empty=$((empty + 1)) ;;
    *) exit $code ;;
    esac
}

if [ "$(uname)" != Linux ]; then
    echo "This script needs Linux, to keep the servers in a network namespace" >&2
    exit 2
fi
export CI=1 TEST_INTEROP=1
matrix=tests/interop/test_landlock_matrix.py
if [ "${1:-}" = --landlock ]; then
    scripts/setup.sh tests
    exec .venv/bin/pytest -q -m '' $matrix "${@:2}"
fi
scripts/setup.sh interop
scripts/old_clis.sh
pytest=(.venv/bin/pytest -q --ignore "$matrix" "$@")
run_tests bwrap --dev-bind / / --unshare-net --die-with-parent \
    "${pytest[@]}" -o testpaths=tests/interop -m 'not install'
run_tests "${pytest[@]}" -o testpaths=tests/interop -m install -n0 # they share one build
run_tests env -u TEST_INTEROP "${pytest[@]}" -m interop
[ $empty != 3 ] || { echo "No test ran" >&2 && exit 5; }
[ $failed = 0 ] || { echo "Some tests failed; see above" >&2 && exit 1; }

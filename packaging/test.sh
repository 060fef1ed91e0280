#!/usr/bin/env bash
# Tests the binary that packaging/build.sh left in dist/. Arguments replace pytest's own.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/system.sh
. scripts/system.sh

scripts/setup.sh binary
if [ "$(uname)" = Linux ]; then need ld-musl-config:musl; fi
TEST_BINARY=$PWD/dist/$(packaging/check.sh name)
if [ ! -f "$TEST_BINARY" ]; then
    echo "There is no $TEST_BINARY; run packaging/build.sh" >&2
    exit 1
fi
chmod +x "$TEST_BINARY" # a workflow's artifact has lost its mode

# The suite's own tests, through the binary. Each has a new HOME, so this spares them the unpacking.
shared=$(mktemp -d)
trap 'rm -rf "$shared"' EXIT
printf '#!/bin/sh\nXDG_CACHE_HOME=%q exec %q "$@"\n' "$shared" "$TEST_BINARY" >"$shared/agentrun"
chmod +x "$shared/agentrun"

export TEST_BINARY TEST_AGENTRUN=$shared/agentrun CI=${CI:-1}
[ $# -gt 0 ] || set -- -x tests/packaging/binary tests/runner/test_stopping.py \
    tests/network/test_secrets.py::test_a_command_uses_a_secret_that_is_nowhere_inside \
    'tests/delegation/test_setup_reuse.py::test_setup_runs_once_and_no_agent_or_check_changes_its_result[on]'
.venv/bin/pytest -q "$@"

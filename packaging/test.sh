#!/usr/bin/env bash
# Tests the binary that packaging/build.sh left in dist/. Arguments go to pytest.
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
export TEST_BINARY CI=${CI:-1}
.venv/bin/pytest -q -x tests/packaging/binary "$@"

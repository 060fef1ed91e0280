#!/usr/bin/env bash
# Installs what is needed and runs every check, stopping at the first that fails.
# Usage: scripts/test.sh [--fast] [pytest arguments]
#   --fast  only ruff and the quick tests (see tests/conftest.py); installs no agent CLI
set -euo pipefail
cd "$(dirname "$0")/.."

step() {
    echo "== $*"
    "$@"
}

if [ "${1:-}" = --fast ]; then target=fast; else target=tests; fi
scripts/setup.sh $target
export CI=${CI:-1} # everything is installed now, so a test that lacks something fails

step .venv/bin/ruff check .
step .venv/bin/ruff format --check .
if [ $target = tests ]; then
    step .venv/bin/mypy --strict
    step .venv/bin/mypy --strict --ignore-missing-imports packaging
    step .venv/bin/lint-imports
    echo "== shellcheck"
    git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck -x
fi
step .venv/bin/pytest -q -x "$@"

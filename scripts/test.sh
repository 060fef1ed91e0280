#!/usr/bin/env bash
# Sets up, then runs every check, stopping at the first that fails. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh tests
export CI=${CI:-1} # all is installed now, so a test that lacks something must fail, not skip

step() {
    echo "== $*"
    "$@"
}
step .venv/bin/ruff check .
step .venv/bin/ruff format --check .
step .venv/bin/mypy --strict
step .venv/bin/mypy --strict --ignore-missing-imports packaging
step .venv/bin/lint-imports
echo "== shellcheck"
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck -x
step .venv/bin/pytest -q -x "$@"

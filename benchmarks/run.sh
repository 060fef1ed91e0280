#!/usr/bin/env bash
# Runs a benchmark on the installed wheel, with loopback as the whole network. Linux only.
# Usage: benchmarks/run.sh overhead|backends|settings|load [PART...]. PYTHON selects the Python to use.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/system.sh
. scripts/system.sh

scripts/setup.sh
need curl:curl
if [ "$1" = overhead ]; then
    need socat:socat # for srt
    [ -x .tools/srt/node_modules/.bin/srt ] ||
        npm install --prefix .tools/srt --loglevel error @anthropic-ai/sandbox-runtime@0.0.84 >&2
fi
.tools/uv/bin/uv venv --quiet --clear --python "${PYTHON:-.venv/bin/python}" .tools/bench
.tools/uv/bin/uv pip install --quiet --python .tools/bench/bin/python --compile-bytecode \
    --refresh-package agentrun . trustme

exec bwrap --dev-bind / / --unshare-net --die-with-parent \
    .tools/bench/bin/python "benchmarks/$1.py" "${@:2}"

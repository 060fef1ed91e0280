#!/usr/bin/env bash
# Runs a benchmark on the installed wheel, with loopback as the whole network. Linux only.
# Usage: benchmarks/run.sh startup|gateway|overhead|backends|load|reuse [PART...]
# PYTHON selects the Python to use. ROUNDS sets the rounds of startup, gateway, backends and reuse.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/system.sh
. scripts/system.sh

# install FOLDER PACKAGE...
install() {
    .tools/uv/bin/uv venv --quiet --clear --python "${PYTHON:-.venv/bin/python}" "$1"
    .tools/uv/bin/uv pip install --quiet --python "$1/bin/python" --compile-bytecode \
        --refresh-package agentrun "${@:2}"
}

scripts/setup.sh
need curl:curl
case $1 in
startup | overhead)
    need socat:socat # for srt
    [ -x .tools/srt/node_modules/.bin/srt ] ||
        npm install --prefix .tools/srt --loglevel error @anthropic-ai/sandbox-runtime@0.0.84 >&2
    ;;
reuse)
    if ! cmp -s {benchmarks,.tools}/node-project/package.json; then
        mkdir -p .tools/node-project
        cp benchmarks/node-project/package.json .tools/node-project
        # Only with addresses in the lock file can `npm ci` work from the cache alone.
        env -C .tools/node-project npm install --cache cache --before 2025-02-01 --ignore-scripts \
            --omit-lockfile-registry-resolved=false --loglevel error --no-audit --no-fund >&2
    fi
    ;;
gateway)
    mkdir -p .tools/baseline-source
    git archive 72764a3 | tar x -C .tools/baseline-source
    install .tools/baseline .tools/baseline-source/
    ;;
esac
install .tools/bench . trustme

exec bwrap --dev-bind / / --unshare-net --die-with-parent \
    .tools/bench/bin/python "benchmarks/$1.py" "${@:2}"

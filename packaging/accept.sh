#!/usr/bin/env bash
# Runs the acceptance suite on a built agentrun, with every CLI that installs from a registry.
# Usage: packaging/accept.sh [--newest] EXECUTABLE [options of scripts/accept]
#   --newest   each CLI's latest release in place of the pinned one, to catch their drift
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
tools=$root/.tools

install_newest() {
    local newest=$tools/newest names
    rm -rf "$newest"
    mkdir -p "$newest/bin"
    # Node stays as it is pinned. The CLIs are what is being tried.
    sed -E '/"node":/!s/^(    "[^"]+": )"[^"]+"/\1"latest"/' "$root/scripts/clis/package.json" >"$newest/package.json"
    npm install --prefix "$newest" --loglevel error --no-audit --no-fund >&2
    names=$(sed -n 's/==.*//p' "$root/scripts/clis/requirements.txt")
    "$tools/uv/bin/uv" venv --quiet --python "$root/.venv/bin/python" "$newest/python"
    echo "$names" | "$tools/uv/bin/uv" pip install --quiet --python "$newest/python" --prerelease allow -r -
    ln -s ../python/bin/dsh "$newest/bin/dsh"
}

newest=false
if [ "${1:-}" = --newest ]; then newest=true && shift; fi
[ $# -gt 0 ] || { sed -n '3,4s/^# //p' "$0" >&2 && exit 2; }

"$root/scripts/setup.sh" binary
clis=$tools/clis/node_modules/.bin:$tools/bin
if $newest; then
    install_newest
    clis=$tools/newest/node_modules/.bin:$tools/newest/bin
fi
# Named, since a CLI that is missing would otherwise be a skip.
PATH=$clis:$PATH exec "$root/.venv/bin/python" "$root/scripts/accept" \
    --runtimes claude-code,codex,copilot,dsh,gemini,kimi,opencode,pi,qwen --agentrun "$@"

#!/usr/bin/env bash
# A real agent CLI fixes a failing test in a sample project. The scripted model answers its calls,
# so it needs no account. Usage: scripts/demo.sh [RUNTIME], claude-code by default.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
runtime=${1:-claude-code}
cli_folder=$("$root/scripts/setup.sh" demo "$runtime")

demo=$(mktemp -d)
trap 'rm -rf "$demo"' EXIT
cp -R "$root/examples/demo/project" "$demo/project"
mkdir "$demo/outside"
cd "$demo/project"

agentrun() { "$root/.venv/bin/agentrun" "$@" --path "$cli_folder"; }
passes() { "$root/.venv/bin/python" -B -m unittest -q 2>/dev/null; }
fail() {
    echo "The demo failed: $1" >&2
    exit 1
}

passes && fail "the sample's test passes from the start"
echo "The sample project's test fails. The agent takes over:"
echo
if [ -t 1 ]; then format=rich; else format=text; fi
agentrun "$runtime" --script "$root/examples/demo/script.json" --format "$format" \
    --allow-read "$demo/outside" --prompt "The test fails. Fix the code."
echo
passes || fail "the test still fails"
echo "The test passes now. The change:"
diff "$root/examples/demo/project/prices.py" prices.py || true
[ ! -e "$demo/outside/note.txt" ] || fail "the agent wrote outside its folder"
echo "The sandbox blocked the write to ../outside/note.txt."

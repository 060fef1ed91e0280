#!/usr/bin/env bash
# Installs what the demo, or with `tests` the test suite, needs. Running it again is quick.
# All goes into .venv and .tools, but for the system's own packages.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/system.sh
. scripts/system.sh

# Whether a folder was installed from this very file.
current() { cmp -s "$1" "$2/.installed-from"; }

python_environment() {
    need_uv
    .tools/uv/bin/uv sync --quiet --frozen --inexact "$@"
}

npm_clis() {
    current scripts/clis/package-lock.json .tools/clis && return
    need npm:npm
    echo "Installing the pinned agent CLIs and Node into .tools/clis" >&2
    mkdir -p .tools/clis
    cp scripts/clis/package.json scripts/clis/package-lock.json .tools/clis
    local npm=(npm --prefix "$PWD/.tools/clis" --loglevel error --no-audit --no-fund) offline=()
    "${npm[@]}" ci --ignore-scripts >&2
    "${npm[@]}" rebuild node >&2
    # These two link their binary, and may start it: so with no network, and not in your home.
    if [ "$(uname)" = Linux ]; then offline=(bwrap --dev-bind / / --unshare-net); fi
    env -i PATH="$PATH" HOME="$PWD/.tools/clis/.home" ${offline[@]+"${offline[@]}"} \
        "${npm[@]}" rebuild @anthropic-ai/claude-code opencode-ai >&2 || {
        echo "If bwrap cannot start, see 'The sandbox does not start' in docs/troubleshooting.md" >&2
        exit 1
    }
    cp scripts/clis/package-lock.json .tools/clis/.installed-from
}

pypi_clis() {
    current scripts/clis/requirements.txt .tools/dsh && return
    .tools/uv/bin/uv venv --quiet --allow-existing --python .venv/bin/python .tools/dsh
    .tools/uv/bin/uv pip install --quiet --python .tools/dsh/bin/python -r scripts/clis/requirements.txt
    mkdir -p .tools/bin
    ln -sf ../dsh/bin/dsh .tools/bin/dsh
    cp scripts/clis/requirements.txt .tools/dsh/.installed-from
}

need git:git rg:ripgrep
if [ "$(uname)" = Linux ]; then need bwrap:bubblewrap; fi
if [ "${1:-}" = tests ]; then
    need curl:curl fish:fish zsh:zsh perl:perl shellcheck:shellcheck
    python_environment --all-extras
    pypi_clis
    need chromium:chromium
    from_conda_forge temporal:temporalio-cli
    need file:file jq:jq make:make
    from_conda_forge actionlint:actionlint
elif [ "${1:-}" = binary ]; then # to test and accept a built agentrun
    python_environment
    pypi_clis
else
    python_environment --no-dev
fi
npm_clis

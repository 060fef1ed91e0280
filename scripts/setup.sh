#!/usr/bin/env bash
# Installs into .venv and .tools, and installs missing system packages. Running it again is quick.
# Usage: scripts/setup.sh [TARGET]
#   (none)        agentrun, and the pinned agent CLIs from npm
#   demo RUNTIME  agentrun, and that runtime's pinned CLI only; prints the folder of the CLI
#   fast          what the fast tests need
#   tests         what the whole test suite needs
#   binary        what the tests of a built agentrun need
#   interop       what scripts/interop.sh needs: also LiteLLM, llama.cpp, a model, toolchains, Harbor, Gitea and a VM
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/system.sh
. scripts/system.sh

# is_current FILE FOLDER succeeds if the folder was installed from this version of the file.
is_current() { cmp -s "$1" "$2/.installed-from"; }

python_environment() {
    need_uv
    .tools/uv/bin/uv sync --quiet --frozen --inexact "$@"
}

# npm_clis FOLDER [PACKAGE] installs Node and the pinned CLIs, or only that one.
npm_clis() {
    local folder=$PWD/$1
    is_current scripts/clis/package-lock.json "$folder" && return
    need npm:npm
    echo "Installing ${2:-the pinned agent CLIs} and Node into $1" >&2
    mkdir -p "$folder"
    cp scripts/clis/package-lock.json "$folder"
    # npm ci takes the versions from the lock file, and leaves out what package.json does not need.
    .venv/bin/python - "${@:2}" >"$folder/package.json" <<'END'
import json, sys
package = json.load(open("scripts/clis/package.json"))
if only := sys.argv[1:]:
    package["dependencies"] = {name: package["dependencies"][name] for name in ["node", *only]}
print(json.dumps(package, indent=2))
END
    local npm=(npm --prefix "$folder" --loglevel error --no-audit --no-fund) offline=()
    "${npm[@]}" ci --ignore-scripts >&2
    "${npm[@]}" rebuild node >&2
    # The install scripts of these two may start the CLI, so they get no network and an empty HOME.
    if [ "$(uname)" = Linux ]; then offline=(bwrap --dev-bind / / --unshare-net); fi
    env -i PATH="$PATH" HOME="$folder/.home" ${offline[@]+"${offline[@]}"} \
        "${npm[@]}" rebuild @anthropic-ai/claude-code opencode-ai >&2 || {
        echo "If bwrap cannot start, see 'The sandbox does not start' in docs/troubleshooting.md" >&2
        exit 1
    }
    cp scripts/clis/package-lock.json "$folder/.installed-from"
}

pypi_clis() {
    is_current scripts/clis/requirements.txt .tools/dsh && return
    .tools/uv/bin/uv venv --quiet --allow-existing --python .venv/bin/python .tools/dsh
    .tools/uv/bin/uv pip install --quiet --python .tools/dsh/bin/python -r scripts/clis/requirements.txt
    mkdir -p .tools/bin
    ln -sf ../dsh/bin/dsh .tools/bin/dsh
    cp scripts/clis/requirements.txt .tools/dsh/.installed-from
}

model_servers() {
    local folder=.tools/interop model=HuggingFaceTB/SmolLM2-135M-Instruct
    from_conda_forge 'llama-server:llama.cpp ==9222 cpu*'
    if ! is_current scripts/interop/requirements.txt $folder; then
        echo "Installing LiteLLM into $folder" >&2
        .tools/uv/bin/uv venv --quiet --allow-existing --python .venv/bin/python $folder
        .tools/uv/bin/uv pip install --quiet --python $folder/bin/python -r scripts/interop/requirements.txt
        cp scripts/interop/requirements.txt $folder/.installed-from
    fi
    [ -e "$folder/${model#*/}.gguf" ] && return
    echo "Downloading and converting $model" >&2
    $folder/bin/python scripts/interop/make_gguf.py $model "$folder/${model#*/}.gguf"
}

# Harbor needs Python 3.12. Of its many dependencies, its ATIF validator imports only pydantic.
harbor() {
    local folder=$PWD/.tools/harbor uv=.tools/uv/bin/uv
    [ -x "$folder/bin/harbor" ] && return
    echo "Installing Harbor into .tools/harbor" >&2
    $uv run --quiet --no-project --with py-rattler==0.28.0 \
        python scripts/conda_forge.py 'python 3.12.*' "$folder" >&2
    $uv pip install --quiet --python "$folder/bin/python" 'pydantic>=2.12,<3'
    $uv pip install --quiet --python "$folder/bin/python" --no-deps harbor==0.25.0
}

# What tests/interop/test_toolchains.py builds with. Debian's Maven plugins are its repository.
toolchains() {
    local pair
    need mvn:maven javac:default-jdk-headless ssh:openssh-client
    for pair in apache/maven/plugins/maven-compiler-plugin:libmaven-compiler-plugin-java \
        apache/maven/plugins/maven-resources-plugin:libmaven-resources-plugin-java \
        apache/maven/plugins/maven-dependency-plugin:libmaven-dependency-plugin-java \
        apache/maven/plugins/maven-surefire-plugin:libsurefire-java junit/junit-bom:junit5; do
        [ -d "/usr/share/maven-repo/org/${pair%:*}" ] || install_packages "${pair#*:}"
    done
    from_conda_forge gradle:gradle
    from_conda_forge pnpm:pnpm
    from_conda_forge yarn:yarn
    from_conda_forge bun:bun
    from_conda_forge sshd:openssh
    from_conda_forge cargo:rust
    from_conda_forge mvn:maven # 3.9 has another HTTP client than Debian's 3.8
}

# For the virtual machine of tests/interop/test_cgroup_v2.py. The kernel is unpacked, not installed.
guest_kernel() {
    [ "$(uname -m)" = x86_64 ] || return 0
    need qemu-system-x86_64:qemu-system-x86
    [ -d .tools/kernel/boot ] && return
    local image
    image=$(apt-cache depends linux-image-amd64 | awk '/Depends/ { print $2 }')
    echo "Unpacking Debian's $image into .tools/kernel" >&2
    mkdir -p .tools/kernel
    (
        cd .tools/kernel
        apt-get download -qq "$image" busybox-static
        dpkg -x busybox-static*.deb .
        dpkg --fsys-tarfile linux-image*.deb |
            tar x --wildcards '*/boot/vmlinuz*' '*/9p*' '*/virtio/*' '*/netfs/*' '*fscache*'
        rm ./*.deb
    )
}

demo() {
    local package folder=.tools/clis
    case $1 in
    claude | claude-code) package=@anthropic-ai/claude-code ;;
    codex) package=@openai/codex ;;
    copilot) package=@github/copilot ;;
    gemini) package=@google/gemini-cli ;;
    kimi) package=@moonshot-ai/kimi-code ;;
    opencode) package=opencode-ai ;;
    pi) package=@earendil-works/pi-coding-agent ;;
    qwen) package=@qwen-code/qwen-code ;;
    dsh) package= ;;
    *)
        echo "The demo cannot install '$1'; choose claude-code, codex, copilot, dsh, gemini, kimi, opencode, pi or qwen" >&2
        exit 2
        ;;
    esac
    python_environment --no-dev
    if [ -z "$package" ]; then
        pypi_clis
        echo "$PWD/.tools/bin"
        return
    fi
    is_current scripts/clis/package-lock.json $folder || folder=.tools/demo/${package##*/}
    npm_clis "$folder" "$package"
    echo "$PWD/$folder/node_modules/.bin"
}

need git:git rg:ripgrep
if [ "$(uname)" = Linux ]; then need bwrap:bubblewrap; fi
case "${1:-}:$#" in
:0)
    python_environment --no-dev
    npm_clis .tools/clis
    ;;
demo:2) demo "$2" ;;
fast:1) python_environment --all-extras ;;
tests:1)
    need chromium:chromium curl:curl file:file fish:fish go:golang jq:jq make:make \
        gpg:gnupg perl:perl shellcheck:shellcheck ssh-keygen:openssh-client zsh:zsh
    python_environment --all-extras
    from_conda_forge temporal:temporalio-cli
    from_conda_forge actionlint:actionlint
    from_conda_forge 'zizmor:zizmor ==1.23.1'
    pypi_clis
    npm_clis .tools/clis
    ;;
binary:1)
    python_environment
    pypi_clis
    npm_clis .tools/clis
    ;;
interop:1)
    scripts/setup.sh tests
    model_servers
    toolchains
    harbor
    need gcc:gcc gdb:gdb strace:strace podman:podman runc:runc
    from_conda_forge 'gitea:gitea ==1.25.5'
    guest_kernel
    ;;
*)
    sed -n '3,9s/^# //p' scripts/setup.sh >&2
    exit 2
    ;;
esac

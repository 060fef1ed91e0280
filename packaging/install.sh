#!/bin/sh
# Installs agentrun's binary for this machine, after checking its SHA-256 sum.
# All is in functions, so a download of this script that breaks off runs nothing.
set -eu

# A release's copy of this script has that release's address here.
from=

usage() {
    cat <<TEXT
usage: install.sh [--to DIR] [--from URL|DIR]

  --to DIR         where to put agentrun (default: ~/.local/bin)
  --from URL|DIR   the place of SHA256SUMS and the binaries${from:+ (default: $from)}
TEXT
}

fail() {
    printf 'install.sh: %s\n' "$*" >&2
    exit 1
}

platform() {
    case "$(uname -s)" in
    Linux) os=linux ;;
    Darwin) os=macos ;;
    *) fail "there is no binary for $(uname -s); agentrun runs on Linux (WSL 2 too) and macOS" ;;
    esac
    case "$(uname -m)" in
    x86_64 | amd64) arch=x86_64 ;;
    aarch64 | arm64) arch=arm64 ;;
    *) fail "there is no binary for $(uname -m); install the wheel instead" ;;
    esac
    # A shell under Rosetta says x86_64.
    if [ $os = macos ] && [ "$(sysctl -n hw.optional.arm64 2>/dev/null)" = 1 ]; then arch=arm64; fi
    echo "$os-$arch"
}

# get NAME FILE
get() {
    case "$from" in
    http://* | https://*)
        if command -v curl >/dev/null; then
            curl --fail --silent --show-error --location --retry 3 --proto-redir =https \
                --output "$2" "$from/$1"
        elif command -v wget >/dev/null; then
            wget -q -O "$2" "$from/$1"
        else
            fail "neither curl nor wget is installed; install one"
        fi
        ;;
    *) cat <"$from/$1" >"$2" ;;
    esac || fail "cannot get $from/$1; check that address"
}

sum_of() {
    if command -v sha256sum >/dev/null; then
        sha256sum
    elif command -v shasum >/dev/null; then
        shasum -a 256
    else
        fail "neither sha256sum nor shasum is installed; install one"
    fi <"$1"
}

main() {
    to=${HOME:+$HOME/.local/bin}
    while [ $# -gt 0 ]; do
        case "$1" in
        -h | --help) usage && exit ;;
        --to=*) to=${1#*=} ;;
        --from=*) from=${1#*=} ;;
        --to | --from)
            [ $# -gt 1 ] || fail "$1 needs a value; see --help"
            if [ "$1" = --to ]; then to=$2; else from=$2; fi
            shift
            ;;
        *) fail "unknown argument $1; see --help" ;;
        esac
        shift
    done
    [ -n "$from" ] || fail "this copy belongs to no release; name one with --from URL, or --from dist"
    [ -n "$to" ] || fail "there is no folder to install to; name one with --to"
    case "$to" in /*) ;; *) to=$PWD/$to ;; esac
    from=${from%/}
    wanted=$(platform)

    [ ! -d "$to/agentrun" ] || fail "$to/agentrun is a folder; choose another --to"
    # In the same folder, so that the last step is a rename, which a running agentrun survives.
    { mkdir -p "$to" && work=$(mktemp -d "$to/.agentrun.XXXXXX"); } 2>/dev/null ||
        fail "cannot write to $to; choose another --to, or use sudo"
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM

    get SHA256SUMS "$work/sums"
    listed=$(LC_ALL=C tr -cd ' -~\n' <"$work/sums" | # drops what Windows adds: a BOM, NULs, CRs
        sed -n "s/^\([0-9a-fA-F]\{64\}\) [ *]\(agentrun-[0-9][0-9A-Za-z.+]*-$wanted\)\$/\1 \2/p")
    [ "$(echo "$listed" | wc -w)" -eq 2 ] || fail "$from/SHA256SUMS must list one binary for $wanted"
    name=${listed#* }
    get "$name" "$work/agentrun"
    actual=$(sum_of "$work/agentrun")
    [ "${actual%% *}" = "$(echo "${listed% *}" | tr A-F a-f)" ] ||
        fail "$name does not have the sum that SHA256SUMS gives; nothing was installed"
    chmod 755 "$work/agentrun"
    version=$("$work/agentrun" --version </dev/null) || fail "$name does not run here; nothing was installed"
    mv -f "$work/agentrun" "$to/agentrun"

    printf 'Installed %s as %s\n' "$version" "$to/agentrun"
    case ":$PATH:" in *":$to:"*) ;; *) printf 'Add %s to your PATH.\n' "$to" ;; esac
}

main "$@"

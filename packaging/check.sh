#!/usr/bin/env bash
# The checks of a release. Each fails with one line that says why.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

usage="usage: check.sh COMMAND
  version        print the version
  name           print the binary's name for this platform
  final          succeed, silently, only if the version is no pre-release
  tag TAG        the tag is v<version>
  sums DIR       SHA256SUMS lists every file in the folder, and each has its sum
  binary FILE    it is static, or signed, and prints its version
  alpine FILE    it prints its version in Docker's alpine image
  image IMAGE    the runtime image prints its version"

fail() {
    echo "check.sh: $*" >&2
    exit 1
}

version=$(sed -n 's/^__version__ = "\(.*\)"$/\1/p' "$root/src/agentrun/version.py")

name() {
    local os=linux arch
    [ "$(uname)" = Linux ] || os=macos
    arch=$(uname -m)
    echo "agentrun-$version-$os-${arch/aarch64/arm64}"
}

sums() {
    local file sum=(sha256sum)
    command -v sha256sum >/dev/null || sum=(shasum -a 256)
    cd "$1"
    [ -s SHA256SUMS ] || fail "$1 has no SHA256SUMS"
    for file in *; do
        [ "$file" = SHA256SUMS ] || cut -c 67- SHA256SUMS | grep -xF -- "$file" >/dev/null ||
            fail "SHA256SUMS does not list $file"
    done
    "${sum[@]}" -c SHA256SUMS >&2 || fail "a file in $1 is not the one that was built"
}

prints_version() {
    local said
    said=$("$@" --version) || fail "$* --version fails"
    [ "$said" = "agentrun $version" ] || fail "--version prints '$said', not 'agentrun $version'"
    echo "$said"
}

binary() {
    local kind start=()
    kind=$(file -b "$1")
    if [ "$(uname)" = Linux ]; then
        [[ $kind == *"statically linked"* ]] || fail "$1 is not static: $kind"
    else
        codesign --verify --strict --verbose "$1" || fail "the signature of $1 is not valid"
        if [[ $kind == *x86_64* && $(uname -m) = arm64 ]]; then
            start=(arch -x86_64)
            if ! "${start[@]}" /usr/bin/true 2>/dev/null; then
                echo "SKIPPED: $1 was not run, since this Mac has no Rosetta"
                return
            fi
        fi
    fi
    home=$(mktemp -d)
    trap 'rm -rf "$home"' EXIT
    prints_version ${start[@]+"${start[@]}"} env -i HOME="$home" "$1"
}

absolute() { echo "$(cd "$(dirname "$1")" && pwd)/$(basename "$1")"; }

case "${1:-}:$#" in
version:1) echo "$version" ;;
name:1) name ;;
final:1) [[ $version =~ ^[0-9.]+(\.post[0-9]+)?$ ]] ;;
tag:2) [ "$2" = "v$version" ] || fail "the tag is $2, but src/agentrun/version.py says $version; tag it v$version" ;;
sums:2) sums "$2" ;;
binary:2) binary "$(absolute "$2")" ;;
alpine:2) prints_version docker run --rm --network none --volume "$(absolute "$2"):/agentrun:ro" alpine /agentrun ;;
image:2) prints_version docker run --rm --network none "$2" ;;
*)
    echo "$usage" >&2
    exit 2
    ;;
esac

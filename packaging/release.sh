#!/usr/bin/env bash
# The steps of a release that come after the builds.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

usage="usage: release.sh COMMAND
  sums DIR                       write the folder's SHA256SUMS
  gather BUILDS DIR OWNER/REPO   make the release's files of each platform's dist/ in BUILDS
  draft TAG DIR                  put them into a draft release on GitHub, with gh
  fetch TAG DIR                  download a release's files with gh, and check them
  pypi DIR OUT                   copy a release's wheel and sdist to a new folder, for PyPI"

fail() {
    echo "release.sh: $*" >&2
    exit 1
}

version=$("$here/check.sh" version)

sums() (
    cd "$1"
    rm -f SHA256SUMS
    if command -v sha256sum >/dev/null; then list=$(sha256sum -- *); else list=$(shasum -a 256 -- *); fi
    echo "$list" >SHA256SUMS
)

gather() {
    local builds=$1 out=$2 repository=$3 platform name build
    [[ $repository =~ ^[A-Za-z0-9._-]+/[A-Za-z0-9._-]+$ ]] || fail "$repository is not OWNER/REPO"
    mkdir "$out"
    for platform in macos-arm64 macos-x86_64 linux-arm64 linux-x86_64; do
        name=agentrun-$version-$platform build=$builds/$platform
        [ -f "$build/$name" ] || fail "$build/$name is missing; a release has all four binaries"
        "$here/check.sh" sums "$build"
        cp "$build/$name" "$build/$name.cdx.json" "$out"
        cp "$build/THIRD-PARTY-LICENSES.txt" "$out/$name.THIRD-PARTY-LICENSES.txt"
    done
    cp "$build"/*.whl "$build"/*.tar.gz "$here/../THIRD-PARTY-LICENSES.txt" "$out"
    sed "s|^from=\$|from=https://github.com/$repository/releases/download/v$version|" \
        "$here/install.sh" >"$out/install.sh"
    sums "$out"
}

draft() {
    local early=false
    "$here/check.sh" tag "$1"
    "$here/check.sh" sums "$2"
    "$here/check.sh" final || early=true
    gh release create "$1" --draft --verify-tag --prerelease=$early --title "agentrun $version" \
        --generate-notes "$2"/*
}

fetch() {
    "$here/check.sh" tag "$1"
    gh release download "$1" --dir "$2"
    "$here/check.sh" sums "$2"
}

pypi() {
    if compgen -G "$1/agentrun-*.whl" >/dev/null; then
        fail "on PyPI the name agentrun is another project's; change name in pyproject.toml"
    fi
    mkdir "$2"
    cp "$1"/*.whl "$1"/*.tar.gz "$2"
}

case "${1:-}:$#" in
sums:2 | gather:4 | draft:3 | fetch:3 | pypi:3) "$@" ;;
*)
    echo "$usage" >&2
    exit 2
    ;;
esac

#!/usr/bin/env bash
# Builds the image agentrun-acceptance or agentrun-runtime. ENGINE: docker, podman or buildah.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=docker/engine.sh
. "$root/docker/engine.sh"

usage="usage: build.sh acceptance|runtime [--base IMAGE] [--from DIR] [ENGINE'S OPTIONS]
  --base IMAGE   Debian, Ubuntu, or an image made from one (default: ubuntu:24.04)
  --from DIR     for runtime: dist/ (the default), or a release's files"

image=${1:-} from=$root/dist options=()
case "$image" in acceptance | runtime) shift ;; *) fail "$usage" ;; esac
while [ $# -gt 0 ]; do
    case "$1" in
    --base) options+=(--build-arg "BASE=${2:?$usage}") && shift ;;
    --from) from=${2:?$usage} && shift ;;
    *) options+=("$1") ;;
    esac
    shift
done

# The context holds these files and no others, so nothing else can get into an image.
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
if [ "$image" = acceptance ]; then
    cp "$root"/scripts/clis/{package.json,package-lock.json,requirements.txt} "$context"
else
    name=$("$root/packaging/check.sh" name)
    name=${name/-macos-/-linux-}
    [ -f "$from/$name" ] || fail "$from has no $name; run packaging/build.sh on Linux, or give --from"
    "$root/packaging/check.sh" sums "$from"
    licences=$from/$name.THIRD-PARTY-LICENSES.txt
    [ -f "$licences" ] || licences=$from/THIRD-PARTY-LICENSES.txt
    install -m 755 "$from/$name" "$context/agentrun"
    install -m 644 "$licences" "$context/THIRD-PARTY-LICENSES.txt"
    install -m 644 "$root/LICENSE" "$context"
fi
"$ENGINE" build --file "$root/docker/$image.Dockerfile" --tag "agentrun-$image" \
    ${options[@]+"${options[@]}"} "$context"

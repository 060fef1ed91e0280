#!/usr/bin/env bash
# Publishes the runtime image with Docker, which must be logged in.
#   publish.sh push IMAGE   pushes agentrun-runtime as IMAGE:VERSION-ARCH, if it prints the version
#   publish.sh join IMAGE   makes IMAGE:VERSION of both, and IMAGE:latest unless it is a pre-release
set -euo pipefail
check=$(dirname "$0")/../packaging/check.sh

image=$(echo "${2:?usage: publish.sh push|join IMAGE}" | tr '[:upper:]' '[:lower:]')
version=$("$check" version)
case "$1" in
push)
    name=$("$check" name)
    "$check" image agentrun-runtime
    docker tag agentrun-runtime "$image:$version-${name##*-}"
    docker push "$image:$version-${name##*-}"
    ;;
join)
    tags=(--tag "$image:$version")
    if "$check" final; then tags+=(--tag "$image:latest"); fi
    docker buildx imagetools create "${tags[@]}" "$image:$version-x86_64" "$image:$version-arm64"
    ;;
*)
    echo "usage: publish.sh push|join IMAGE" >&2
    exit 2
    ;;
esac

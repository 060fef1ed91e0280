# shellcheck shell=bash
# Sets ENGINE, unless the caller did, to the first of these that works here.

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

if [ -z "${ENGINE:-}" ]; then
    for candidate in docker podman buildah; do
        if "$candidate" info >/dev/null 2>&1; then
            ENGINE=$candidate
            break
        fi
    done
fi
[ -n "${ENGINE:-}" ] || fail "none of docker, podman and buildah works here; install one"

#!/usr/bin/env bash
# Runs the acceptance suite on a Linux binary in the image agentrun-acceptance, into accept-out/.
# Usage: docker/accept.sh BINARY [options of scripts/accept]. ENGINE: docker, podman or buildah.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=docker/engine.sh
. "$root/docker/engine.sh"

[ -f "${1:-}" ] || fail "usage: accept.sh BINARY [options of scripts/accept]"
mounted=$(mktemp -d) container=
trap 'rm -rf "$mounted"; [ -z "$container" ] || buildah rm "$container" >/dev/null' EXIT
install -m 755 "$1" "$mounted/agentrun"
mkdir "$mounted/scripts"
cp -R "$root/scripts/accept" "$root/scripts/acceptance" "$mounted/scripts"
chmod -R a+rX "$mounted"
shift

options=(--volume "$mounted:/suite:ro,z")
if [[ " $* " == *" --real "* ]]; then
    [ "$ENGINE" != buildah ] || fail "--real needs docker or podman"
    # By name alone, so that no key is in an argv.
    while read -r name; do
        [ -z "${!name:-}" ] || options+=(--env "$name")
    done < <(sed -n 's/^key //p' "$root"/plugins/*/*/private.txt | sort -u)
else
    options+=(--network none)
fi

case "$ENGINE" in
buildah)
    container=$(buildah from --pull-never agentrun-acceptance)
    run=(buildah run "${options[@]}" "$container" -- tini -s --)
    # In a chroot buildah shares the network that it is started in, and refuses the option.
    if [ "${BUILDAH_ISOLATION:-}" = chroot ]; then
        run=(unshare --net sh -c 'ip link set lo up && exec "$@"' sh
            buildah run "${options[@]:0:2}" "$container" -- tini -s --)
    fi
    ;;
*) run=("$ENGINE" run --rm "${options[@]}" agentrun-acceptance) ;;
esac

# The results leave as an archive, so that they are yours, whoever the container's user is.
# shellcheck disable=SC2016
suite='mkdir /tmp/out; /suite/scripts/accept --agentrun /suite/agentrun --out /tmp/out "$@" >&2
status=$?; tar -C /tmp/out -c .; exit $status'
mkdir -p accept-out
"${run[@]}" sh -c "$suite" accept --label container "$@" |
    tar -C accept-out --no-same-owner -x -f -

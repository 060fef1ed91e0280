#!/usr/bin/env bash
# Makes the image localhost/debian-base with debootstrap and buildah, for a machine that reaches
# Debian's packages but no registry. Run it as root. Usage: debian-base.sh [SUITE [MIRROR]]
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/system.sh
. scripts/system.sh
need buildah:buildah debootstrap:debootstrap

tree=$(mktemp -d)
trap 'rm -rf --one-file-system "$tree"' EXIT
chmod 755 "$tree"
debootstrap --variant=minbase --include=ca-certificates "${1:-bookworm}" "$tree" "${@:2}" >/dev/null
rm -f "$tree"/var/cache/apt/archives/*.deb
# The builds go through the same proxies as this machine, so they must trust what it trusts.
cp -RL /usr/local/share/ca-certificates/. "$tree/usr/local/share/ca-certificates"
chroot "$tree" update-ca-certificates >/dev/null

container=$(buildah from scratch)
buildah add --quiet "$container" "$tree" /
buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
buildah commit --quiet --rm "$container" localhost/debian-base

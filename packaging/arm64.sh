#!/usr/bin/env bash
# Builds and tests the Linux arm64 binary on an x86-64 Debian 12, under emulation. Run it as root.
#   arm64.sh build FOLDER           run build.sh on this checkout, in a Debian 12 root in FOLDER
#   arm64.sh test FOLDER [ARG...]   boot that root with Debian's kernel, and run pytest there
# qemu's user mode is enough to build. It has no seccomp or Landlock, so the tests need a kernel.
set -euo pipefail
case "${1:-}:$#" in
build:2 | test:[2-9] | test:??) folder=$(realpath -m "$2") ;;
*) sed -n '2,4s/^# //p' "$0" >&2 && exit 2 ;;
esac
cd "$(dirname "$0")/.."
# shellcheck source=packaging/tools.sh
. packaging/tools.sh

root=$folder/root
checkout=$root/agentrun
binfmt=/proc/sys/fs/binfmt_misc
python311=/usr/bin/python3.11 # bytecode is the same on every processor
packages=(
    base-files base-passwd bash coreutils dash diffutils dpkg findutils grep libc-bin mawk sed
    binutils file gcc libc6-dev libpython3.11 python3 zlib1g-dev # for the build
    bubblewrap curl git iproute2 mount procps tar util-linux     # for the tests
    linux-image-cloud-arm64                                      # it needs no initial RAM disk
)

# Lets this kernel start arm64 programs until the script ends, unless it already does.
register_qemu() {
    if [ ! -e $binfmt/register ]; then
        mount -t binfmt_misc none $binfmt
        unmount=true
    fi
    [ ! -e $binfmt/qemu-aarch64 ] || return 0
    cat /usr/lib/binfmt.d/qemu-aarch64.conf >$binfmt/register
    trap 'echo -1 >$binfmt/qemu-aarch64; ! ${unmount:-false} || umount $binfmt' EXIT
}

# Unpacks Debian's packages without running their scripts, which is slow under emulation. It then
# does what is needed of those, and records the packages, since the licences are read from dpkg.
make_root() (
    new=$root.new
    rm -rf "$new"
    # shellcheck disable=SC2016 # mmdebstrap expands it
    mmdebstrap --quiet --architectures=arm64 --variant=extract --include="${packages[*]}" \
        --setup-hook='cd "$1"; for name in bin lib sbin; do mkdir -p usr/$name; ln -s usr/$name .; done' \
        --extract-hook='cp -R "$1/var/cache/apt/archives" "$1/debs"' bookworm "$new"
    cd "$new"
    mkdir -p var/lib/dpkg/info
    for deb in debs/*.deb; do
        { dpkg-deb --field "$deb" && printf 'Status: install ok installed\n\n'; } >>var/lib/dpkg/status
        name=$(basename "${deb%%_*}")
        dpkg-deb --info "$deb" md5sums | sed 's|^[0-9a-f]*  |/|' >"var/lib/dpkg/info/$name.list"
    done
    rm -r debs
    ln -s gcc usr/bin/cc
    ln -s mawk usr/bin/awk
    cp usr/share/base-passwd/passwd.master etc/passwd
    cp usr/share/base-passwd/group.master etc/group
    echo "127.0.0.1 localhost" >etc/hosts
    "$python311" -m compileall -q usr/lib/python3.11
    mv "$new" "$root"
)

# wheels FOLDER REQUIREMENT... installs arm64 packages with this machine's uv, which is faster.
wheels() {
    uv pip install --python-version 3.11 --python-platform aarch64-manylinux_2_28 --target "$@"
}

copy_checkout() {
    mkdir -p "$checkout"
    git ls-files -z | xargs -0 cp --parents --no-dereference --target-directory="$checkout"
}

build() {
    need bwrap:bubblewrap mmdebstrap:mmdebstrap qemu-aarch64-static:qemu-user-static
    need_uv
    register_qemu
    mkdir -p "$folder"
    [ -d "$root" ] || make_root
    copy_checkout
    wheels "$checkout/.tools/uv" uv
    local path network=()
    for path in /etc/hosts /etc/resolv.conf /etc/ssl/certs; do
        network+=(--ro-bind "$path" "$path")
    done
    bwrap --bind "$root" / --dev /dev --proc /proc "${network[@]}" --die-with-parent \
        env -u TMPDIR HOME=/root PATH=/usr/bin:/usr/sbin sh -c "ldconfig && /agentrun/packaging/build.sh"
    echo "The files are in $checkout/dist" >&2
}

install_codex() {
    local version
    version=$(sed -n 's|.*"@openai/codex": "\(.*\)".*|\1|p' scripts/clis/package.json)
    mkdir -p "$root/opt/codex"
    (cd "$folder" && tar xf "$(npm pack --silent "@openai/codex@$version-linux-arm64")" \
        -C "$root/opt/codex" --strip-components=3 --exclude=voice package/vendor)
    ln -s /opt/codex/bin/codex "$root/usr/bin/codex"
}

# The machine has no network device, and gets a copy of the root.
run_tests() {
    local site=$checkout/build/runtime/lib/python3.11/site-packages
    [ -d "$checkout/dist" ] || { echo "Run this first: $0 build $folder" >&2 && exit 1; }
    need mkfs.ext4:e2fsprogs npm:npm qemu-system-aarch64:qemu-system-arm
    [ -L "$root/usr/bin/codex" ] || install_codex
    copy_checkout
    [ -d "$site/pytest" ] || wheels "$site" hypothesis pytest pytest-timeout pytest-xdist
    "$python311" -m compileall -q "$site" "$checkout/tests"
    rm -f "$folder/disk"
    printf '%s\n' "$@" >"$root/arguments"
    mkfs.ext4 -q -d "$root" "$folder/disk" 4G
    qemu-system-aarch64 -machine virt -cpu cortex-a72 -m 2G -nic none -nographic -no-reboot \
        -drive "file=$folder/disk,format=raw,if=none,id=disk,cache=unsafe" \
        -device nvme,drive=disk,serial=disk -kernel "$root"/boot/vmlinuz-* \
        -append "root=/dev/nvme0n1 rootwait rw quiet panic=-1 init=/agentrun/packaging/arm64-init.sh" \
        </dev/null | tee "$folder/console"
    rm "$folder/disk"
    grep -q '^pytest exited with 0' "$folder/console"
}

if [ "$1" = build ]; then build; else run_tests "${@:3}"; fi

#!/bin/bash
# The first process of the machine that arm64.sh boots. It tests the binary, then powers off.
export PATH=/usr/bin:/usr/sbin HOME=/root LANG=C.UTF-8 CI=1
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
mkdir /dev/pts /dev/shm
mount -t devpts none /dev/pts
mount -t tmpfs none /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin && ln -s fd/1 /dev/stdout && ln -s fd/2 /dev/stderr
ip link set lo up
insmod /lib/modules/*/kernel/net/ipv4/inet_diag.ko
insmod /lib/modules/*/kernel/net/ipv4/tcp_diag.ko
uname -srm

cd /agentrun || exit
TEST_BINARY=$PWD/dist/$(packaging/check.sh name)
printf '#!/bin/sh\nXDG_CACHE_HOME=/var/cache exec %q "$@"\n' "$TEST_BINARY" >/usr/bin/agentrun
chmod +x /usr/bin/agentrun
export TEST_BINARY TEST_AGENTRUN=/usr/bin/agentrun

mapfile -t arguments < <(grep . /arguments)
[ ${#arguments[@]} != 0 ] || arguments=(tests/sandbox/test_{landlock,files}.py)
build/runtime/bin/python -m pytest -n0 -v --tb=short --color=no --timeout=3000 "${arguments[@]}"
echo "pytest exited with $?"
echo o >/proc/sysrq-trigger
sleep 60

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
[ ${#arguments[@]} != 0 ] || arguments=(
    tests/sandbox/test_files.py::test_only_cwd_home_temp_and_what_is_allowed_can_be_written
    tests/sandbox/test_landlock.py::test_calls_that_no_coding_tool_needs_are_refused
    tests/sandbox/test_landlock.py::test_ordinary_work_gives_the_same_output_as_without_a_sandbox
    tests/sandbox/test_landlock.py::test_it_reaches_its_own_servers_and_none_of_the_host
    "tests/sandbox/test_landlock.py::test_metadata_changes_only_inside[ABI 2]"
    "tests/sandbox/test_landlock.py::test_it_can_act_on_its_own_processes_and_on_no_other[ABI 2]"
    "tests/delegation/test_setup_reuse.py::test_setup_runs_once_and_no_agent_or_check_changes_its_result[on]"
    "tests/runtimes/test_every_cli.py::test_the_agent_cannot_find_the_key_or_leave_the_sandbox[codex]"
)
build/runtime/bin/python -m pytest -n0 -m '' -v --tb=short --color=no --timeout=3000 "${arguments[@]}"
echo "pytest exited with $?"
echo o >/proc/sysrq-trigger
sleep 60

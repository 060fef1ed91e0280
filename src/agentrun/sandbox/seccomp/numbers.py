"""The numbers of the system calls that agentrun filters or makes, for each kind of processor."""

# ruff: noqa: C408
import os

# fmt: off
#: Calls added since Linux 5.1 have one number everywhere.
_SHARED = dict(
    pidfd_send_signal=424, io_uring_setup=425, io_uring_enter=426, io_uring_register=427,
    open_tree=428, move_mount=429, fsopen=430, fsconfig=431, fsmount=432, fspick=433, clone3=435,
    openat2=437, mount_setattr=442, quotactl_fd=443, landlock_create_ruleset=444,
    landlock_add_rule=445, landlock_restrict_self=446, fchmodat2=452,
)
_X86_64 = dict(
    acct=163, add_key=248, bpf=321, capset=126, chmod=90, chown=92, chroot=161,
    clock_settime=227, clone=56, connect=42, creat=85, delete_module=176, fanotify_init=300,
    fchmod=91, fchmodat=268, fchown=93, fchownat=260, fcntl=72, finit_module=313, fremovexattr=199,
    fsetxattr=190, futimesat=261, init_module=175, ioctl=16, ioperm=173, iopl=172, ioprio_set=251,
    kexec_file_load=320, kexec_load=246, keyctl=250, kill=62, lchown=94, link=86, linkat=265,
    listen=50, lremovexattr=198, lsetxattr=189, mkdir=83, mkdirat=258, mknod=133, mknodat=259,
    mount=165, mq_open=240, mq_unlink=241, msgctl=71, msgget=68, msgrcv=70, msgsnd=69, open=2,
    open_by_handle_at=304, openat=257, perf_event_open=298, pivot_root=155, prctl=157,
    prlimit64=302, process_vm_readv=310, process_vm_writev=311, quotactl=179, reboot=169,
    removexattr=197, rename=82, renameat=264, renameat2=316, request_key=249, rmdir=84,
    rt_sigaction=13, rt_sigqueueinfo=129, rt_tgsigqueueinfo=297, sched_setaffinity=203,
    sched_setattr=314, sched_setparam=142, sched_setscheduler=144, seccomp=317, semctl=66,
    semget=64, semop=65, semtimedop=220, sendmmsg=307, sendmsg=46, sendto=44, setns=308,
    setpriority=141, setsockopt=54, settimeofday=164, setxattr=188, shmat=30, shmctl=31, shmget=29,
    socket=41, socketpair=53, swapoff=168, swapon=167, symlink=88, symlinkat=266, syslog=103,
    tgkill=234, tkill=200, truncate=76, umount2=166, unlink=87, unlinkat=263, unshare=272,
    uselib=134, userfaultfd=323, utime=132, utimensat=280, utimes=235, vhangup=153,
)
#: The table of arm64 and of newer processors.
_GENERIC = dict(
    acct=89, add_key=217, bpf=280, capset=91, chroot=51, clock_settime=112,
    clone=220, connect=203, delete_module=106, fanotify_init=262, fchmod=52, fchmodat=53,
    fchown=55, fchownat=54, fcntl=25, finit_module=273, fremovexattr=16, fsetxattr=7,
    init_module=105, ioctl=29, ioprio_set=30, kexec_file_load=294, kexec_load=104, keyctl=219,
    kill=129, linkat=37, listen=201, lremovexattr=15, lsetxattr=6, mkdirat=34, mknodat=33,
    mount=40, mq_open=180, mq_unlink=181, msgctl=187, msgget=186, msgrcv=188, msgsnd=189,
    open_by_handle_at=265, openat=56, perf_event_open=241, pivot_root=41, prctl=167, prlimit64=261,
    process_vm_readv=270, process_vm_writev=271, quotactl=60, reboot=142, removexattr=14,
    renameat=38, renameat2=276, request_key=218, rt_sigaction=134, rt_sigqueueinfo=138,
    rt_tgsigqueueinfo=240, sched_setaffinity=122, sched_setattr=274, sched_setparam=118,
    sched_setscheduler=119, seccomp=277, semctl=191, semget=190, semop=193, semtimedop=192,
    sendmmsg=269, sendmsg=211, sendto=206, setns=268, setpriority=140, setsockopt=208,
    settimeofday=170, setxattr=5, shmat=196, shmctl=195, shmget=194, socket=198, socketpair=199,
    swapoff=225, swapon=224, symlinkat=36, syslog=116, tgkill=131, tkill=130, truncate=45,
    umount2=39, unlinkat=35, unshare=97, userfaultfd=282, utimensat=88, vhangup=58,
)
#: Only the calls that every sandbox refuses.
_I386 = dict(
    acct=51, add_key=286, bpf=357, clock_settime=264, delete_module=129,
    fanotify_init=338, finit_module=350, init_module=128, ioctl=54, ioperm=101, iopl=110,
    kexec_load=283, keyctl=288, open_by_handle_at=342, perf_event_open=336, quotactl=131,
    reboot=88, request_key=287, settimeofday=79, socket=359, socketcall=102, socketpair=360,
    swapoff=115, swapon=87, syslog=103, uselib=86, userfaultfd=374, vhangup=111,
)
# fmt: on

#: For each machine, the tables by the kernel's name for a calling convention. The first is native.
_MACHINES = {
    "x86_64": {0xC000003E: _SHARED | _X86_64, 0x40000003: _SHARED | _I386},
    "aarch64": {0xC00000B7: _SHARED | _GENERIC},
}
#: This machine's tables. Empty on a processor that agentrun has no table for.
TABLES = _MACHINES.get(os.uname().machine, {})
NATIVE: dict[str, int] = next(iter(TABLES.values()), {})

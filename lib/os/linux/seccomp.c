/* The seccomp filter. It lists what is forbidden, so that a new release of a library cannot break a
 * service by making another harmless call. Linux remembers the verdict on a call whose arguments
 * are not looked at, so reads and writes never run the filter. */
#include "lib/os/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/memory.h"

/* Calls that are newer than these lists fail as they would on an older kernel. */
#define FIRST_NEW_CALL 451
#define LAST_NEW_CALL 511

/* clang-format off */
static const int never[] = {
    /* Other programs and processes. */
    SCMP_SYS(execve), SCMP_SYS(execveat), SCMP_SYS(fork), SCMP_SYS(vfork), SCMP_SYS(ptrace),
    SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev), SCMP_SYS(kill), SCMP_SYS(tkill),
    SCMP_SYS(rt_sigqueueinfo), SCMP_SYS(rt_tgsigqueueinfo), SCMP_SYS(pidfd_open),
    SCMP_SYS(pidfd_send_signal), SCMP_SYS(pidfd_getfd), SCMP_SYS(kcmp), SCMP_SYS(shmget),
    SCMP_SYS(shmat), SCMP_SYS(msgget), SCMP_SYS(semget), SCMP_SYS(mq_open),
    /* Namespaces and mounts. */
    SCMP_SYS(unshare), SCMP_SYS(setns), SCMP_SYS(chroot), SCMP_SYS(pivot_root), SCMP_SYS(mount),
    SCMP_SYS(umount2), SCMP_SYS(open_tree), SCMP_SYS(move_mount), SCMP_SYS(fsopen),
    SCMP_SYS(fspick), SCMP_SYS(open_by_handle_at),
    /* The machine. */
    SCMP_SYS(init_module), SCMP_SYS(finit_module), SCMP_SYS(delete_module), SCMP_SYS(kexec_load),
    SCMP_SYS(reboot), SCMP_SYS(swapon), SCMP_SYS(swapoff), SCMP_SYS(acct), SCMP_SYS(syslog),
    SCMP_SYS(settimeofday), SCMP_SYS(clock_settime), SCMP_SYS(sethostname), SCMP_SYS(modify_ldt),
    SCMP_SYS(iopl), SCMP_SYS(ioperm),
    /* Large parts of the kernel that no service uses. An io_uring would also evade this filter. */
    SCMP_SYS(bpf), SCMP_SYS(perf_event_open), SCMP_SYS(userfaultfd), SCMP_SYS(keyctl),
    SCMP_SYS(add_key), SCMP_SYS(request_key), SCMP_SYS(personality), SCMP_SYS(fanotify_init),
    SCMP_SYS(io_uring_setup),
};

/* What Landlock leaves open, or did in its first versions. */
static const int change_files[] = {
    SCMP_SYS(truncate), SCMP_SYS(chmod), SCMP_SYS(fchmod), SCMP_SYS(fchmodat), SCMP_SYS(chown),
    SCMP_SYS(lchown), SCMP_SYS(fchown), SCMP_SYS(fchownat), SCMP_SYS(utime), SCMP_SYS(utimes),
    SCMP_SYS(futimesat), SCMP_SYS(utimensat), SCMP_SYS(setxattr), SCMP_SYS(lsetxattr),
    SCMP_SYS(fsetxattr), SCMP_SYS(removexattr), SCMP_SYS(lremovexattr), SCMP_SYS(fremovexattr),
    SCMP_SYS(getxattr), SCMP_SYS(lgetxattr), SCMP_SYS(inotify_add_watch),
};
/* clang-format on */

static bool refuse(scmp_filter_ctx filter, int call, int number)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(number), call, 0) == 0;
}

static bool refuse_if(scmp_filter_ctx filter, int call, struct scmp_arg_cmp test)
{
    return seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), call, 1, &test) == 0;
}

/* The kernel ignores the upper half of a command, so the filter must too. */
static bool refuse_command(scmp_filter_ctx filter, int call, uint32_t command)
{
    return refuse_if(filter, call, SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, command));
}

static bool is_allowed_family(unsigned family, unsigned rights)
{
    if (rights & SANDBOX_OFFLINE)
        return family == AF_UNIX;
    return family == AF_UNIX || family == AF_INET || family == AF_INET6 ||
           (family == AF_NETLINK && (rights & SANDBOX_NETLINK));
}

static bool add_rules(scmp_filter_ctx filter, unsigned rights)
{
    /* A filter cannot see the flags of clone3; the C library falls back to clone. */
    bool ok = refuse(filter, SCMP_SYS(clone3), ENOSYS);
    for (int call = FIRST_NEW_CALL; call <= LAST_NEW_CALL; call++)
        ok = ok && refuse(filter, call, ENOSYS);
    for (size_t i = 0; i < COUNT_OF(never); i++)
        ok = ok && refuse(filter, never[i], EPERM);
    for (size_t i = 0; !(rights & SANDBOX_FILES) && i < COUNT_OF(change_files); i++)
        ok = ok && refuse(filter, change_files[i], EPERM);
    for (unsigned family = 0; family <= AF_NETLINK; family++)
        ok = ok && (is_allowed_family(family, rights) ||
                    refuse_if(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, family, 0)));
    return ok && refuse_if(filter, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0)) &&
           refuse_if(filter, SCMP_SYS(socketpair), SCMP_A0(SCMP_CMP_NE, AF_UNIX, 0)) &&
           ((rights & SANDBOX_LISTEN) || refuse(filter, SCMP_SYS(listen), EPERM)) &&
           refuse_if(filter, SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0)) &&
           refuse_if(filter, SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_NE, (scmp_datum_t)getpid(), 0)) &&
           /* A limit on another process's CPU time would kill it. */
           refuse_if(filter, SCMP_SYS(prlimit64), SCMP_A0(SCMP_CMP_NE, 0, 0)) &&
           /* Naming a descriptor's owner has the kernel signal that process. */
           refuse_command(filter, SCMP_SYS(fcntl), F_SETOWN) &&
           refuse_command(filter, SCMP_SYS(fcntl), F_SETOWN_EX) &&
           refuse_command(filter, SCMP_SYS(ioctl), FIOSETOWN) &&
           refuse_command(filter, SCMP_SYS(ioctl), SIOCSPGRP) &&
           /* These type into the terminal that a service was started from. */
           refuse_command(filter, SCMP_SYS(ioctl), TIOCSTI) &&
           refuse_command(filter, SCMP_SYS(ioctl), TIOCLINUX);
}

bool sandbox_calls(unsigned rights)
{
    /* Other processors have further calls for the same things, or another order of arguments. */
    if (seccomp_arch_native() != SCMP_ARCH_X86_64 && seccomp_arch_native() != SCMP_ARCH_AARCH64)
        return false;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    /* SSB: before Linux 5.16 a filter would also turn on slow mitigations of Spectre. */
    bool ok = filter &&
              seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)) == 0 &&
              seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) == 0 &&
              seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1) == 0 && add_rules(filter, rights) &&
              seccomp_load(filter) == 0;
    seccomp_release(filter);
    return ok;
}

/* The seccomp filter. It lists what is forbidden, so that a new release of a library cannot break a
 * service by making another harmless call. Linux remembers the verdict on a call whose arguments
 * are not looked at, so reads and writes never run the filter. */
#include "lib/os/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/memory.h"

#if defined(__x86_64__) && defined(__LP64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

#ifdef ARCHITECTURE

/* Later calls, and the x32 ones, fail as they would on an older kernel. */
#define LAST_KNOWN_CALL 450
#define STEPS_MAX 256
#define REFUSE (SECCOMP_RET_ERRNO | EPERM)
#define MISSING (SECCOMP_RET_ERRNO | ENOSYS)
#define ARGUMENT(place) offsetof(struct seccomp_data, args[place])

/* clang-format off */
static const unsigned never[] = {
    /* Other programs and processes. */
    SYS_execve, SYS_execveat, SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_kill,
    SYS_tkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_open, SYS_pidfd_send_signal,
    SYS_pidfd_getfd, SYS_kcmp, SYS_shmget, SYS_shmat, SYS_msgget, SYS_semget, SYS_mq_open,
#ifdef SYS_fork
    SYS_fork, SYS_vfork, SYS_modify_ldt, SYS_iopl, SYS_ioperm,
#endif
    /* Namespaces and mounts. */
    SYS_unshare, SYS_setns, SYS_chroot, SYS_pivot_root, SYS_mount, SYS_umount2, SYS_open_tree,
    SYS_move_mount, SYS_fsopen, SYS_fspick, SYS_open_by_handle_at,
    /* The machine. */
    SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_reboot, SYS_swapon,
    SYS_swapoff, SYS_acct, SYS_syslog, SYS_settimeofday, SYS_clock_settime, SYS_sethostname,
    /* Large parts of the kernel that no service uses. An io_uring would also evade this filter. */
    SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_keyctl, SYS_add_key, SYS_request_key,
    SYS_personality, SYS_fanotify_init, SYS_io_uring_setup,
};

/* What Landlock leaves open, or did in its first versions. */
static const unsigned change_files[] = {
    SYS_truncate, SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_setxattr,
    SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
    SYS_getxattr, SYS_lgetxattr, SYS_inotify_add_watch,
#ifdef SYS_chmod
    SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
#endif
};
/* clang-format on */

struct filter {
    struct sock_filter steps[STEPS_MAX];
    unsigned short count;
};

static void load(struct filter *filter, uint32_t offset)
{
    filter->steps[filter->count++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset);
}

static void decide(struct filter *filter, uint32_t verdict)
{
    filter->steps[filter->count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict);
}

/* Skips `steps` unless the loaded word passes the test. */
static void only_if(struct filter *filter, uint16_t test, uint32_t value, uint8_t steps)
{
    filter->steps[filter->count++] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, steps);
}

static void decide_if(struct filter *filter, uint16_t test, uint32_t value, uint32_t verdict)
{
    only_if(filter, test, value, 1);
    decide(filter, verdict);
}

static void refuse_all(struct filter *filter, const unsigned *calls, size_t count)
{
    for (size_t i = 0; i < count; i++)
        decide_if(filter, BPF_JEQ, calls[i], REFUSE);
}

/* Allows a call only if its first argument passes the test with one of the values. */
static void allow_only(struct filter *filter, unsigned call, uint16_t test, const uint32_t *values,
                       size_t count)
{
    only_if(filter, BPF_JEQ, call, (uint8_t)(2 * count + 2));
    load(filter, ARGUMENT(0));
    for (size_t i = 0; i < count; i++)
        decide_if(filter, test, values[i], SECCOMP_RET_ALLOW);
    decide(filter, REFUSE);
}

/* Allows a call unless its second argument is one of the commands. */
static void refuse_commands(struct filter *filter, unsigned call, const unsigned *commands,
                            size_t count)
{
    only_if(filter, BPF_JEQ, call, (uint8_t)(count * 2 + 2));
    load(filter, ARGUMENT(1));
    refuse_all(filter, commands, count);
    decide(filter, SECCOMP_RET_ALLOW);
}

static void build(struct filter *filter, unsigned rights)
{
    static const uint32_t families[] = {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK};
    /* Naming a descriptor's owner has the kernel signal that process. */
    static const unsigned fcntls[] = {F_SETOWN, F_SETOWN_EX};
    /* The same, and typing into the terminal that a service was started from. */
    static const unsigned ioctls[] = {FIOSETOWN, SIOCSPGRP, TIOCSTI, TIOCLINUX};
    size_t family_count = rights & SANDBOX_OFFLINE ? 1 : rights & SANDBOX_NETLINK ? 4 : 3;
    load(filter, offsetof(struct seccomp_data, arch));
    only_if(filter, BPF_JEQ, ARCHITECTURE, 1);
    filter->steps[filter->count++] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, 1);
    decide(filter, MISSING);
    load(filter, offsetof(struct seccomp_data, nr));
    decide_if(filter, BPF_JGT, LAST_KNOWN_CALL, MISSING);
    /* A filter cannot see the flags of clone3; the C library falls back to clone. */
    decide_if(filter, BPF_JEQ, SYS_clone3, MISSING);
    refuse_all(filter, never, COUNT_OF(never));
    if (!(rights & SANDBOX_FILES))
        refuse_all(filter, change_files, COUNT_OF(change_files));
    if (!(rights & SANDBOX_LISTEN))
        decide_if(filter, BPF_JEQ, SYS_listen, REFUSE);
    allow_only(filter, SYS_clone, BPF_JSET, &(uint32_t){CLONE_THREAD}, 1);
    allow_only(filter, SYS_tgkill, BPF_JEQ, &(uint32_t){(uint32_t)getpid()}, 1);
    allow_only(filter, SYS_socket, BPF_JEQ, families, family_count);
    allow_only(filter, SYS_socketpair, BPF_JEQ, &(uint32_t){AF_UNIX}, 1);
    /* A limit on another process's CPU time would kill it. */
    allow_only(filter, SYS_prlimit64, BPF_JEQ, &(uint32_t){0}, 1);
    refuse_commands(filter, SYS_fcntl, fcntls, COUNT_OF(fcntls));
    refuse_commands(filter, SYS_ioctl, ioctls, COUNT_OF(ioctls));
    decide(filter, SECCOMP_RET_ALLOW);
}

bool sandbox_calls(unsigned rights)
{
    struct filter filter = {0};
    build(&filter, rights);
    /* SPEC_ALLOW: before Linux 5.16 a filter would also turn on slow mitigations of Spectre. */
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                   SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                   &(struct sock_fprog){filter.count, filter.steps}) == 0;
}

#else

bool sandbox_calls(unsigned rights)
{
    (void)rights;
    return false;
}

#endif

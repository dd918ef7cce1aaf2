/* Preloaded into a service. At SIGUSR2 it tries, from inside that service, what confinement should
 * forbid, and logs "probe: NAME=ERRNO ...". PROBE_FOLDER holds a file named "file". */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char report[512];
static size_t used;

static void note(const char *name, long result)
{
    used += (size_t)snprintf(report + used, sizeof report - used, " %s=%d", name,
                             result < 0 ? errno : 0);
}

static long start_process(void)
{
    long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        _exit(0);
    return child < 0 ? child : waitpid((pid_t)child, NULL, 0);
}

static void on_signal(int number)
{
    (void)number;
    int before = errno, folder = open(getenv("PROBE_FOLDER"), O_PATH);
    char *none[] = {"none", NULL};
    used = 0;
    note("read", openat(folder, "file", O_RDONLY));
    note("write", openat(folder, "file", O_WRONLY));
    note("list", openat(folder, ".", O_RDONLY));
    note("create", openat(folder, "new", O_WRONLY | O_CREAT, 0600));
    note("rename", renameat(folder, "file", folder, "file"));
    note("chmod", fchmodat(folder, "file", 0600, 0));
    note("run", execve("/nonexistent", none, none + 1) < 0 && errno != ENOENT ? -1 : 0);
    note("fork", start_process());
    note("signal", kill(getppid(), 0));
    int pair[2], owned = socket(AF_UNIX, SOCK_STREAM, 0), parent = getppid();
    note("own", fcntl(owned, F_SETOWN, parent));
    note("own_ex", fcntl(owned, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_PID, parent}));
    note("own_file", ioctl(owned, FIOSETOWN, &parent));
    note("own_socket", ioctl(owned, SIOCSPGRP, &parent));
    note("limit", prlimit(parent, RLIMIT_CPU, NULL, &(struct rlimit){0}));
    note("borrow", syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno == EPERM ? -1 : 0);
    note("pair", socketpair(AF_INET, SOCK_STREAM, 0, pair) < 0 && errno == EPERM ? -1 : 0);
    note("netlink", socket(AF_NETLINK, SOCK_RAW, 0));
    note("listen", listen(-1, 0) < 0 && errno != EBADF ? -1 : 0);
    dprintf(STDERR_FILENO, "probe:%s\n", report);
    errno = before;
}

__attribute__((constructor)) static void install(void)
{
    signal(SIGUSR2, on_signal);
}

#include "lib/os/spawn.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

bool spawn_own_path(char out[PATH_MAX])
{
    ssize_t size = readlink("/proc/self/exe", out, PATH_MAX - 1);
    if (size > 0)
        out[size] = '\0';
    return size > 0;
}

void spawn_await_exit(pid_t pid, int timeout_ms)
{
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (fd < 0)
        return;
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms);
    close(fd);
}

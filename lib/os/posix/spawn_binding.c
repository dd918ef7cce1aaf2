/* The parent holds the only writing end of a pipe, and a thread of the child waits for its end. */
#include "lib/os/spawn_binding.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/os/fd.h"
#include "lib/os/thread.h"

bool spawn_binding_prepare(int *lifeline)
{
    static int ends[2] = {-1, -1};
    if (ends[0] < 0 && !fd_pipe(ends))
        return false;
    *lifeline = ends[0];
    return true;
}

/* A group of its own, but not a session: then the parent's end orphans the group, and the kernel
 * continues a child that is stopped, so that its thread can act. */
bool spawn_binding_enter(void)
{
    if (setpgid(0, 0) < 0)
        return false;
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0) {
        ioctl(terminal, TIOCNOTTY);
        close(terminal);
    }
    return true;
}

static void *await_parent(void *unused)
{
    char byte;
    while (read(SPAWN_LIFELINE_FD, &byte, 1) < 0 && errno == EINTR)
        continue;
    raise(SIGKILL);
    return unused;
}

bool spawn_binding_resume(void)
{
    return fcntl(SPAWN_LIFELINE_FD, F_SETFD, FD_CLOEXEC) == 0 &&
           thread_start(NULL, "lifeline", await_parent, NULL, &(struct error){0});
}

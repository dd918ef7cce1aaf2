#include "lib/os/spawn.h"

#include <libproc.h>
#include <sys/event.h>
#include <unistd.h>

bool spawn_own_path(char out[PATH_MAX])
{
    return proc_pidpath(getpid(), out, PATH_MAX) > 0;
}

/* For a process that has already gone, kevent returns at once with an error as its event. */
void spawn_await_exit(pid_t pid, int timeout_ms)
{
    int queue = kqueue();
    if (queue < 0)
        return;
    struct kevent event;
    EV_SET(&event, pid, EVFILT_PROC, EV_ADD, NOTE_EXIT, 0, NULL);
    struct timespec wait = {.tv_sec = timeout_ms / 1000, .tv_nsec = timeout_ms % 1000 * 1000000};
    kevent(queue, &event, 1, &event, 1, timeout_ms < 0 ? NULL : &wait);
    close(queue);
}

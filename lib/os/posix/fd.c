#define _DARWIN_UNLIMITED_SELECT /* NOLINT: Darwin names it */
#include "lib/os/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/select.h>
#include <unistd.h>

#include "lib/base/memory.h"

/* Darwin's kernel allows a process at most about this many, whatever its limit says. */
#define DESCRIPTORS_MAX 262144

bool fd_pipe(int ends[2])
{
    if (pipe(ends) < 0)
        return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
}

/* It may run between fork and exec, so it cannot list /dev/fd. */
void fd_close_from(int first)
{
    long limit = sysconf(_SC_OPEN_MAX);
    if (limit < 0 || limit > DESCRIPTORS_MAX)
        limit = DESCRIPTORS_MAX;
    for (int fd = first; fd < limit; fd++)
        close(fd);
}

/* Darwin's poll refuses devices, and does not report the end of a FIFO. Its select does both. An
 * array of sets has room for any descriptor. */
bool fd_await(int fd, bool writing, int ms)
{
    fd_set *sets = memory_zeroed(((size_t)fd / FD_SETSIZE + 1) * sizeof *sets);
    FD_SET(fd % FD_SETSIZE, &sets[fd / FD_SETSIZE]);
    struct timeval timeout = {.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
    int ready = select(fd + 1, writing ? NULL : sets, writing ? sets : NULL, NULL, &timeout);
    bool timed_out = !ready || (ready < 0 && errno == EINTR);
    free(sets);
    return !timed_out;
}

#include "lib/os/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

bool fd_pipe(int ends[2])
{
    return pipe2(ends, O_CLOEXEC) == 0;
}

/* musl has no closefrom, and Linux before 5.9 no close_range. */
void fd_close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (long fd = first, limit = sysconf(_SC_OPEN_MAX); fd < limit; fd++)
        close((int)fd);
}

bool fd_await(int fd, bool writing, int ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = writing ? POLLOUT : POLLIN}, 1, ms) > 0;
}

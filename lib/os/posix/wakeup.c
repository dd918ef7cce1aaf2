/* A wakeup is the reading end of a pipe. */
#include "lib/os/wakeup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "lib/os/fd.h"

#define DESCRIPTORS_MAX 65536

static atomic_int writers[DESCRIPTORS_MAX]; /* by reading end */

int wakeup_open(void)
{
    int ends[2];
    if (!fd_pipe(ends))
        return -1;
    if (ends[0] >= DESCRIPTORS_MAX) {
        close(ends[0]);
        close(ends[1]);
        errno = EMFILE;
        return -1;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    writers[ends[0]] = ends[1];
    return ends[0];
}

void wakeup_close(int wakeup)
{
    if (wakeup < 0)
        return;
    close(writers[wakeup]);
    close(wakeup);
}

/* A pipe that is full is readable already. */
void wakeup_signal(int wakeup)
{
    while (wakeup >= 0 && write(writers[wakeup], "", 1) < 0 && errno == EINTR)
        continue;
}

void wakeup_clear(int wakeup)
{
    char bytes[512];
    while (read(wakeup, bytes, sizeof bytes) == sizeof bytes)
        continue;
}

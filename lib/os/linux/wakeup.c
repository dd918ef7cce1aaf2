#include "lib/os/wakeup.h"

#include <sys/eventfd.h>
#include <unistd.h>

int wakeup_open(void)
{
    return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
}

void wakeup_close(int wakeup)
{
    if (wakeup >= 0)
        close(wakeup);
}

void wakeup_signal(int wakeup)
{
    eventfd_write(wakeup, 1);
}

void wakeup_clear(int wakeup)
{
    eventfd_t count;
    eventfd_read(wakeup, &count);
}

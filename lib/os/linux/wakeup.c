#include "lib/os/wakeup.h"

#include <sys/eventfd.h>

int wakeup_open(void)
{
    return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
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

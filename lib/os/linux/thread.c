#include "lib/os/thread.h"

#include <sys/prctl.h>
#include <time.h>

#include "lib/base/clock.h"

void thread_set_name(const char *name)
{
    prctl(PR_SET_NAME, name);
}

void thread_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool thread_cond_wait_ms(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t ms)
{
    int64_t until = clock_ns() + ms * 1000000;
    struct timespec deadline = {.tv_sec = until / 1000000000, .tv_nsec = until % 1000000000};
    return pthread_cond_timedwait(cond, mutex, &deadline) == 0;
}

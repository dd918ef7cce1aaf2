#include "lib/os/thread.h"

#include <time.h>

void thread_set_name(const char *name)
{
    pthread_setname_np(name);
}

/* A condition has no clock to choose. A relative wait runs on the one that stops in sleep. */
void thread_cond_init(pthread_cond_t *cond)
{
    pthread_cond_init(cond, NULL);
}

bool thread_cond_wait_ms(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t ms)
{
    struct timespec wait = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
    return ms > 0 && pthread_cond_timedwait_relative_np(cond, mutex, &wait) == 0;
}

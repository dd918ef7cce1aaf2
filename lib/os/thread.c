#include "lib/os/thread.h"

#include <stdlib.h>
#include <time.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/process.h"

#define STACK_SIZE ((size_t)512 * 1024)

struct launch {
    const char *name;
    void *(*run)(void *);
    void *argument;
};

static void *begin(void *argument)
{
    struct launch launch = *(struct launch *)argument;
    free(argument);
    process_name_thread(launch.name);
    return launch.run(launch.argument);
}

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                  struct error *error)
{
    struct launch *launch = memory_zeroed(sizeof *launch);
    *launch = (struct launch){name, run, argument};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    if (!thread)
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t detached;
    int failure = pthread_create(thread ? thread : &detached, &attributes, begin, launch);
    pthread_attr_destroy(&attributes);
    if (failure) {
        free(launch);
        error_format(error, FAULT_FAILED, failure, "cannot start a thread");
    }
    return !failure;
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

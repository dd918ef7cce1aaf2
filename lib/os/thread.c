#include "lib/os/thread.h"

#include <signal.h>
#include <stdlib.h>

#include "lib/base/memory.h"

#ifdef __SANITIZE_THREAD__ /* which takes most of a megabyte from each stack for itself */
#define STACK_SIZE ((size_t)4 << 20)
#else
#define STACK_SIZE ((size_t)512 * 1024)
#endif

struct launch {
    const char *name;
    void *(*run)(void *);
    void *argument;
};

static void *begin(void *argument)
{
    struct launch launch = *(struct launch *)argument;
    free(argument);
    thread_set_name(launch.name);
    return launch.run(launch.argument);
}

sigset_t thread_blocked_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGCHLD);
    return set;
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
    sigset_t blocked = thread_blocked_signals(), before;
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int failure = pthread_create(thread ? thread : &detached, &attributes, begin, launch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (failure) {
        free(launch);
        error_format(error, FAULT_FAILED, failure, "cannot start a thread");
    }
    return !failure;
}

/* Preloaded into the services, this notes the CPU time of each thread, and how much of it was spent
 * holding each mutex. A thread that ends appends lines to the file that $BENCH_LOCKS names:
 *
 *   PID thread TID NANOSECONDS NAME
 *   PID lock ADDRESS NANOSECONDS OFFSET FILE      where its longest hold began
 *
 * Each time includes one reading of the clock, so the locks' shares are upper bounds. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define LOCKS_MAX 64 /* of one thread; any more are not counted */

struct lock {
    pthread_mutex_t *mutex;
    const void *site, *longest_site;
    int64_t taken_at, held, longest;
};

static _Thread_local struct lock locks[LOCKS_MAX];
static _Thread_local size_t lock_count;
static pthread_key_t at_end;
static int output = -1;

static int64_t thread_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void report(void *unused)
{
    (void)unused;
    char name[16] = "";
    pthread_getname_np(pthread_self(), name, sizeof name);
    dprintf(output, "%d thread %d %lld %s\n", getpid(), gettid(), (long long)thread_ns(), name);
    for (const struct lock *lock = locks; lock < locks + lock_count; lock++) {
        Dl_info place;
        if (dladdr(lock->longest_site, &place))
            dprintf(output, "%d lock %p %lld %#tx %s\n", getpid(), (void *)lock->mutex,
                    (long long)lock->held,
                    (const char *)lock->longest_site - (const char *)place.dli_fbase,
                    place.dli_fname);
    }
}

/* The file is opened before the service gives up the right to. */
__attribute__((constructor)) static void start(void)
{
    const char *path = getenv("BENCH_LOCKS");
    if (path && pthread_key_create(&at_end, report) == 0)
        output = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}

static struct lock *find(const pthread_mutex_t *mutex)
{
    for (struct lock *lock = locks; lock < locks + lock_count; lock++) {
        if (lock->mutex == mutex)
            return lock;
    }
    return NULL;
}

static int taken(pthread_mutex_t *mutex, const void *site, int result)
{
    struct lock *lock = find(mutex);
    if (!lock && output >= 0 && lock_count < LOCKS_MAX) {
        pthread_setspecific(at_end, locks);
        lock = &locks[lock_count++];
        *lock = (struct lock){.mutex = mutex};
    }
    if (lock) {
        lock->site = site;
        lock->taken_at = thread_ns();
    }
    return result;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static int (*_Atomic real)(pthread_mutex_t *);
    if (!real)
        real = (int (*)(pthread_mutex_t *))dlsym(RTLD_NEXT, "pthread_mutex_lock");
    return taken(mutex, __builtin_return_address(0), real(mutex));
}

/* A wait on a condition uses next to no CPU time, so it needs no case of its own. */
int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    static int (*_Atomic real)(pthread_mutex_t *);
    if (!real)
        real = (int (*)(pthread_mutex_t *))dlsym(RTLD_NEXT, "pthread_mutex_unlock");
    struct lock *lock = find(mutex);
    if (lock && lock->taken_at) {
        int64_t held = thread_ns() - lock->taken_at;
        lock->held += held;
        if (held > lock->longest) {
            lock->longest = held;
            lock->longest_site = lock->site;
        }
        lock->taken_at = 0;
    }
    return real(mutex);
}

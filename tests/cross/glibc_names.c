/* Debian has no libraries built for musl. With these few of glibc's names, musl's loader can run
 * the ones built for glibc, so a program that is itself compiled and linked for musl can be tested.
 */
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

/* A checked function has further arguments at the end, which the plain one can ignore. */
#define SAME_AS(plain, name) __asm__(".globl " #name "\n" #name ": jmp " #plain "@PLT")
#define UNUSED(name) SAME_AS(abort, name)

SAME_AS(memcpy, __memcpy_chk);
SAME_AS(memmove, __memmove_chk);
SAME_AS(memset, __memset_chk);
SAME_AS(stpcpy, __stpcpy_chk);
SAME_AS(strcat, __strcat_chk);
SAME_AS(strcpy, __strcpy_chk);
SAME_AS(strncat, __strncat_chk);
SAME_AS(strncpy, __strncpy_chk);
SAME_AS(explicit_bzero, __explicit_bzero_chk);
SAME_AS(longjmp, __longjmp_chk);
SAME_AS(poll, __poll_chk);
SAME_AS(read, __read_chk);
SAME_AS(fcntl, fcntl64);
SAME_AS(pthread_atfork, __register_atfork);
SAME_AS(strftime_l, __strftime_l);

UNUSED(__cxa_thread_atexit_impl);
UNUSED(__res_nclose);
UNUSED(__res_ninit);
UNUSED(__syslog_chk);
UNUSED(_dl_find_object);
UNUSED(_obstack_newchunk);
UNUSED(arc4random);
UNUSED(getcontext);
UNUSED(makecontext);
UNUSED(obstack_vprintf);
UNUSED(res_nsearch);
UNUSED(setcontext);

char __libc_single_threaded;

/* libgcc has these only in old versions, which musl's loader does not look at. */
int __cpu_model[4];
void __cpu_indicator_init(void)
{
}

long __fdelt_chk(long fd)
{
    return fd / 64;
}

int getprotobyname_r(void)
{
    return ENOENT;
}

int pthread_rwlockattr_setkind_np(void)
{
    return 0;
}

int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                           struct timespec *until)
{
    struct timespec now, real;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &real);
    long long ns = (real.tv_sec + until->tv_sec - now.tv_sec) * 1000000000LL + real.tv_nsec +
                   until->tv_nsec - now.tv_nsec;
    return pthread_cond_timedwait(condition, lock,
                                  &(struct timespec){ns / 1000000000, ns % 1000000000});
}

/* Defines a checked function of printf's family, and its twin that takes a va_list. */
#define PRINTS(name, call, ...)                                        \
    int __v##name##_chk(__VA_ARGS__, const char *format, va_list list) \
    {                                                                  \
        return call;                                                   \
    }                                                                  \
    int __##name##_chk(__VA_ARGS__, const char *format, ...)           \
    {                                                                  \
        va_list list;                                                  \
        va_start(list, format);                                        \
        int size = call;                                               \
        va_end(list);                                                  \
        return size;                                                   \
    }

PRINTS(printf, vprintf(format, list), int flag)
PRINTS(fprintf, vfprintf(file, format, list), FILE *file, int flag)
PRINTS(asprintf, vasprintf(out, format, list), char **out, int flag)
PRINTS(sprintf, vsprintf(out, format, list), char *out, int flag, size_t room)
PRINTS(snprintf, vsnprintf(out, most, format, list), char *out, size_t most, int flag, size_t room)

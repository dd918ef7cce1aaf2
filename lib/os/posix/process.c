#include "lib/os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/os/fd.h"
#include "lib/os/thread.h"

/* Darwin's OPEN_MAX. It may refuse a higher limit, or take it and not honour it. */
#define DESCRIPTORS_MAX 10240

extern char **environ; /* NOLINT(readability-redundant-declaration): Darwin's headers lack it */

static sigset_t watched;
static int signal_pipe[2];

void process_raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max < DESCRIPTORS_MAX ? limit.rlim_max : DESCRIPTORS_MAX;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* Never runs. Without a handler, Darwin discards SIGCHLD, or one that was ignored, even while it is
 * blocked. */
static void keep(int number)
{
    (void)number;
}

/* A thread, as a handler would interrupt the calls of the others. */
static void *forward_signals(void *unused)
{
    for (int number;;) {
        if (sigwait(&watched, &number) == 0 && write(signal_pipe[1], &(char){(char)number}, 1) < 0)
            return unused;
    }
}

int process_signals_open(void)
{
    watched = thread_blocked_signals();
    pthread_sigmask(SIG_BLOCK, &watched, NULL);
    for (int number = 1; number < NSIG; number++) {
        if (sigismember(&watched, number) == 1)
            sigaction(number, &(struct sigaction){.sa_handler = keep}, NULL);
    }
    struct error error;
    if (!fd_pipe(signal_pipe) || fcntl(signal_pipe[0], F_SETFL, O_NONBLOCK) < 0)
        return -1;
    /* The caller gets a copy, so that its closing never breaks the pipe. */
    if (thread_start(NULL, "signals", forward_signals, NULL, &error))
        return fcntl(signal_pipe[0], F_DUPFD_CLOEXEC, 0);
    errno = error.number;
    return -1;
}

int process_signals_next(int fd)
{
    char number;
    return read(fd, &number, 1) == 1 ? number : 0;
}

char **process_environment(void)
{
    return environ;
}

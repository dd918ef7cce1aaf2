#include "lib/os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/text.h"

#define EXTRA_FD 3
#define EXIT_CANNOT_RUN 127

bool spawn_sibling(const char *name, char out[PATH_MAX])
{
    ssize_t size = readlink("/proc/self/exe", out, PATH_MAX);
    char *slash = size > 0 ? memrchr(out, '/', (size_t)size) : NULL;
    if (!slash)
        return false;
    errno = ENAMETOOLONG;
    return text_copy(slash + 1, (size_t)(out + PATH_MAX - slash - 1), name);
}

/* Each is first copied out of the way, as it may have one of the numbers being filled. */
static bool set_descriptors(int output, int extra)
{
    int null = open("/dev/null", O_RDWR);
    int sources[] = {null, output < 0 ? null : output, output < 0 ? null : output, extra};
    for (int fd = 0; fd <= EXTRA_FD; fd++)
        sources[fd] = fcntl(sources[fd], F_DUPFD, EXTRA_FD + 1);
    for (int fd = 0; fd <= EXTRA_FD; fd++) {
        if (sources[fd] < 0 || dup2(sources[fd], fd) < 0)
            return false;
    }
    closefrom(EXTRA_FD + 1);
    return true;
}

pid_t spawn_bound(char *const argv[], char *const environment[], int output, int extra)
{
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    sigset_t none;
    sigemptyset(&none);
    /* SIGKILL, because a service that hangs or is stopped would not act on another. The parent may
     * have gone before the request was made. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && setsid() >= 0 &&
        set_descriptors(output, extra) && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execve(argv[0], argv, environment);
    _exit(EXIT_CANNOT_RUN);
}

void spawn_die_with_parent(void)
{
    const char *text = getenv(SPAWN_PARENT_VARIABLE);
    uint64_t parent;
    if (text && text_number(text, 1, INT32_MAX, &parent) &&
        (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != (pid_t)parent))
        raise(SIGKILL);
    unsetenv(SPAWN_PARENT_VARIABLE);
}

bool spawn_detach(int extra)
{
    return setsid() >= 0 && chdir("/") == 0 && set_descriptors(-1, extra);
}

void spawn_await_exit(pid_t pid, int timeout_ms)
{
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (fd < 0)
        return;
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms);
    close(fd);
}

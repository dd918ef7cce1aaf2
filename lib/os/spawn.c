#include "lib/os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/os/fd.h"
#include "lib/os/spawn_binding.h"

#define EXIT_CANNOT_RUN 127

bool spawn_sibling(const char *name, char out[PATH_MAX])
{
    char *slash = spawn_own_path(out) ? strrchr(out, '/') : NULL;
    if (!slash)
        return false;
    errno = ENAMETOOLONG;
    return text_copy(slash + 1, (size_t)(out + PATH_MAX - slash - 1), name);
}

/* Each is first copied out of the way, as it may have one of the numbers being filled. Closing all
 * others also catches one that another thread had not yet marked close-on-exec. */
static bool set_descriptors(int output, int extra, int lifeline)
{
    int null = open("/dev/null", O_RDWR), count = SPAWN_LIFELINE_FD + (lifeline >= 0);
    int sources[] = {null, output < 0 ? null : output, output < 0 ? null : output, extra, lifeline};
    for (int fd = 0; fd < count; fd++)
        sources[fd] = fcntl(sources[fd], F_DUPFD, count);
    for (int fd = 0; fd < count; fd++) {
        if (sources[fd] < 0 || dup2(sources[fd], fd) < 0)
            return false;
    }
    fd_close_from(count);
    return true;
}

pid_t spawn_bound(char *const argv[], char *const environment[], int output, int extra)
{
    int lifeline;
    if (!spawn_binding_prepare(&lifeline))
        return -1;
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    sigset_t none;
    sigemptyset(&none);
    /* A handler of the parent's must not swallow a signal that comes before the exec. */
    signal(SIGTERM, SIG_DFL);
    /* The parent may have gone before the binding was made. */
    if (spawn_binding_enter() && getppid() == parent && set_descriptors(output, extra, lifeline) &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execve(argv[0], argv, environment);
    _exit(EXIT_CANNOT_RUN);
}

void spawn_die_with_parent(void)
{
    const char *text = getenv(SPAWN_PARENT_VARIABLE);
    uint64_t parent;
    if (text && text_number(text, 1, INT32_MAX, &parent) &&
        (!spawn_binding_resume() || getppid() != (pid_t)parent))
        raise(SIGKILL);
    unsetenv(SPAWN_PARENT_VARIABLE);
}

bool spawn_detach(int extra)
{
    return setsid() >= 0 && chdir("/") == 0 && set_descriptors(-1, extra, -1);
}

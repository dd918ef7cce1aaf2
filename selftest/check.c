#include "selftest/check.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"

#define CHECK_LIMIT_MS 20000
#define DETAILS_MAX 4096
#define DETAILS_FD 32 /* above those that a check replaces */

static enum check_result worst;

void check_note(enum check_result result, const char *format, ...)
{
    char text[512] = "; ";
    va_list args;
    va_start(args, format);
    vsnprintf(text + 2, sizeof text - 2, format, args);
    va_end(args);
    file_write_all(DETAILS_FD, text, strlen(text));
    worst = result > worst ? result : worst;
}

void check_fail(const char *claim)
{
    check_note(CHECK_FAILED, "not true: %s%s%s", claim, errno ? ": " : "",
               errno ? strerror(errno) : "");
}

void check_end(void)
{
    _exit((int)worst);
}

bool check_readable(int fd, int ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ms) == 1;
}

/* This uses nothing of lib/os, which is what is in doubt. */
const char *check_run(const struct check *check, enum check_result *result, struct arena *arena)
{
    int ends[2], status = 0;
    *result = CHECK_FAILED;
    fflush(stdout);
    pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child < 0)
        return arena_format(arena, "cannot start it: %s", strerror(errno));
    if (!child) {
        dup2(ends[1], DETAILS_FD);
        close(ends[0]);
        close(ends[1]);
        NEED(mkdir(check->name, 0700) == 0 && chdir(check->name) == 0);
        check->run(arena, &(struct error){0});
        check_end();
    }
    close(ends[1]);
    char *text = arena_alloc(arena, DETAILS_MAX + 1);
    struct clock_countdown countdown = clock_countdown(CHECK_LIMIT_MS);
    size_t size = 0;
    ssize_t got = 1;
    for (int wait; got > 0 && (wait = clock_countdown_step(&countdown));) {
        if (check_readable(ends[0], wait) &&
            (got = read(ends[0], text + size, DETAILS_MAX - size)) > 0)
            size += (size_t)got;
    }
    if (got > 0)
        kill(child, SIGKILL);
    waitpid(child, &status, 0);
    close(ends[0]);
    if (WIFEXITED(status) && WEXITSTATUS(status) <= CHECK_FAILED)
        *result = (enum check_result)WEXITSTATUS(status);
    else
        text = arena_format(arena, "%s; %s", text,
                            got > 0               ? "it hung"
                            : WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                                  : "it ended early");
    return *text ? text + 2 : "";
}

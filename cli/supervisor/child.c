#include "cli/supervisor/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/arena.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/daemon/notify.h"
#include "lib/os/fd.h"
#include "lib/os/message_socket.h"
#include "lib/os/process.h"
#include "lib/os/spawn.h"

#define WAIT_STEP_MS 2
#define LAST_READS 64 /* more than a pipe holds */

static char **make_environment(struct arena *arena)
{
    char **inherited = process_environment();
    size_t count = 0;
    while (inherited[count])
        count++;
    char **environment = arena_alloc(arena, (count + 4) * sizeof *environment);
    environment[0] = arena_format(arena, NOTIFY_FD_VARIABLE "=%d", NOTIFY_FD);
    environment[1] = arena_format(arena, NOTIFY_WATCHDOG_VARIABLE "=%d",
                                  RESTART_TICK_MS * RESTART_HUNG_TICKS * 1000);
    environment[2] = arena_format(arena, SPAWN_PARENT_VARIABLE "=%d", getpid());
    memcpy(environment + 3, inherited, count * sizeof *environment);
    return environment;
}

static bool spawn(struct child *child, const struct home *home, int output, int notices)
{
    struct arena arena = {0};
    char program[PATH_MAX] = "";
    char *argv[] = {program, *home->root ? "--home" : NULL, arena_text(&arena, home->root), NULL};
    pid_t pid = -1;
    if (spawn_sibling(arena_format(&arena, "fourwire-%s", child->name), program) &&
        access(program, X_OK) == 0)
        pid = spawn_bound(argv, make_environment(&arena), output, notices);
    if (pid < 0)
        error_system(&child->end, "cannot run %s", program);
    else
        child->pid = pid;
    arena_free(&arena);
    return pid > 0;
}

static void close_end(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

bool child_start(struct child *child, const struct home *home)
{
    int output[2] = {-1, -1}, notices[2] = {-1, -1};
    child->end = (struct error){0};
    restart_started(&child->restart, clock_ms());
    bool ok = (fd_pipe(output) && fcntl(output[0], F_SETFL, O_NONBLOCK) == 0 &&
               message_socket_pair(notices, false)) ||
              error_system(&child->end, "cannot make a pipe");
    ok = ok && spawn(child, home, output[1], notices[1]);
    close_end(&output[1]);
    close_end(&notices[1]);
    child->output = output[0];
    child->notices = notices[0];
    if (!ok)
        child_close(child);
    return ok;
}

void child_close(struct child *child)
{
    close_end(&child->output);
    close_end(&child->notices);
}

/* Output that is not a log line, such as a library's message before it aborts, is made one. */
static void end_line(struct child *child)
{
    char *line = child->line;
    size_t size = child->line_size;
    child->line_size = 0;
    line[size] = '\0';
    if (logs_is_from(line, child->name)) {
        memcpy(line + size, "\n", 2);
        logs_add(child->log, line);
    } else if (size) {
        struct arena arena = {0};
        line[LOG_TEXT_MAX] = '\0';
        logs_add(child->log, log_format(&arena, child->name, LOG_LEVEL_ERROR, line));
        arena_free(&arena);
    }
}

static ssize_t read_some_output(struct child *child)
{
    char bytes[16384];
    ssize_t got = read(child->output, bytes, sizeof bytes);
    for (ssize_t i = 0; i < got; i++) {
        if (bytes[i] != '\n')
            child->line[child->line_size++] = bytes[i];
        if (bytes[i] == '\n' || child->line_size == CHILD_LINE_MAX - 1)
            end_line(child);
    }
    return got;
}

bool child_read_output(struct child *child)
{
    return read_some_output(child) != 0;
}

bool child_read_notices(struct child *child)
{
    enum notify_kind kind;
    while ((kind = notify_receive(child->notices, &child->end)) >= NOTIFY_KIND_READY) {
        restart_heard(&child->restart);
        child->ready |= kind == NOTIFY_KIND_READY;
    }
    return kind != NOTIFY_KIND_CLOSED;
}

static void describe_exit(struct child *child, int status)
{
    struct error *end = &child->end;
    if (end->fault && WIFEXITED(status) && WEXITSTATUS(status) == FAULT_USAGE)
        end->fault = FAULT_USAGE;
    else if (!end->fault && WIFSIGNALED(status))
        error_set(end, FAULT_FAILED, "ended by signal %d (%s)", WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
    else if (!end->fault)
        error_set(end, FAULT_FAILED, "exited with code %d", WEXITSTATUS(status));
}

static bool reap(struct child *child, int *status)
{
    if (!child->pid || waitpid(child->pid, status, WNOHANG) != child->pid)
        return false;
    for (int i = 0; i < LAST_READS && read_some_output(child) > 0; i++)
        continue;
    end_line(child);
    child_read_notices(child);
    describe_exit(child, *status);
    child->pid = 0;
    child->ready = false;
    return true;
}

bool child_reap(struct child *child)
{
    int status;
    return reap(child, &status);
}

static void wait_a_step(struct child *child)
{
    struct pollfd fds[] = {{.fd = child->output, .events = POLLIN},
                           {.fd = child->notices, .events = POLLIN}};
    poll(fds, 2, WAIT_STEP_MS);
    bool has_output = child_read_output(child), has_notices = child_read_notices(child);
    if (!has_output || !has_notices)
        clock_sleep_ms(1); /* a closed descriptor is always readable */
}

bool child_await_ready(struct child *child)
{
    int limit_ms = RESTART_START_TICKS * RESTART_TICK_MS;
    struct clock_countdown countdown = clock_countdown(limit_ms);
    while (!child->ready && !child_reap(child)) {
        if (!clock_countdown_step(&countdown))
            return error_set(&child->end, FAULT_FAILED, "not ready after %d s", limit_ms / 1000);
        wait_a_step(child);
    }
    return child->ready;
}

static bool await_end(struct child *child, int *status)
{
    struct clock_countdown countdown = clock_countdown(CHILD_STOP_MS);
    while (clock_countdown_step(&countdown)) {
        if (reap(child, status))
            return true;
        wait_a_step(child);
    }
    return false;
}

void child_stop(struct child *child)
{
    int status = 0;
    if (!child->pid)
        return;
    kill(child->pid, SIGTERM);
    kill(child->pid, SIGCONT);
    if (!await_end(child, &status)) {
        log_warn("%s did not stop within %d s: killing it", child->name, CHILD_STOP_MS / 1000);
        kill(child->pid, SIGKILL);
        if (!await_end(child, &status))
            log_error("%s is stuck in the kernel, as process %d", child->name, child->pid);
    } else if (status != 0 && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM)) {
        log_warn("%s did not stop cleanly: %s", child->name, child->end.text);
    }
}

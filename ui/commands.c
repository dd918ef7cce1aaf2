#include "ui/commands.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/ipc/page_command.h"
#include "lib/os/fd.h"
#include "lib/os/process.h"
#include "lib/os/spawn.h"

#define SILENCE_MS 1000 /* only a write shows that the browser has gone */
#define STOP_MS 12000   /* a cancelled job takes up to 10 s to make what it has durable */
#define EXIT_BY_SIGNAL 128

struct command {
    struct commands *commands;
    uint64_t id;
    pid_t pid; /* 0 once it has been waited for */
    int input, output;
    bool in_line; /* the last byte given out was not a newline */
    char own[64]; /* a line of ours that has yet to be given out */
};

static int spawn_with(const struct home *home, int input, int output, pid_t *pid)
{
    char program[PATH_MAX];
    if (!spawn_sibling("fourwire", program))
        return errno;
    char *const argv[] = {program, PAGE_COMMAND, *home->root ? "--home" : NULL, (char *)home->root,
                          NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    sigset_t blocked, usual;
    sigemptyset(&blocked);
    sigemptyset(&usual);
    sigaddset(&usual, SIGPIPE);
    sigaddset(&usual, SIGTERM);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setsigdefault(&attributes, &usual);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int failure = posix_spawn(pid, program, &actions, &attributes, argv, process_environment());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static void close_open(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static bool spawn(struct command *command, struct error *error)
{
    int input[2] = {-1, -1}, output[2] = {-1, -1};
    int failure = fd_pipe(input) && fd_pipe(output)
                      ? spawn_with(command->commands->home, input[0], output[1], &command->pid)
                      : errno;
    close_open(&input[0]);
    close_open(&output[1]);
    command->input = input[1];
    command->output = output[0];
    if (!failure)
        return true;
    command->pid = 0;
    errno = failure;
    return error_system(error, "cannot run `fourwire`");
}

static bool enter(struct command *command, struct error *error)
{
    struct commands *commands = command->commands;
    pthread_mutex_lock(&commands->lock);
    size_t place = 0;
    while (place < COMMANDS_MAX && commands->running[place])
        place++;
    bool ok = place < COMMANDS_MAX && !commands->stopped
                  ? spawn(command, error)
                  : error_fail(error, CAUSE_LIMIT,
                               "the page is at its limit of %d commands at once", COMMANDS_MAX);
    if (ok) {
        commands->running[place] = command;
        command->id = ++commands->last_id;
    }
    pthread_mutex_unlock(&commands->lock);
    return ok;
}

/* Leaves the table first, so that no signal goes to a process id that is free again. */
static int collect(struct command *command)
{
    struct commands *commands = command->commands;
    pthread_mutex_lock(&commands->lock);
    for (size_t i = 0; i < COMMANDS_MAX; i++) {
        if (commands->running[i] == command)
            commands->running[i] = NULL;
    }
    pthread_mutex_unlock(&commands->lock);
    int status = 0;
    pid_t ended = waitpid(command->pid, &status, 0);
    command->pid = 0;
    if (ended < 0)
        return FAULT_FAILED;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_BY_SIGNAL + WTERMSIG(status);
}

struct command *commands_start(struct commands *commands, struct blob words, struct blob input,
                               uint64_t more, struct error *error)
{
    struct command *command = memory_zeroed(sizeof *command);
    *command = (struct command){.commands = commands, .input = -1, .output = -1};
    if (!enter(command, error)) {
        commands_end(command);
        return NULL;
    }
    snprintf(command->own, sizeof command->own, "{\"event\":\"started\",\"id\":%" PRIu64 "}\n",
             command->id);
    int fd = commands_take_input(commands, command->id);
    struct page_command_header header = {words.size, input.size + more};
    /* If the command has ended, its output says why. */
    if (file_write_all(fd, &header, sizeof header) && file_write_all(fd, words.data, words.size) &&
        file_write_all(fd, input.data, input.size) && more) {
        pthread_mutex_lock(&commands->lock);
        command->input = fd;
        pthread_mutex_unlock(&commands->lock);
    } else {
        close_open(&fd);
    }
    return command;
}

size_t commands_read(struct command *command, char *out, size_t size)
{
    while (!*command->own && command->pid) {
        if (!fd_await(command->output, false, SILENCE_MS)) {
            text_copy(command->own, sizeof command->own, command->in_line ? "" : "\n");
            continue;
        }
        ssize_t got = read(command->output, out, size);
        if (got > 0) {
            command->in_line = out[got - 1] != '\n';
            return (size_t)got;
        }
        if (!got || errno != EINTR)
            snprintf(command->own, sizeof command->own, "\n{\"event\":\"exit\",\"code\":%d}\n",
                     collect(command));
    }
    size_t length = strlen(command->own), given = length < size ? length : size;
    memcpy(out, command->own, given);
    memmove(command->own, command->own + given, length - given + 1);
    return given;
}

void commands_end(struct command *command)
{
    if (command->pid) {
        kill(command->pid, SIGTERM);
        close_open(&command->output);
        spawn_await_exit(command->pid, STOP_MS);
        kill(command->pid, SIGKILL);
        collect(command);
    }
    close_open(&command->input);
    close_open(&command->output);
    free(command);
}

int commands_take_input(struct commands *commands, uint64_t id)
{
    int fd = -1;
    pthread_mutex_lock(&commands->lock);
    for (size_t i = 0; i < COMMANDS_MAX; i++) {
        struct command *command = commands->running[i];
        if (command && command->id == id) {
            fd = command->input;
            command->input = -1;
        }
    }
    pthread_mutex_unlock(&commands->lock);
    return fd;
}

void commands_stop(struct commands *commands)
{
    pthread_mutex_lock(&commands->lock);
    commands->stopped = true;
    for (size_t i = 0; i < COMMANDS_MAX; i++) {
        if (commands->running[i])
            kill(commands->running[i]->pid, SIGTERM);
    }
    pthread_mutex_unlock(&commands->lock);
}

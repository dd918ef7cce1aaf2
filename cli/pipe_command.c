#include "cli/pipe_command.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/os/fd.h"
#include "lib/os/process.h"
#include "lib/os/spawn.h"

#define EXIT_MS 2000

static void end_data(struct pipe_command *command)
{
    if (command->ends[1] >= 0)
        close(command->ends[1]);
    command->ends[1] = -1;
}

bool pipe_command_open(struct pipe_command *command, const char *line, struct error *error)
{
    *command = (struct pipe_command){.line = line};
    if (!fd_pipe(command->ends))
        return error_system(error, "cannot make a pipe for --command");
    if (!line)
        end_data(command);
    return true;
}

/* It stays in our process group, so it can ask for a password, and Ctrl-C and Ctrl-Z reach it. */
static bool start(struct pipe_command *command, struct error *error)
{
    /* If our caller ignores this, so do we, and the exit status would be thrown away. */
    signal(SIGCHLD, SIG_DFL);
    char *const argv[] = {"sh", "-c", "--", (char *)command->line, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, command->ends[1], STDOUT_FILENO);
    int failure =
        posix_spawn(&command->pid, "/bin/sh", &actions, NULL, argv, process_environment());
    posix_spawn_file_actions_destroy(&actions);
    if (!failure)
        return true;
    command->pid = 0;
    return error_fail(error, CAUSE_COMMAND_FAILED, "cannot run --command: %s", strerror(failure));
}

bool pipe_command_poll(struct pipe_command *command, struct error *error)
{
    if (command->ends[1] < 0)
        return true;
    if (!command->pid)
        return start(command, error);
    int status;
    pid_t ended = waitpid(command->pid, &status, WNOHANG);
    if (!ended)
        return true;
    command->pid = 0;
    if (ended < 0)
        return error_system(error, "cannot learn how --command ended");
    if (WIFSIGNALED(status))
        return error_fail(error, CAUSE_COMMAND_FAILED,
                          "the command was killed by signal %d (%s), so its output was not kept",
                          WTERMSIG(status), strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status))
        return error_fail(error, CAUSE_COMMAND_FAILED,
                          "the command exited with status %d, so its output was not kept",
                          WEXITSTATUS(status));
    end_data(command);
    return true;
}

void pipe_command_close(struct pipe_command *command)
{
    if (command->pid)
        kill(command->pid, SIGTERM);
    close(command->ends[0]);
    end_data(command);
    if (command->pid)
        spawn_await_exit(command->pid, EXIT_MS);
}

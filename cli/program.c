#include "cli/program.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/daemon/stack.h"
#include "lib/os/fd.h"
#include "lib/os/process.h"
#include "lib/os/spawn.h"

#define OUTPUT_MAX (4 << 20)

static const char *read_all(int fd, struct arena *arena)
{
    char *text = arena_alloc(arena, OUTPUT_MAX + 1);
    size_t size = 0;
    for (ssize_t got; (got = read(fd, text + size, OUTPUT_MAX - size)) > 0;)
        size += (size_t)got;
    return text;
}

const char *program_run(const char *const *argv, struct arena *arena, struct error *error)
{
    int ends[2], status = 0;
    pid_t child;
    if (!fd_pipe(ends)) {
        error_system(error, "cannot make a pipe");
        return NULL;
    }
    signal(SIGCHLD, SIG_DFL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    int failure =
        posix_spawnp(&child, *argv, &actions, NULL, (char *const *)argv, process_environment());
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    const char *output = read_all(ends[0], arena), *line = *argv;
    close(ends[0]);
    if (!failure && waitpid(child, &status, 0) == child && status == 0)
        return output;
    while (*++argv)
        line = arena_format(arena, "%s %s", line, *argv);
    error_fail(error, CAUSE_COMMAND_FAILED, "`%s` failed: %.*s", line,
               failure ? ERROR_TEXT_MAX : (int)strcspn(output, "\n"),
               failure ? strerror(failure) : output);
    return NULL;
}

bool program_run_own(struct invocation *self, const char *command, const char *option)
{
    char program[PATH_MAX];
    if (!spawn_sibling("fourwire", program))
        return error_system(&self->error, "cannot find this program's own file");
    const char *const usual[] = {program, command, option, NULL};
    const char *const elsewhere[] = {program, "--home", self->home.root, command, option, NULL};
    return program_run(*self->home.root ? elsewhere : usual, &self->arena, &self->error);
}

bool program_start_node(struct invocation *self)
{
    struct ipc_caller caller;
    if (command_caller(self, &caller)) {
        if (ipc_instance(caller.ipc, STACK_SUPERVISOR))
            return true;
        for (size_t i = 0; i < STACK_MESH; i++) {
            if (ipc_instance(caller.ipc, stack_services[i]))
                return true;
        }
    }
    if (!program_run_own(self, "up", "--detach"))
        return false;
    if (!self->json)
        command_warn("started this node; `fourwire service install` starts it at each login");
    return true;
}

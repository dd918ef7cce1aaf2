#include "cli/copy_ends.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/job_client.h"
#include "cli/location.h"
#include "lib/node/ends.h"
#include "proto/job.h"

static bool read_pipe_name(struct invocation *self, struct msg_job_request *request)
{
    const char *name = command_value(self, "name");
    const char *line = command_value(self, "command");
    if (line && !line[strspn(line, " \t\r\n")])
        return error_set(&self->error, FAULT_USAGE, "--command is empty");
    if (!name)
        return error_set(&self->error, FAULT_USAGE,
                         "%s needs a name to arrive under; add --name NAME",
                         line ? "a command's output" : "standard input");
    if (!*name || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
        strlen(name) > NAME_MAX)
        return error_set(&self->error, FAULT_USAGE,
                         "--name needs a file name of up to %d bytes with no folder, not '%s'; a "
                         "folder goes after PEER:",
                         NAME_MAX, name);
    /* The next file that this process opens would take its number, and be sent. */
    if (!line && fcntl(STDIN_FILENO, F_GETFD) < 0)
        return error_set(&self->error, FAULT_USAGE, "standard input is closed");
    request->name = name;
    request->pipe = true;
    return location_check_visible(name, "--name", &self->error);
}

/* Empties `typed` if the source is a pipe. */
static bool read_pipe(struct invocation *self, struct strings *typed,
                      struct msg_job_request *request)
{
    if (!typed->count || (typed->count == 1 && strcmp(typed->items[0], "-") == 0)) {
        typed->count = 0;
        return read_pipe_name(self, request);
    }
    if (command_flag(self, "command"))
        return error_set(&self->error, FAULT_USAGE,
                         "--command must be the only source, but there is '%.200s' too; put the "
                         "whole command in quotes",
                         typed->items[0]);
    for (size_t i = 0; i < typed->count; i++) {
        if (strcmp(typed->items[i], "-") == 0)
            return error_set(&self->error, FAULT_USAGE, "standard input must be the only source");
    }
    return !command_flag(self, "name") ||
           error_set(&self->error, FAULT_USAGE,
                     "--name is only for standard input (-) or --command");
}

static bool check_dashes(struct invocation *self)
{
    for (size_t i = 0; i < self->arguments.count; i++) {
        if (!location_check_dash(self->arguments.items[i], &self->error))
            return false;
    }
    return true;
}

bool copy_ends_read(struct invocation *self, bool fetching, struct msg_job_request *request)
{
    size_t last = self->arguments.count - 1;
    struct ends ends = {.home = &self->home,
                        .sources = {self->arguments.items, last},
                        .destination = self->arguments.items[last],
                        .fetching = fetching};
    if (fetching && strcmp(ends.destination, "-") == 0) {
        request->pipe = true;
        ends.destination = NULL;
        self->out = stderr;
    }
    return check_dashes(self) && (fetching || read_pipe(self, &ends.sources, request)) &&
           ends_read(&ends, request, &self->arena, &self->error);
}

static bool check_options(struct invocation *self, const struct msg_job_request *request)
{
    if (*request->from_peer && request->receipt && *request->receipt)
        return error_set(&self->error, FAULT_USAGE,
                         "--receipt needs one end on this machine; --verify works between peers");
    return !request->options.verify || !request->pipe ||
           job_action(request->action) != ACTION_GET ||
           error_set(&self->error, FAULT_USAGE, "--verify cannot read standard output back");
}

static bool check_sources_exist(struct invocation *self, struct strings paths)
{
    for (size_t i = 0; i < paths.count; i++) {
        if (lstat(paths.items[i], &(struct stat){0}) < 0) {
            self->failed_path = self->arguments.items[i];
            return error_system(&self->error, "nothing was sent: cannot find %s on this machine",
                                self->failed_path);
        }
    }
    return true;
}

bool copy_ends_check(struct invocation *self, struct msg_job_request *request)
{
    return check_options(self, request) && job_client_check_node(self, request) &&
           (job_action(request->action) == ACTION_GET || check_sources_exist(self, request->local));
}

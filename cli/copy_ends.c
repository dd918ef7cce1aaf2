#include "cli/copy_ends.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/location.h"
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

static bool read_sources(struct invocation *self, struct msg_job_request *request)
{
    struct strings typed = {self->arguments.items, self->arguments.count - 1};
    if (!typed.count || (typed.count == 1 && strcmp(typed.items[0], "-") == 0))
        return read_pipe_name(self, request);
    if (command_flag(self, "command"))
        return error_set(&self->error, FAULT_USAGE,
                         "--command must be the only source, but there is '%.200s' too; put the "
                         "whole command in quotes",
                         typed.items[0]);
    if (typed.count > LIMIT_SOURCES)
        return error_set(&self->error, FAULT_USAGE,
                         "over the limit of %d sources; send the folder that holds them",
                         LIMIT_SOURCES);
    const char **paths = arena_alloc(&self->arena, typed.count * sizeof *paths);
    request->local = (struct strings){paths, typed.count};
    for (size_t i = 0; i < typed.count; i++) {
        if (strcmp(typed.items[i], "-") == 0)
            return error_set(&self->error, FAULT_USAGE, "standard input must be the only source");
        if (!location_source(typed.items[i], &paths[i], &self->arena, &self->error))
            return false;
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

bool copy_ends_check_sources(struct invocation *self, struct strings paths)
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

bool copy_ends_read_send(struct invocation *self, struct msg_job_request *request)
{
    request->action = job_action_name(ACTION_SEND);
    return check_dashes(self) &&
           location_split(self->arguments.items[self->arguments.count - 1], &request->peer,
                          &request->remote, &self->arena, &self->error) &&
           location_check_visible(request->remote, "the destination", &self->error) &&
           read_sources(self, request);
}

static bool read_destination(struct invocation *self, struct msg_job_request *request)
{
    const char **path = arena_alloc(&self->arena, sizeof *path);
    request->local = (struct strings){path, 1};
    return location_folder(self->arguments.items[1], path, &self->arena, &self->error);
}

bool copy_ends_read_get(struct invocation *self, struct msg_job_request *request)
{
    request->action = job_action_name(ACTION_GET);
    request->pipe = strcmp(self->arguments.items[1], "-") == 0;
    if (request->pipe)
        self->out = stderr;
    if (!check_dashes(self) || !location_split(self->arguments.items[0], &request->peer,
                                               &request->remote, &self->arena, &self->error))
        return false;
    if (!*request->remote)
        return error_set(&self->error, FAULT_USAGE,
                         "name what to get, as %s:SHARE/PATH; `fourwire ls %s:` lists the shares",
                         request->peer, request->peer);
    return request->pipe || read_destination(self, request);
}

/* `send` and `get`: from the command line to a job's request. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/job_client.h"
#include "cli/location.h"
#include "cli/report.h"
#include "cli/units.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "proto/job.h"

/* `get` has all but the first two. */
static const struct command_option options[] = {
    {.name = "name",
     .value = "NAME",
     .help = "The name under which standard input or a command's output arrives"},
    {.name = "command",
     .value = "COMMAND",
     .help = "Send this shell command's output, which is kept only if it exits 0",
     .replaces_argument = true},
    {.name = "overwrite", .help = "Replace files that differ, moving only the changed blocks"},
    {.name = "checksum", .letter = 'c', .help = "Compare by content, not by size and time"},
    {.name = "exclude", .value = "GLOB", .help = "Leave out what matches; may be repeated"},
    {.name = "dry-run", .letter = 'n', .help = "List what would be copied, and change nothing"},
    {.name = "bond", .help = "Use every working physical wire at once"},
    {.name = "limit", .value = "RATE", .help = "At most so many bytes a second, such as 50M"},
    {.name = "streams", .value = "N", .help = "Streams on each wire; a spinning disk wants 1 or 2"},
    {.name = "retry",
     .value = "TIME",
     .help = "How long to wait for a wire, at the start or later, such as 2h"},
    {.name = "receipt",
     .value = "FILE",
     .help =
         "Compare by content, and write a list here that `xxhsum -c` accepts at the destination",
     .offer = OFFER_FILES},
    {.name = "receipt-sha256", .help = "Make that list for `sha256sum -c` instead"},
    {.name = "quiet", .letter = 'q', .help = "Show only errors and warnings"},
    {0}};

static bool read_retry(struct invocation *self, struct msg_job_request *request)
{
    struct config *config = config_load(&self->home, &self->error);
    if (!config)
        return false;
    request->retry = config->retry;
    config_release(config);
    const char *retry = command_value(self, "retry");
    if (retry && !text_parse_duration(retry, &request->retry))
        return error_set(&self->error, FAULT_USAGE,
                         "--retry needs a time like " DURATION_EXAMPLES ", not '%s'", retry);
    if (retry)
        request->start_ms = request->retry ? request->retry * 1000 : 1;
    return true;
}

static bool read_receipt(struct invocation *self, struct msg_job_request *request)
{
    const char *receipt = command_value(self, "receipt");
    request->receipt_sha256 = command_flag(self, "receipt-sha256");
    if (receipt && strcmp(receipt, "-") == 0)
        return error_set(&self->error, FAULT_USAGE, "--receipt needs a file, not '-'");
    if (receipt)
        return location_check_visible(receipt, "the receipt", &self->error) &&
               location_absolute(receipt, &request->receipt, &self->arena, &self->error);
    return !request->receipt_sha256 ||
           error_set(&self->error, FAULT_USAGE, "--receipt-sha256 needs --receipt FILE");
}

static bool read_options(struct invocation *self, struct msg_job_request *request)
{
    request->overwrite = command_flag(self, "overwrite");
    request->checksum = command_flag(self, "checksum");
    request->dry_run = command_flag(self, "dry-run");
    request->bond = command_flag(self, "bond");
    mode_t mask = umask(0);
    umask(mask);
    request->mode = 0666 & ~mask;
    request->exclude = command_values(self, "exclude");
    char here[LIMIT_PATH + 1];
    if (request->exclude.count && getcwd(here, sizeof here))
        request->cwd = arena_text(&self->arena, here);
    if (request->exclude.count > LIMIT_EXCLUDES)
        return error_set(&self->error, FAULT_USAGE, "--exclude may be given at most %d times",
                         LIMIT_EXCLUDES);
    for (size_t i = 0; i < request->exclude.count; i++) {
        /* The Finder's file for a folder's icon really does end in a carriage return. */
        const char *glob = request->exclude.items[i];
        if (!strstr(glob, "Icon\r") && !location_check_visible(glob, "--exclude", &self->error))
            return false;
    }
    const char *limit = command_value(self, "limit");
    if (limit && !units_parse_bytes(limit, &request->limit))
        return error_set(&self->error, FAULT_USAGE,
                         "--limit needs bytes a second, like 500K, 50M or 1.5G, not '%s'", limit);
    return command_number(self, "streams", 1, LIMIT_STREAMS, &request->streams) &&
           read_receipt(self, request) && read_retry(self, request);
}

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

static bool run_send(struct invocation *self)
{
    struct msg_job_request request = {.action = job_action_name(ACTION_SEND)};
    if (!check_dashes(self) ||
        !location_split(self->arguments.items[self->arguments.count - 1], &request.peer,
                        &request.remote, &self->arena, &self->error) ||
        !location_check_visible(request.remote, "the destination", &self->error) ||
        !read_sources(self, &request) || !read_options(self, &request) ||
        !job_client_check_node(self, &request) || !check_sources_exist(self, request.local))
        return false;
    const char *line = command_value(self, "command");
    bool quiet = command_flag(self, "quiet");
    if (!line)
        return report_run(self, &request, request.pipe ? STDIN_FILENO : -1, NULL, quiet);
    struct pipe_command command;
    if (!pipe_command_open(&command, request.dry_run ? NULL : line, &self->error))
        return false;
    bool ok = report_run(self, &request, command.ends[0], &command, quiet);
    pipe_command_close(&command);
    return ok;
}

static bool check_globs_fit(struct invocation *self, struct strings globs)
{
    size_t bytes = 0;
    for (size_t i = 0; i < globs.count; i++)
        bytes += strlen(globs.items[i]);
    return bytes <= LIMIT_EXCLUDE_BYTES ||
           error_set(&self->error, FAULT_USAGE, "the --exclude globs may add up to %d KiB at most",
                     LIMIT_EXCLUDE_BYTES >> 10);
}

static bool read_destination(struct invocation *self, struct msg_job_request *request)
{
    const char **path = arena_alloc(&self->arena, sizeof *path);
    request->local = (struct strings){path, 1};
    return location_folder(self->arguments.items[1], path, &self->arena, &self->error);
}

static bool run_get(struct invocation *self)
{
    struct msg_job_request request = {.action = job_action_name(ACTION_GET),
                                      .pipe = strcmp(self->arguments.items[1], "-") == 0};
    if (request.pipe)
        self->out = stderr;
    if (!check_dashes(self) || !location_split(self->arguments.items[0], &request.peer,
                                               &request.remote, &self->arena, &self->error))
        return false;
    if (!*request.remote)
        return error_set(&self->error, FAULT_USAGE,
                         "name what to get, as %s:SHARE/PATH; `fourwire ls %s:` lists the shares",
                         request.peer, request.peer);
    return (request.pipe || read_destination(self, &request)) && read_options(self, &request) &&
           check_globs_fit(self, request.exclude) &&
           report_run(self, &request, request.pipe ? STDOUT_FILENO : -1, NULL,
                      command_flag(self, "quiet"));
}

const struct command command_send = {
    .name = "send",
    .arguments = "SRC... PEER:[DIR]",
    .summary = "Copy files and folders to a peer",
    .details = "A file or folder x arrives as DIR/x in the peer's inbox, or in a writable share if "
               "DIR begins with that share's name. A SRC of - is standard input, and needs --name. "
               "With --command there is no SRC.\n"
               "Each file is verified and on disk before it gets its name. One that is already "
               "there is skipped, and one that differs is left alone without --overwrite. If the "
               "job is interrupted, the same command resumes it.",
    .examples = "fourwire send footage nas:\n"
                "fourwire send --exclude '*.tmp' --receipt card.xxh /media/card nas:shoots/june\n"
                "fourwire send --name db.sql --command 'pg_dump db' nas:backups",
    .least = 2,
    .most = COMMAND_ANY,
    .offer = OFFER_FILES | OFFER_REMOTES,
    .options = options,
    .run = run_send,
    .explain = report_explain,
};

const struct command command_get = {
    .name = "get",
    .arguments = "PEER:SHARE/PATH DEST",
    .summary = "Copy a file or folder from a peer's share",
    .details = "A file or folder x arrives as DEST/x. A DEST of - writes one file to standard "
               "output, and everything else then goes to standard error.\n"
               "Files are verified, skipped and resumed as with `send`.",
    .examples = "fourwire get nas:footage/june .\n"
                "fourwire get nas:backups/project.tar - | tar x",
    .least = 2,
    .most = 2,
    .offer = OFFER_FOLDERS | OFFER_REMOTES,
    .options = options + 2,
    .run = run_get,
    .explain = report_explain,
};

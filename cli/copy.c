/* `send` and `get`: from the command line to a job's request. */
#include <unistd.h>

#include "cli/copy_ends.h"
#include "cli/copy_options.h"
#include "cli/job_client.h"
#include "cli/report.h"

static bool run_send(struct invocation *self)
{
    struct msg_job_request request = {0};
    if (!copy_ends_read_send(self, &request) || !copy_options_read(self, &request) ||
        !job_client_check_node(self, &request) || !copy_ends_check_sources(self, request.local))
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

static bool run_get(struct invocation *self)
{
    struct msg_job_request request = {0};
    return copy_ends_read_get(self, &request) && copy_options_read(self, &request) &&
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
    .options = copy_options_table,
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
    .options = copy_options_table + COPY_OPTIONS_SEND_ONLY,
    .run = run_get,
    .explain = report_explain,
};

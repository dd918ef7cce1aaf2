/* `send` and `get`: from the command line to a job's request. */
#include <unistd.h>

#include "cli/copy_ends.h"
#include "cli/copy_options.h"
#include "cli/habits.h"
#include "cli/job_client.h"
#include "cli/report.h"
#include "proto/job.h"

static bool run_job(struct invocation *self, struct msg_job_request *request, const char *line)
{
    bool quiet = command_flag(self, "quiet");
    int pipe = job_action(request->action) == ACTION_GET ? STDOUT_FILENO : STDIN_FILENO;
    if (command_flag(self, "detach"))
        return job_client_detach(self, request);
    if (!line)
        return report_run(self, request, request->pipe ? pipe : -1, NULL, quiet);
    struct pipe_command command;
    if (!pipe_command_open(&command, request->dry_run ? NULL : line, &self->error))
        return false;
    bool ok = report_run(self, request, command.ends[0], &command, quiet);
    pipe_command_close(&command);
    return ok;
}

static bool run_copy(struct invocation *self, bool fetching)
{
    struct msg_job_request request = {0};
    return habits_check_places(self) && copy_ends_read(self, fetching, &request) &&
           copy_options_read(self, &request) && copy_ends_check(self, &request) &&
           run_job(self, &request, fetching ? NULL : command_value(self, "command"));
}

static bool run_send(struct invocation *self)
{
    return run_copy(self, false);
}

static bool run_get(struct invocation *self)
{
    return run_copy(self, true);
}

const struct command command_send = {
    .name = "send",
    .arguments = "SRC... PEER:[DIR]",
    .summary = "Copy files and folders to a peer, or to a local folder",
    .details = "A file or folder x arrives as DIR/x in the peer's inbox, or in a writable share if "
               "DIR begins with that share's name. A SRC of - is standard input, and needs --name. "
               "With --command there is no SRC. The destination may also be a folder on this "
               "machine, written with a /, and the sources may be on another peer.\n"
               "Each file is verified and on disk before it gets its name. One that is already "
               "there is skipped, and one that differs is left alone without --overwrite. If the "
               "job is interrupted, the same command resumes it.",
    .examples = "fourwire send footage nas:\n"
                "fourwire send --verify footage /Volumes/SSD\n"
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
    .arguments = "PEER:SHARE/PATH... DEST",
    .summary = "Copy files and folders from a peer's shares",
    .details = "A file or folder x arrives as DEST/x. A PATH may be a glob, in quotes. A DEST of - "
               "writes one file to standard "
               "output, and everything else then goes to standard error.\n"
               "Files are verified, skipped and resumed as with `send`.",
    .examples = "fourwire get nas:footage/june .\n"
                "fourwire get 'nas:footage/*.mov' clips\n"
                "fourwire get nas:backups/project.tar - | tar x",
    .least = 2,
    .most = COMMAND_ANY,
    .offer = OFFER_FOLDERS | OFFER_REMOTES,
    .options = copy_options_table + COPY_OPTIONS_SEND_ONLY,
    .run = run_get,
    .explain = report_explain,
};

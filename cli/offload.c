/* `offload` and `verify`: from the command line to a job's request. */
#include <string.h>
#include <sys/stat.h>

#include "cli/copy_options.h"
#include "cli/job_client.h"
#include "cli/location.h"
#include "cli/report.h"
#include "lib/node/ends.h"
#include "lib/node/sources_digest.h"
#include "proto/job.h"

#define SHARED_OPTIONS                                                                         \
    {.name = "retry",                                                                          \
     .value = "TIME",                                                                          \
     .help = "How long to wait for a peer, at the start or later, such as 2h"},                \
        {.name = "detach", .help = "Let the node keep the job, and return at once"},           \
    {                                                                                          \
        .name = "quiet", .letter = 'q', .help = "Show only errors, warnings and the last line" \
    }

static const struct command_option offload_options[] = {
    {.name = "to",
     .value = "DEST",
     .help = "PEER:[DIR] or a local folder; give it once for each copy",
     .offer = OFFER_FOLDERS | OFFER_REMOTES},
    {.name = "as",
     .value = "NAME",
     .help = "The name under which the card arrives, in place of its own"},
    {.name = "hash", .value = "KIND", .help = "xxh128 (the default), xxh64, xxh3, md5, sha1 or c4"},
    {.name = "reread-source", .help = "Read the card a second time, to catch a bad reader"},
    {.name = "report",
     .value = "FILE",
     .help = "Write an HTML page of the files, hashes and copies",
     .offer = OFFER_FILES},
    SHARED_OPTIONS,
    {0}};

static const struct command_option verify_options[] = {
    {.name = "list",
     .value = "FILE",
     .help = "Check against this receipt or MHL file, not the folder's own lists",
     .offer = OFFER_FILES},
    SHARED_OPTIONS,
    {0}};

/* Leaves `out` alone if the option was not given. */
static bool read_file_option(struct invocation *self, const char *name, const char **out)
{
    const char *typed = command_value(self, name);
    return !typed ||
           (location_check_visible(typed, arena_format(&self->arena, "--%s", name), &self->error) &&
            location_absolute(typed, out, &self->arena, &self->error));
}

/* As `send` reads it. */
static bool read_destination(struct invocation *self, const char *typed,
                             struct msg_offload_destination *out)
{
    struct msg_job_request place = {0};
    if (!ends_read(&(struct ends){.home = &self->home, .destination = typed}, &place, &self->arena,
                   &self->error))
        return false;
    char *path = arena_text(&self->arena, place.remote);
    for (char *dot; (dot = strstr(path, "/./"));)
        memmove(dot, dot + 2, strlen(dot + 2) + 1);
    *out = (struct msg_offload_destination){place.peer, path};
    return !*out->peer || location_peer(self, out->peer, &out->peer);
}

static bool read_destinations(struct invocation *self, struct msg_offload_options *options)
{
    struct strings typed = command_values(self, "to");
    if (!typed.count || typed.count > LIMIT_COPIES)
        return error_set(&self->error, FAULT_USAGE,
                         "give --to DEST once for each copy, up to %d times, as in --to "
                         "/Volumes/RAID/day1 --to nas:day1",
                         LIMIT_COPIES);
    options->destinations.items =
        arena_alloc(&self->arena, typed.count * sizeof *options->destinations.items);
    options->destinations.count = typed.count;
    for (size_t i = 0; i < typed.count; i++) {
        if (!read_destination(self, typed.items[i], &options->destinations.items[i]))
            return false;
    }
    return true;
}

static bool read_sources(struct invocation *self, struct msg_job_request *request)
{
    struct strings typed = self->arguments;
    if (typed.count > LIMIT_SOURCES)
        return error_set(&self->error, FAULT_USAGE,
                         "over the limit of %d sources; offload the folder that holds them",
                         LIMIT_SOURCES);
    request->local = (struct strings){
        (const char **)arena_alloc(&self->arena, typed.count * sizeof(char *)), typed.count};
    for (size_t i = 0; i < typed.count; i++) {
        if (!location_check_dash(typed.items[i], &self->error) ||
            !location_source(typed.items[i], &request->local.items[i], &self->arena, &self->error))
            return false;
    }
    return true;
}

static bool check_word(struct invocation *self, const char *option, size_t most)
{
    const char *word = command_value(self, option + 2);
    if (word && (!*word || strlen(word) > most))
        return error_set(&self->error, FAULT_USAGE, "%s needs a name of 1 to %zu bytes", option,
                         most);
    return !word || location_check_visible(word, option, &self->error);
}

static bool run_or_detach(struct invocation *self, struct msg_job_request *request)
{
    if (!copy_options_read_retry(self, request))
        return false;
    return command_flag(self, "detach")
               ? job_client_detach(self, request)
               : report_run(self, request, -1, NULL, command_flag(self, "quiet"));
}

static bool run_offload(struct invocation *self)
{
    mode_t mask = umask(0);
    umask(mask);
    struct msg_job_request request = {
        .action = job_action_name(ACTION_OFFLOAD),
        .peer = "",
        .name = command_value(self, "as"),
        .mode = 0666 & ~mask,
        .offload = {.hash = command_value(self, "hash"),
                    .reread_source = command_flag(self, "reread-source")}};
    if (!read_sources(self, &request))
        return false;
    request.offload.card = sources_digest(request.local);
    return read_destinations(self, &request.offload) && check_word(self, "--as", NAME_MAX) &&
           check_word(self, "--hash", LIMIT_WORD) &&
           read_file_option(self, "report", &request.offload.report) &&
           run_or_detach(self, &request);
}

/* What exists here is meant, even if its name has a colon. A file is a list of the folder that it
 * is in. */
static bool read_folder(struct invocation *self, struct msg_job_request *request)
{
    const char *typed = self->arguments.items[0];
    struct stat status;
    if (stat(typed, &status) < 0)
        return typed[strcspn(typed, ":/")] == ':'
                   ? location_split(typed, &request->peer, &request->remote, &self->arena,
                                    &self->error)
                   : error_system(&self->error, "cannot find %s on this machine", typed);
    if (!location_absolute(typed, &request->remote, &self->arena, &self->error))
        return false;
    if (S_ISDIR(status.st_mode))
        return true;
    if (request->offload.list)
        return error_set(&self->error, FAULT_USAGE, "%s is not a folder", typed);
    request->offload.list = request->remote;
    request->remote = arena_copy(&self->arena, request->remote,
                                 (size_t)(strrchr(request->remote, '/') - request->remote) + 1);
    return true;
}

static bool run_verify(struct invocation *self)
{
    struct msg_job_request request = {.action = job_action_name(ACTION_VERIFY), .peer = ""};
    return read_file_option(self, "list", &request.offload.list) && read_folder(self, &request) &&
           run_or_detach(self, &request);
}

const struct command command_offload = {
    .name = "offload",
    .arguments = "SRC... --to DEST [--to DEST]...",
    .summary = "Copy a camera card to several places, and prove the copies",
    .details = "The card is read once for all destinations, and is never written to. A folder x "
               "arrives as DEST/x. "
               "Each destination reads every file back from its disk, and gets an ASC MHL history. "
               "Nothing is ever replaced.\n"
               "The last line says whether the card may be erased, and the exit code is 0 only if "
               "it may. If a "
               "destination fails, the others go on, and the same command finishes it.",
    .examples = "fourwire offload /Volumes/A001 --to /Volumes/RAID/day1 --to nas:shoots/day1\n"
                "fourwire offload /Volumes/Untitled --as B002 --to nas:shoots --report B002.html",
    .least = 1,
    .most = COMMAND_ANY,
    .offer = OFFER_FOLDERS,
    .options = offload_options,
    .run = run_offload,
    .explain = report_explain,
};

const struct command command_verify = {
    .name = "verify",
    .arguments = "DIR | PEER:SHARE/PATH",
    .summary = "Check a folder against its hash lists",
    .details = "Names each file that is changed, missing or new. It reads ASC MHL histories, MHL "
               "1.1 files and "
               "receipts, and writes nothing. A folder on a peer is hashed there.",
    .examples = "fourwire verify /Volumes/RAID/day1/A001\n"
                "fourwire verify nas:shoots/day1\n"
                "fourwire verify nas:shoots/june --list card.xxh",
    .least = 1,
    .most = 1,
    .offer = OFFER_FOLDERS | OFFER_REMOTES,
    .options = verify_options,
    .run = run_verify,
    .explain = report_explain,
};

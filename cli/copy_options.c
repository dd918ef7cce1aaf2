#include "cli/copy_options.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/location.h"
#include "cli/units.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "proto/job.h"

const struct command_option copy_options_table[] = {
    {.name = "name",
     .value = "NAME",
     .help = "The name under which standard input or a command's output arrives"},
    {.name = "command",
     .value = "COMMAND",
     .help = "Send this shell command's output, which is kept only if it exits 0",
     .replaces_argument = true},
    {.name = "overwrite", .help = "Replace files that differ, moving only the changed blocks"},
    {.name = "update",
     .letter = 'u',
     .help = "Replace files that differ, unless they are newer at the destination"},
    {.name = "keep-both",
     .help = "Give a file that differs from the one in its place another name"},
    {.name = "mirror",
     .help = "Make each copy equal to its source; what that replaces or removes goes to the trash"},
    {.name = "force", .help = "Let --mirror remove most of a copy, or all of it"},
    {.name = "checksum", .letter = 'c', .help = "Compare by content, not by size and time"},
    {.name = "exclude", .value = "GLOB", .help = "Leave out what matches; may be repeated"},
    {.name = "one-file-system", .letter = 'x', .help = "Do not enter other volumes"},
    {.name = "owners", .help = "Copy owners and groups by name, if the receiving node allows it"},
    {.name = "acls", .letter = 'A', .help = "Copy access control lists"},
    {.name = "verify",
     .help = "Read each file back from the destination's disk before it gets its name"},
    {.name = "verbose", .letter = 'v', .help = "List each change with its reason"},
    {.name = "dry-run", .letter = 'n', .help = "List what would be copied, and change nothing"},
    {.name = "compress",
     .value = "LEVEL",
     .help = "auto (the default), no, or a level of zstd from 1 to 19"},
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

static bool check_conflicts(struct invocation *self)
{
    static const struct {
        const char *one, *other, *why;
    } conflicts[] = {
        {"keep-both", "overwrite", "one keeps the file in place, and the other replaces it"},
        {"keep-both", "update", "one keeps the file in place, and the other replaces it"},
        {"keep-both", "mirror", "a mirror holds only what its source has"},
        {"verbose", "quiet", "one lists every change, and the other none"},
    };
    for (size_t i = 0; i < COUNT_OF(conflicts); i++) {
        if (command_flag(self, conflicts[i].one) && command_flag(self, conflicts[i].other))
            return error_set(&self->error, FAULT_USAGE, "--%s and --%s do not go together: %s",
                             conflicts[i].one, conflicts[i].other, conflicts[i].why);
    }
    return !command_flag(self, "force") || command_flag(self, "mirror") ||
           error_set(&self->error, FAULT_USAGE, "--force is only for --mirror");
}

static bool check_pipe(struct invocation *self)
{
    static const char *const for_files[] = {"mirror", "update", "one-file-system", "owners",
                                            "acls"};
    for (size_t i = 0; i < COUNT_OF(for_files); i++) {
        if (command_flag(self, for_files[i]))
            return error_set(&self->error, FAULT_USAGE,
                             "--%s is for files and folders, not for a pipe", for_files[i]);
    }
    return true;
}

static bool read_how(struct invocation *self, struct msg_job_request *request)
{
    const char *compress = command_value(self, "compress");
    request->options = (struct msg_copy_options){
        .compress = compress ? compress : "",
        .mirror = command_flag(self, "mirror"),
        .force = command_flag(self, "force"),
        .update = command_flag(self, "update"),
        .keep_both = command_flag(self, "keep-both"),
        .verbose = command_flag(self, "verbose"),
        .verify = command_flag(self, "verify"),
        .one_file_system = command_flag(self, "one-file-system"),
        .owners = command_flag(self, "owners"),
        .acls = command_flag(self, "acls"),
    };
    request->overwrite =
        command_flag(self, "overwrite") || request->options.mirror || request->options.update;
    if (compress && strcmp(compress, "auto") != 0 && strcmp(compress, "no") != 0 &&
        !text_number(compress, 1, 19, &(uint64_t){0}))
        return error_set(&self->error, FAULT_USAGE,
                         "--compress needs auto, no, or a level from 1 to 19, not '%s'", compress);
    return check_conflicts(self) && (!request->pipe || check_pipe(self));
}

static bool check_globs_fit(struct invocation *self, const struct msg_job_request *request)
{
    struct strings globs = request->exclude;
    size_t bytes = 0;
    for (size_t i = 0; i < globs.count; i++)
        bytes += strlen(globs.items[i]);
    for (size_t i = 1; i < request->sources.count; i++)
        bytes += strlen(request->sources.items[i]);
    return !request->sources.count || bytes <= LIMIT_EXCLUDE_BYTES ||
           error_set(&self->error, FAULT_USAGE, "the --exclude globs may add up to %d KiB at most",
                     LIMIT_EXCLUDE_BYTES >> 10);
}

bool copy_options_read(struct invocation *self, struct msg_job_request *request)
{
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
           read_how(self, request) && check_globs_fit(self, request) &&
           read_receipt(self, request) && read_retry(self, request);
}

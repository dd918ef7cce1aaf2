#include "cli/copy_options.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/location.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/config/copy_settings.h"
#include "lib/config/timetable.h"
#include "proto/job.h"

const struct command_option copy_options_table[] = {
    {.name = "name",
     .value = "NAME",
     .help = "The name under which standard input or a command's output arrives"},
    {.name = "command",
     .value = "COMMAND",
     .help = "Send this shell command's output, which is kept only if it exits 0",
     .replaces_argument = true},
    {.name = "overwrite",
     .help = "Replace files that differ; only a trash keeps their old contents"},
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
    {.name = "include",
     .value = "GLOB",
     .help = "Keep what matches, whatever a later --exclude says"},
    {.name = "exclude-from",
     .value = "FILE",
     .help = "Leave out what the patterns in FILE match; - is standard input",
     .offer = OFFER_FILES},
    {.name = "include-from",
     .value = "FILE",
     .help = "Keep what the patterns in FILE match",
     .offer = OFFER_FILES},
    {.name = "files-from",
     .value = "FILE",
     .help = "Copy only the names in FILE, which are relative to the one source",
     .offer = OFFER_FILES},
    {.name = "from0",
     .letter = '0',
     .help = "Those lists end each item with a NUL, as `find -print0` does"},
    {.name = "one-file-system", .letter = 'x', .help = "Do not enter other volumes"},
    {.name = "owners", .help = "Copy owners and groups by name, if the receiving node allows it"},
    {.name = "acls", .letter = 'A', .help = "Copy access control lists"},
    {.name = "verify",
     .help = "Read each file back from the destination's disk before it gets its name"},
    {.name = "verbose", .letter = 'v', .help = "List each change with its reason"},
    {.name = "dry-run", .letter = 'n', .help = "List what would be copied, and change nothing"},
    {.name = "detach", .help = "Leave the job to the node, which keeps it until it has ended"},
    {.name = "compress",
     .value = "LEVEL",
     .help = "auto (the default), no, or a level of zstd from 1 to 19"},
    {.name = "bond", .help = "Use every working physical wire at once"},
    {.name = "limit",
     .value = "RATE",
     .help = "At most so many bytes a second, such as 50M or '08:00-18:00 2M, 50M'"},
    {.name = "streams", .value = "N", .help = "Streams on each wire; by default the job chooses"},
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

bool copy_options_read_retry(struct invocation *self, struct msg_job_request *request)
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

static bool check_visible(struct invocation *self, const char *name)
{
    struct strings globs = command_values(self, name);
    const char *option = arena_format(&self->arena, "--%s", name);
    for (size_t i = 0; i < globs.count; i++) {
        /* The Finder's file for a folder's icon really does end in a carriage return. */
        if (!strstr(globs.items[i], "Icon\r") &&
            !location_check_visible(globs.items[i], option, &self->error))
            return false;
    }
    return true;
}

static bool read_settings(struct invocation *self, struct msg_job_request *request)
{
    size_t taken[COMMAND_OPTIONS_MAX] = {0}, count = self->order.size;
    struct copy_setting *settings = arena_alloc(&self->arena, count * sizeof *settings);
    for (size_t i = 0; i < count; i++) {
        size_t place = self->order.data[i];
        settings[i] = (struct copy_setting){self->command->options[place].name,
                                            self->values[place].items[taken[place]++]};
    }
    if (command_flag(self, "verbose") && command_flag(self, "quiet"))
        return error_set(
            &self->error, FAULT_USAGE,
            "--verbose and --quiet do not go together: one lists every change, and the other none");
    return check_visible(self, "exclude") && check_visible(self, "include") &&
           copy_settings_apply(settings, count, NULL, request, &self->arena, &self->error);
}

bool copy_options_read(struct invocation *self, struct msg_job_request *request)
{
    if (!read_settings(self, request))
        return false;
    request->dry_run = command_flag(self, "dry-run");
    mode_t mask = umask(0);
    umask(mask);
    request->mode = 0666 & ~mask;
    char here[LIMIT_PATH + 1];
    if ((request->exclude.count || request->options.rules.count) && getcwd(here, sizeof here))
        request->cwd = arena_text(&self->arena, here);
    const char *limit = command_value(self, "limit");
    if (limit && !timetable_set_limit(limit, request, &self->error))
        return error_wrap(&self->error, "--limit");
    return command_number(self, "streams", 1, LIMIT_STREAMS, &request->streams) &&
           read_receipt(self, request) && copy_options_read_retry(self, request);
}

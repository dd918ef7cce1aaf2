/* `ls`. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/job_client.h"
#include "cli/location.h"
#include "lib/base/text.h"
#include "proto/job.h"
#include "proto/jsonform.h"

#define SORTED_MAX 20000 /* a longer listing is printed as it comes, so that memory stays flat */

struct listing {
    struct invocation *invocation;
    struct msg_job_note *held; /* NULL once there are too many to sort */
    size_t count;
    const struct msg_job_request *request;
    enum cause cause; /* of the first error */
    bool waited;
    struct arena scratch;
};

static struct text_short format_mode(const struct msg_job_note *entry)
{
    struct text_short mode = {"?rwxrwxrwx"};
    mode.text[0] = "-dl?"[job_note_type(entry->type)];
    for (unsigned bit = 0; bit < 9; bit++) {
        if (!(entry->mode & (0400U >> bit)))
            mode.text[1 + bit] = '-';
    }
    return mode;
}

static struct text_short format_time(int64_t seconds, bool exact)
{
    struct text_short when;
    struct tm parts;
    if (!localtime_r(&(time_t){seconds}, &parts) ||
        !strftime(when.text, sizeof when.text, exact ? "%Y-%m-%d %H:%M:%S" : "%Y-%m-%d %H:%M",
                  &parts))
        return (struct text_short){"?"};
    return when;
}

static void print_entry(struct listing *listing, const struct msg_job_note *entry)
{
    struct text_short mode = format_mode(entry);
    bool link = mode.text[0] == 'l';
    if (listing->invocation->json) {
        command_print_json(listing->invocation,
                           json_pack("{ss so so sI sI sI so*}", "event", "entry", "path",
                                     jsonform_string(entry->path), "type",
                                     jsonform_string(entry->type), "size", (json_int_t)entry->size,
                                     "mode", (json_int_t)entry->mode, "mtime",
                                     (json_int_t)entry->mtime, "target",
                                     link ? jsonform_string(entry->reason) : NULL));
        return;
    }
    bool exact = command_flag(listing->invocation, "long");
    const char *size = mode.text[0] != '-' ? "-"
                       : exact ? arena_format(&listing->scratch, "%" PRIu64, entry->size)
                               : arena_text(&listing->scratch, text_bytes(entry->size).text);
    printf("%s  %*s  %-16s  %s%s%s\n", mode.text, exact ? 14 : 10, size,
           format_time(entry->mtime, exact).text, text_printable(&listing->scratch, entry->path),
           link                  ? " -> "
           : mode.text[0] == 'd' ? "/"
                                 : "",
           link ? text_printable(&listing->scratch, entry->reason) : "");
    arena_reset(&listing->scratch);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct msg_job_note *)a)->path, ((const struct msg_job_note *)b)->path);
}

static void print_held(struct listing *listing)
{
    if (!listing->held)
        return;
    qsort(listing->held, listing->count, sizeof *listing->held, by_path);
    for (size_t i = 0; i < listing->count; i++)
        print_entry(listing, &listing->held[i]);
    listing->held = NULL;
}

static void on_entry(struct listing *listing, const struct msg_job_note *entry)
{
    if (listing->count == SORTED_MAX)
        print_held(listing);
    if (listing->held)
        schema_copy(schema_job_note(), &listing->held[listing->count], entry,
                    &listing->invocation->arena);
    else
        print_entry(listing, entry);
    listing->count++;
}

static void on_note(void *context, const struct msg_job_note *note)
{
    struct listing *listing = context;
    enum note_kind kind = job_note_kind(note->kind);
    if (kind == NOTE_ERROR && !listing->cause)
        listing->cause = note->cause < CAUSES ? note->cause : CAUSE_OTHER;
    if (kind == NOTE_ENTRY)
        on_entry(listing, note);
    else if (kind == NOTE_RESTART && listing->held)
        listing->count = 0;
    else if (kind == NOTE_RESTART)
        command_warn("the listing starts over, so entries will repeat");
    else if (kind != NOTE_ROUTE)
        command_warn("%s%son %s: %s", note->path, *note->path ? ": " : "", listing->request->peer,
                     note->reason);
}

static void on_progress(void *context, const struct msg_job *job)
{
    struct listing *listing = context;
    if (job_state(job->state) == JOB_WAITING && !listing->waited) {
        command_warn("waiting: %s", job->reason);
        listing->waited = true;
    }
}

static bool run_ls(struct invocation *self)
{
    const char *typed = self->arguments.items[0];
    struct msg_job_request request = {
        .action = job_action_name(ACTION_LS), .peer = typed, .remote = ""};
    if (strchr(typed, ':') &&
        !location_split(typed, &request.peer, &request.remote, &self->arena, &self->error))
        return false;
    request.options.recursive = command_flag(self, "recursive");
    if (request.options.recursive && !*request.remote)
        return error_set(&self->error, FAULT_USAGE, "-R needs a share, as %s:SHARE", request.peer);
    struct listing listing = {.invocation = self, .request = &request};
    listing.held = arena_alloc(&self->arena, SORTED_MAX * sizeof *listing.held);
    struct msg_job job;
    bool started = job_client_run(
        self, &request, -1,
        &(struct job_watcher){.note = on_note, .progress = on_progress, .context = &listing}, &job);
    print_held(&listing);
    arena_free(&listing.scratch);
    if (!started)
        return false;
    if (job.fault && !*job.reason && !self->json)
        return command_exit(self, (enum fault)job.fault);
    if (job.fault) {
        error_set(&self->error, (enum fault)job.fault, "%s",
                  *job.reason ? job.reason : "the listing is not complete");
        return error_because(&self->error, *job.reason ? (enum cause)job.cause : listing.cause);
    }
    if (self->json)
        command_print_json(self,
                           json_pack("{sbsI}", "ok", true, "entries", (json_int_t)listing.count));
    else if (!listing.count && !*request.remote)
        command_warn("%s shares nothing with this node; `fourwire share add` there does",
                     request.peer);
    return true;
}

const struct command command_ls = {
    .name = "ls",
    .arguments = "PEER:[SHARE/PATH]",
    .summary = "List a peer's shares, or a folder in one",
    .examples = "fourwire ls nas:\nfourwire ls -lR nas:footage/june",
    .least = 1,
    .most = 1,
    .offer = OFFER_REMOTES,
    .options =
        (const struct command_option[]){
            {.name = "long",
             .letter = 'l',
             .help = "Show sizes to the byte, and times to the second"},
            {.name = "recursive", .letter = 'R', .help = "List the folders beneath it too"},
            {0}},
    .run = run_ls,
};

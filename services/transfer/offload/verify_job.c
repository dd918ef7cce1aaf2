#include "services/transfer/offload/verify_job.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/job/job_record.h"
#include "services/transfer/mhl/history.h"
#include "services/transfer/offload/folder_client.h"

#define BACKED_UP_MS 50

static const char *const findings[] = {"changed", "missing", "new", "unchecked"};

struct progress {
    struct job *job;
    uint64_t found[COUNT_OF(findings)];
};

static bool on_tick(struct observer *observer, struct error *error)
{
    struct job *job = ((struct progress *)observer->context)->job;
    job_set_tally(job, &observer->tally);
    job_note_progress(job);
    while (job_events_is_backed_up(job) && !job->stopped)
        job_sleep(job, BACKED_UP_MS);
    return !job_is_stopped(job, error);
}

static void on_note(struct observer *observer, const struct msg_job_note *note)
{
    struct progress *progress = observer->context;
    for (size_t i = 0; note->type && i < COUNT_OF(findings); i++)
        progress->found[i] += strcmp(note->type, findings[i]) == 0;
    job_events_tell(progress->job, note);
}

static bool take_files(const struct history *list, struct inventory *out, struct error *error)
{
    for (const struct history_record *record = list->first; record; record = record->next) {
        if (record->type == LIST_FILE && !record->renamed &&
            !inventory_add(out,
                           (struct inventory_entry){.path = record->path, .hashes = record->hashes},
                           error))
            return false;
    }
    return out->count || error_fail(error, CAUSE_NOT_FOUND, "the list names no file");
}

static bool read_list(const char *path, struct folder_call *call, struct error *error)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return error_system(error, "cannot read the list %s", path);
    const char *leaf = path_leaf(real);
    int root = disk_open_for_search(arena_copy(&call->arena, real, (size_t)(leaf - real)));
    if (root < 0)
        return error_system(error, "cannot read the list %s", path);
    struct folder folder;
    struct history list = {0};
    folder_init(&folder, root);
    bool ok =
        history_load_list(&list, &(struct history_source){&folder, .observer = call->observer},
                          leaf, error) &&
        take_files(&list, &call->entries, error);
    history_free(&list);
    folder_free(&folder);
    close(root);
    return ok;
}

static void give_verdict(struct progress *progress, const struct msg_tally *tally,
                         struct arena *arena)
{
    const char *found = "";
    for (size_t i = 0; i < COUNT_OF(findings); i++) {
        if (progress->found[i])
            found =
                arena_format(arena, "%s%" PRIu64 " %s, ", found, progress->found[i], findings[i]);
    }
    uint64_t sound = tally->files_done > tally->failed ? tally->files_done - tally->failed : 0;
    job_set_verdict(
        progress->job,
        tally->failed
            ? arena_format(arena, "Not verified: %s%" PRIu64 " unchanged.", found, sound)
            : arena_format(arena,
                           "Verified: %" PRIu64 " file%s, %s. None is changed, missing or new.",
                           sound, sound == 1 ? "" : "s", text_bytes(tally->bytes_done).text),
        0);
}

bool verify_job_run(struct job *job, struct error *error)
{
    const struct msg_job_request *request = &job->request;
    struct progress progress = {.job = job};
    struct observer observer = {.tick = on_tick, .note = on_note, .context = &progress};
    struct folder_call call = {.action = ACTION_VERIFY,
                               .job = job,
                               .path = request->remote,
                               .question.name = "",
                               .observer = &observer};
    job_set_waiting(job, NULL);
    bool ok = (!*request->offload.list || read_list(request->offload.list, &call, error)) &&
              folder_client_call(request->peer, &call, request->again, error);
    job_set_tally(job, &observer.tally);
    if (ok)
        give_verdict(&progress, &observer.tally, &call.arena);
    else if (!job->stopped)
        error_wrap(error, "cannot verify %s%s%.300s", request->peer, *request->peer ? ":" : "",
                   request->remote);
    folder_call_free(&call);
    return ok;
}

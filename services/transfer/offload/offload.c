#include "services/transfer/offload/offload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/node/sources_digest.h"
#include "lib/os/thread.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/job/job_record.h"
#include "services/transfer/offload/card_check.h"
#include "services/transfer/offload/report_page.h"
#include "services/transfer/offload/verify_job.h"

#define TICK_MS 100
/* For which the copies wait for a destination that has not answered. One that comes later has the
 * card read again for it. */
#define GATHER_MS 5000

struct hashing {
    struct card_source *source;
    struct inventory_entry *entry;
    struct hasher *hasher;
};

/* A file that the card did not have at first is found when it is listed again. */
static void *on_file(void *context, const char *path)
{
    struct hashing *hashing = memory_zeroed(sizeof *hashing);
    hashing->entry = card_find(context, path, &hashing->source);
    hashing->hasher = hash_begin(hashing->entry ? hashing->source->kinds : 0);
    return hashing;
}

static void on_bytes(void *state, const void *bytes, size_t size)
{
    hash_add(((struct hashing *)state)->hasher, bytes, size);
}

static void on_file_end(void *context, void *state, const char *path, const struct stat *status,
                        bool whole)
{
    (void)path, (void)status;
    struct hashing *hashing = state;
    uint8_t bytes[HASH_ALL_BYTES];
    hash_end(hashing->hasher, bytes);
    if (whole && hashing->entry && hashing->entry->type == INVENTORY_FILE)
        card_set_hashes(context, hashing->source, hashing->entry, bytes);
    free(hashing);
}

static size_t count_in_state(const struct offload *offload, enum copy_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < offload->count; i++)
        count += offload->copies[i].state == state;
    return count;
}

/* Another card of the same name stops every copy, or the two cards would have each other's names at
 * different destinations. So does a destination that can never be right. */
static void begin_copies(struct offload *offload)
{
    struct error refusal = {0};
    pthread_mutex_lock(&offload->lock);
    for (const struct copy *copy = offload->copies; copy < offload->copies + offload->count;
         copy++) {
        if (!refusal.fault &&
            (copy->error.cause == CAUSE_DIFFERS || copy->error.fault == FAULT_USAGE)) {
            refusal = copy->error;
            error_wrap(&refusal, "nothing was copied: %.300s", copy->label);
        }
    }
    pthread_mutex_unlock(&offload->lock);
    if (refusal.fault)
        job_fail(offload->job, &refusal);
    pthread_mutex_lock(&offload->lock);
    offload->begun = true;
    pthread_cond_broadcast(&offload->changed);
    pthread_mutex_unlock(&offload->lock);
}

/* The job is as far as its slowest copy that runs, and waits only when all of those do. */
static void show_progress(struct offload *offload)
{
    struct msg_tally tally = {true, offload->card.files, .bytes = offload->card.bytes};
    struct arena arena = {0};
    const char *waiting = NULL;
    bool runs = false;
    for (struct copy *copy = offload->copies; copy < offload->copies + offload->count; copy++) {
        struct msg_job part;
        if (copy->state != COPY_RUNNING)
            continue;
        pthread_mutex_lock(&copy->part->lock);
        job_describe(copy->part, &part, &arena);
        pthread_mutex_unlock(&copy->part->lock);
        if (job_state(part.state) == JOB_WAITING) {
            waiting = part.reason;
        } else if (!runs || part.bytes_done < tally.bytes_done) {
            runs = true;
            tally.files_done = part.files_done;
            tally.bytes_done = part.bytes_done;
        }
    }
    job_set_waiting(offload->job, runs ? NULL : waiting);
    if (runs && !offload->rereading)
        job_set_tally(offload->job, &tally);
    arena_free(&arena);
}

static void stop_parts(struct offload *offload, const struct error *error)
{
    for (size_t i = 0; i < offload->count; i++)
        job_fail(offload->copies[i].part, error);
}

static void watch(struct offload *offload)
{
    struct job *job = offload->job;
    struct error error;
    int64_t gathered = clock_ms() + GATHER_MS;
    for (; count_in_state(offload, COPY_OVER) < offload->count; job_sleep(job, TICK_MS)) {
        if (!offload->begun && (!count_in_state(offload, COPY_EXAMINING) ||
                                (count_in_state(offload, COPY_READY) && clock_ms() > gathered)))
            begin_copies(offload);
        if (offload->card.gone)
            job_stop(job, FAULT_FAILED, "the card is gone");
        if (job_is_stopped(job, &error))
            stop_parts(offload, &error);
        show_progress(offload);
        job_note_progress(job);
    }
    if (!offload->begun)
        begin_copies(offload);
}

static bool run_copies(struct offload *offload, struct error *error)
{
    struct fanout *fanout =
        fanout_new(&(struct fanout_hasher){on_file, on_bytes, on_file_end, &offload->card});
    bool ok = true;
    for (size_t i = 0; ok && i < offload->count; i++)
        ok = copy_init(&offload->copies[i], fanout, error);
    size_t started = 0;
    while (ok && started < offload->count &&
           (ok = thread_start(&offload->copies[started].thread, "copy", copy_run,
                              &offload->copies[started], error)))
        started++;
    if (ok)
        watch(offload);
    else
        job_fail(offload->job, error);
    while (started--)
        pthread_join(offload->copies[started].thread, NULL);
    fanout_free(fanout);
    return !job_is_stopped(offload->job, error);
}

/* The card is looked at once more at the very end, as a slow copy may have taken long. */
static bool run_steps(struct offload *offload, struct error *error)
{
    struct card *card = &offload->card;
    return run_copies(offload, error) && (card->doubts || card_check_unchanged(card, error)) &&
           (card_is_gone(card) || card_check_covered(card, error));
}

/* The verdict would be taken for that of the card that was there when the command was typed. */
static bool check_same_card(const struct job *job, struct error *error)
{
    const struct msg_job_request *request = &job->request;
    return !(job->detached || request->again) ||
           digest_equal(request->offload.card, (struct digest){0}) ||
           digest_equal(request->offload.card, sources_digest(request->local)) ||
           error_fail(error, CAUSE_CHANGED,
                      "%.400s is not the card that this job was made for, or has changed since; "
                      "start a new offload",
                      request->local.items[0]);
}

static bool prepare(struct offload *offload, struct error *error)
{
    const struct msg_offload_options *options = &offload->job->request.offload;
    if (!card_open(&offload->card, offload->job, error) || !check_same_card(offload->job, error) ||
        (*options->report && !report_page_check(options->report, &offload->card, error)))
        return false;
    for (; offload->count < options->destinations.count; offload->count++)
        offload->copies[offload->count] =
            (struct copy){offload, &options->destinations.items[offload->count], .label = ""};
    return offload->count || error_set(error, FAULT_USAGE, "an offload needs a destination");
}

static void set_last_tally(const struct offload *offload, bool well)
{
    const struct card *card = &offload->card;
    struct msg_tally tally = offload->job->tally;
    if (well)
        tally = (struct msg_tally){true, card->files, card->bytes, card->files,
                                   .bytes_done = card->bytes};
    tally.failed = card->doubts;
    for (size_t i = 0; i < offload->count; i++)
        tally.failed += offload->copies[i].failed;
    job_set_tally(offload->job, &tally);
}

static void write_report(const struct offload *offload, const struct erase_verdict *verdict)
{
    struct error error;
    if (!report_page_write(offload, verdict, &error))
        job_events_tell(offload->job, &(struct msg_job_note){.kind = job_note_kind_name(NOTE_ERROR),
                                                             .path = "",
                                                             .reason = error.text,
                                                             .cause = error.cause});
}

static bool run_offload(struct offload *offload, struct error *error)
{
    struct job *job = offload->job;
    bool prepared = prepare(offload, error), ran = prepared && run_steps(offload, error);
    /* The job will be run again, so there is nothing to say yet. */
    if (!ran && (error->fault == FAULT_DOWN || job->paused))
        return false;
    struct erase_verdict verdict = verdict_judge(offload, ran ? NULL : error, &offload->arena);
    if (prepared && *job->request.offload.report)
        write_report(offload, &verdict);
    set_last_tally(offload, !verdict.why_not.fault);
    job_set_verdict(job, verdict.text, verdict.copies);
    *error = verdict.why_not;
    return !error->fault;
}

bool offload_run(struct job *job, struct error *error)
{
    if (job->action == ACTION_VERIFY)
        return verify_job_run(job, error);
    struct offload *offload = memory_zeroed(sizeof *offload);
    offload->job = job;
    offload->started = time(NULL);
    pthread_mutex_init(&offload->lock, NULL);
    pthread_mutex_init(&offload->checking, NULL);
    thread_cond_init(&offload->changed);
    job_set_waiting(job, NULL);
    bool ok = run_offload(offload, error);
    for (size_t i = 0; i < offload->count; i++)
        copy_free(&offload->copies[i]);
    card_close(&offload->card);
    pthread_cond_destroy(&offload->changed);
    arena_free(&offload->arena);
    free(offload);
    return ok;
}

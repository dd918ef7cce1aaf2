#include "services/transfer/receiver/receiver.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/transfer/manifest/manifest.h"

void receiver_note_verdict(struct receiver *receiver, const char *path, enum verdict verdict,
                           enum cause cause, const char *reason)
{
    struct job *job = receiver->dest.job;
    struct error error;
    if (verdict == VERDICT_FATAL) {
        error_fail(&error, cause, "%.300s: %s", path, reason);
        destination_fail(&receiver->dest, &error);
    } else if (verdict == VERDICT_FAILED) {
        /* With --keep-both, the sender answers a name that is taken with the next version's. */
        bool is_taken = cause == CAUSE_DIFFERS || cause == CAUSE_WRONG_TYPE;
        if (is_taken && job->request.options.keep_both)
            return;
        receiver->refused = true;
        if (job->accepted && log_allow(&job->logged))
            log_warn("%s: %s", path, reason);
    }
}

static void on_settled(void *context, const struct commit *commit)
{
    struct receiver *receiver = context;
    if (commit->file)
        large_file_settle(commit->file, commit);
    receiver->faultless = commit->verdict == VERDICT_DONE && !(commit->reason && *commit->reason);
    if (commit->verdict == VERDICT_DONE && !commit->sidecar)
        manifest_add_received(receiver->dest.job->manifest, commit->path);
    receiver_note_verdict(receiver, commit->path, commit->verdict, commit->cause, commit->reason);
}

static void on_checkpoint(void *context)
{
    struct receiver *receiver = context;
    for (size_t i = 0; i < LIMIT_SLOTS; i++)
        large_file_checkpoint(&receiver->slots[i], &receiver->dest);
}

static void release(struct receiver *receiver)
{
    survey_server_free(receiver->survey);
    for (size_t i = 0; i < LIMIT_SLOTS; i++)
        large_file_free(&receiver->slots[i], &receiver->dest);
    if (receiver->writer)
        pipe_writer_free(receiver->writer);
    fit_free(&receiver->fit);
    destination_free(&receiver->dest);
    free(receiver);
}

struct receiver *receiver_new(struct job *job, int root, const char *path, const char *only,
                              struct error *error)
{
    struct receiver *receiver = memory_zeroed(sizeof *receiver);
    destination_init(&receiver->dest, job, root, path);
    receiver->dest.only = only;
    receiver->survey = survey_server_new(&receiver->dest);
    for (size_t i = 0; i < LIMIT_SLOTS; i++)
        large_file_init(&receiver->slots[i]);
    fit_init(&receiver->fit, &receiver->dest, receiver->slots);
    pthread_mutex_init(&receiver->lock, NULL);
    receiver->committer.dest = &receiver->dest;
    receiver->committer.settled = on_settled;
    receiver->committer.checkpoint = on_checkpoint;
    receiver->committer.context = receiver;
    if (job->pipe >= 0)
        receiver->writer = pipe_writer_new(&receiver->dest, error);
    if ((job->pipe < 0 || receiver->writer) && commit_start(&receiver->committer, error))
        return receiver;
    release(receiver);
    return NULL;
}

void receiver_free(struct receiver *receiver)
{
    commit_stop(&receiver->committer);
    release(receiver);
}

bool receiver_poll(struct receiver *receiver, struct msg_tally *tally, struct error *error)
{
    struct destination *dest = &receiver->dest;
    bool finished = receiver->finished;
    pthread_mutex_lock(&receiver->lock);
    *tally = receiver->tally;
    pthread_mutex_unlock(&receiver->lock);
    *error = dest->broken ? dest->error : (struct error){0};
    if (finished && receiver->refused && !tally->failed && !dest->job->accepted)
        error_fail(error, CAUSE_PROTOCOL,
                   "the peer says that all arrived, but some was refused here");
    else if (!finished && !error->fault && dest->owner.evicted)
        error_set(error, FAULT_DOWN, "it fell silent, and another job took over its files");
    return finished || error->fault;
}

bool receiver_is_unfinished(struct receiver *receiver)
{
    bool open = receiver->writer && !receiver->pipe_done && !receiver->dest.job->request.dry_run;
    for (size_t i = 0; i < LIMIT_SLOTS; i++) {
        pthread_mutex_lock(&receiver->slots[i].lock);
        /* A comparison writes nothing, and one that finds a difference is never ended. */
        open = open || (receiver->slots[i].have.count && !receiver->slots[i].compare);
        pthread_mutex_unlock(&receiver->slots[i].lock);
    }
    return open;
}

/* Pulses on different streams overtake each other, so an older one is ignored. */
void receiver_set_tally(struct receiver *receiver, const struct msg_tally *tally, bool final)
{
    pthread_mutex_lock(&receiver->lock);
    const struct msg_tally *known = &receiver->tally;
    if (final || (tally->files >= known->files && tally->files_done >= known->files_done &&
                  tally->failed >= known->failed && tally->counted >= known->counted))
        receiver->tally = *tally;
    pthread_mutex_unlock(&receiver->lock);
}

#include "services/transfer/receiver/receiver.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/transfer/manifest/manifest.h"

void receiver_judge(struct receiver *receiver, const char *path, enum verdict verdict,
                    const char *reason)
{
    struct job *job = receiver->target.job;
    struct error error;
    if (verdict == VERDICT_FATAL) {
        error_set(&error, FAULT_FAILED, "%.300s: %s", path, reason);
        target_break(&receiver->target, &error);
    } else if (verdict == VERDICT_FAILED) {
        receiver->refused = true;
        if (job->accepted && log_allow(&job->logged))
            log_warn("%s: %s", path, reason);
    }
}

static void on_settled(void *context, const struct commit *commit)
{
    struct receiver *receiver = context;
    if (commit->assembly)
        assembly_settle(commit->assembly, commit);
    if (commit->verdict == VERDICT_DONE)
        manifest_add(receiver->target.job->manifest, NULL, commit->path, (struct digest){0});
    receiver_judge(receiver, commit->path, commit->verdict, commit->reason);
}

static void on_checkpoint(void *context)
{
    struct receiver *receiver = context;
    for (size_t i = 0; i < LIMIT_SLOTS; i++)
        assembly_checkpoint(&receiver->slots[i], &receiver->target);
}

static void release(struct receiver *receiver)
{
    for (size_t i = 0; i < LIMIT_SLOTS; i++)
        assembly_free(&receiver->slots[i], &receiver->target);
    if (receiver->spout)
        spout_free(receiver->spout);
    target_free(&receiver->target);
    free(receiver);
}

struct receiver *receiver_new(struct job *job, int root, const char *path, const char *only,
                              struct error *error)
{
    struct receiver *receiver = memory_zeroed(sizeof *receiver);
    target_init(&receiver->target, job, root, path);
    receiver->target.only = only;
    for (size_t i = 0; i < LIMIT_SLOTS; i++)
        assembly_init(&receiver->slots[i]);
    pthread_mutex_init(&receiver->lock, NULL);
    receiver->committer.target = &receiver->target;
    receiver->committer.settled = on_settled;
    receiver->committer.checkpoint = on_checkpoint;
    receiver->committer.context = receiver;
    if (job->pipe >= 0)
        receiver->spout = spout_new(&receiver->target, error);
    if ((job->pipe < 0 || receiver->spout) && commit_start(&receiver->committer, error))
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
    struct target *target = &receiver->target;
    bool finished = receiver->finished;
    pthread_mutex_lock(&receiver->lock);
    *tally = receiver->tally;
    pthread_mutex_unlock(&receiver->lock);
    *error = target->broken ? target->error : (struct error){0};
    if (finished && receiver->refused && !tally->failed && !target->job->accepted)
        error_set(error, FAULT_FAILED, "the peer says that all arrived, but some was refused here");
    else if (!finished && !error->fault && target->claimant.evicted)
        error_set(error, FAULT_DOWN, "it fell silent, and another job took over its files");
    return finished || error->fault;
}

bool receiver_is_unfinished(struct receiver *receiver)
{
    bool open = receiver->spout && !receiver->poured && !receiver->target.job->request.dry_run;
    for (size_t i = 0; i < LIMIT_SLOTS; i++) {
        pthread_mutex_lock(&receiver->slots[i].lock);
        open = open || receiver->slots[i].have.count;
        pthread_mutex_unlock(&receiver->slots[i].lock);
    }
    return open;
}

/* Pulses on different streams overtake each other, so an older one is ignored. */
void receiver_hear(struct receiver *receiver, const struct msg_tally *tally, bool final)
{
    pthread_mutex_lock(&receiver->lock);
    const struct msg_tally *known = &receiver->tally;
    if (final || (tally->files >= known->files && tally->files_done >= known->files_done &&
                  tally->failed >= known->failed && tally->counted >= known->counted))
        receiver->tally = *tally;
    pthread_mutex_unlock(&receiver->lock);
}

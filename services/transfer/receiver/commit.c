#include "services/transfer/receiver/commit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/storage.h"
#include "lib/os/thread.h"
#include "lib/os/wakeup.h"
#include "proto/frame.h"
#include "services/transfer/disk/read_ahead.h"
#include "services/transfer/disk/source.h"
#include "services/transfer/disk/tmpfile.h"

struct commit *commit_new(struct incoming *incoming, const char *path, uint64_t id,
                          struct reply_queue *replies, const char *warning)
{
    struct commit *commit = memory_zeroed(sizeof *commit + strlen(path) + 1);
    commit->incoming = *incoming;
    incoming->path_lock = NULL;
    commit->fd = -1;
    commit->id = id;
    commit->replies = reply_queue_hold(replies);
    commit->reason = warning ? memory_text(warning) : NULL;
    stpcpy(commit->path, path);
    return commit;
}

void commit_expect(struct commit *commit, const struct frame *request)
{
    if (request->type == FRAME_END) {
        commit->expected =
            (struct read_back_expected){true, request->as.end.entry.size, request->as.end.sum};
    } else if (request->type == FRAME_WHOLE && request->as.whole.entry.type == ENTRY_FILE) {
        /* The data has been checked against the digest that was taken at the source. */
        commit->expected = (struct read_back_expected){.wanted = true, .size = request->data.size};
        source_sum(&commit->expected.sum, request->data.data, request->data.size, 0);
    }
}

static void commit_free(struct commit *commit)
{
    reply_queue_release(commit->replies);
    free(commit->reason);
    free(commit);
}

void commit_discard(struct commit *commit, struct folder *folder)
{
    incoming_discard(&commit->incoming, folder, commit->path);
    commit_free(commit);
}

static bool precedes_owner(const struct commit *commit)
{
    return commit && commit->sidecar && !commit->id;
}

static void fail(struct commit *commit, enum verdict verdict, const struct error *error)
{
    /* The sender cannot ask again for a file that is gone; it can start it over. */
    commit->verdict = verdict == VERDICT_BUSY ? VERDICT_CHANGED : verdict;
    commit->cause = error->cause;
    free(commit->reason);
    commit->reason = memory_text(error->text);
}

/* Ahead of the batch's first sync, which then covers the trash too. A failure comes up again, and
 * is reported, when the file is to get its name. */
static void prepare_trash(struct destination *dest, struct folder *folder, struct commits *batch)
{
    const char *leaf;
    struct error error;
    struct commit *commit;
    TAILQ_FOREACH (commit, batch, link) {
        commit->old.caller_syncs = commit->batch_sync;
        if (commit->replace && dest->trash &&
            folder_enter(folder, commit->path, &leaf, &error) >= 0)
            trash_prepare(dest->trash, &commit->old, folder->fd, commit->path, &error);
    }
}

static bool sync_contents(struct destination *dest, struct commits *batch)
{
    bool batch_sync = false;
    struct error error;
    struct commit *commit;
    TAILQ_FOREACH (commit, batch, link) {
        batch_sync = batch_sync || commit->batch_sync;
        if (!commit->batch_sync && commit->fd >= 0)
            destination_sync(dest, commit->fd);
        else if (commit->fd >= 0 && !incoming_write_out(commit->fd, &error))
            fail(commit, VERDICT_FATAL, &error);
    }
    if (batch_sync)
        destination_sync_volume(dest);
    return batch_sync;
}

/* Closes the large files, and notes who sent each file before it gets its name, so that no crash
 * leaves it nobody's. Where a file is known only by its name, publish_all does that instead. */
static void finish_contents(struct destination *dest, struct folder *folder, struct commits *batch,
                            struct buffer *senders)
{
    const char *leaf;
    struct error error;
    struct commit *commit;
    TAILQ_FOREACH (commit, batch, link) {
        bool open = commit->fd >= 0 && !commit->tmpfile;
        int parent =
            open || dest->in_inbox ? folder_enter(folder, commit->path, &leaf, &error) : -1;
        bool native = parent >= 0 && destination_is_native(dest, folder);
        if (open && !incoming_close(&commit->incoming, commit->fd, native ? -1 : parent, &error))
            fail(commit, incoming_verdict(&error), &error);
        else if (native)
            destination_note_sender(dest, folder, commit->path,
                                    commit->tmpfile ? commit->fd : parent,
                                    commit->incoming.temporary.name, senders);
    }
    destination_store_senders(dest, senders);
}

static void read_all_back(struct committer *committer, struct folder *folder, struct commits *batch)
{
    struct commit *commit;
    TAILQ_FOREACH (commit, batch, link) {
        if (!commit->expected.wanted || commit->verdict != VERDICT_DONE || committer->dest->lost)
            continue;
        struct error error;
        enum verdict verdict = read_back_check(&committer->read_back, folder, commit->path,
                                               &commit->incoming, &commit->expected, &error);
        if (verdict != VERDICT_DONE)
            fail(commit, verdict, &error);
    }
}

static bool publish_named(struct commit *commit, struct trash *trash, struct folder *folder,
                          struct error *error)
{
    struct incoming *incoming = &commit->incoming;
    const char *path = commit->path, *leaf;
    if (!commit->replace || !trash)
        return incoming_publish(incoming, folder, path, commit->replace, error);
    bool ok = folder_enter(folder, path, &leaf, error) >= 0 &&
              incoming_check(incoming, folder->fd, error) &&
              trash_take(trash, &commit->old, folder->fd, path, incoming->temporary.name, error) &&
              incoming_publish(incoming, folder, path, trash_entry_has_name(&commit->old), error);
    incoming_discard(incoming, folder, path);
    trash_finish(trash, &commit->old, folder->fd, path, ok);
    return ok;
}

static bool publish(struct commit *commit, struct trash *trash, struct folder *folder)
{
    struct error error;
    enum verdict verdict = VERDICT_DONE;
    if (commit->tmpfile)
        verdict = tmpfile_publish(commit->fd, folder, commit->path, &error);
    else if (!publish_named(commit, trash, folder, &error))
        verdict = incoming_verdict(&error);
    if (verdict != VERDICT_DONE)
        fail(commit, verdict, &error);
    return verdict == VERDICT_DONE;
}

/* No file gets its name without its sidecar, and no sidecar is left to pass for another file's. */
static void fail_together(struct commit *sidecar, struct commit *owner)
{
    struct commit *from = sidecar->verdict ? sidecar : owner,
                  *to = sidecar->verdict ? owner : sidecar;
    if (!from->verdict || to->verdict)
        return;
    struct error error;
    error_fail(&error, from->cause, "%s", from->reason);
    fail(to, from->verdict, &error);
}

static void withdraw(const struct commit *sidecar, struct folder *folder)
{
    const char *leaf;
    struct error ignored;
    if (!sidecar->verdict && !sidecar->replace &&
        folder_enter(folder, sidecar->path, &leaf, &ignored) >= 0)
        unlinkat(folder->fd, leaf, 0);
}

static void publish_all(struct destination *dest, struct folder *folder, struct commits *batch,
                        struct buffer *senders)
{
    bool unsynced = false, huge_job = job_bytes_found(dest->job) >= READ_AHEAD_HUGE_JOB;
    struct commit *commit, *sidecar = NULL;
    TAILQ_FOREACH (commit, batch, link) {
        if (sidecar)
            fail_together(sidecar, commit);
        sidecar = precedes_owner(commit) ? commit : sidecar;
        if (sidecar == commit)
            fail_together(sidecar, TAILQ_NEXT(commit, link));
        if (dest->lost || commit->verdict != VERDICT_DONE) {
            incoming_discard(&commit->incoming, folder, commit->path);
            if (commit->replace && dest->trash)
                trash_finish(dest->trash, &commit->old, folder->fd, commit->path, false);
        } else if (publish(commit, dest->trash, folder)) {
            unsynced = unsynced || !commit->batch_sync;
            if (!destination_is_native(dest, folder))
                destination_note_sender(dest, folder, commit->path, folder->fd,
                                        path_leaf(commit->path), senders);
            destination_store_senders(dest, senders);
        } else if (sidecar && sidecar != commit) {
            withdraw(sidecar, folder);
        }
        sidecar = sidecar == commit ? sidecar : NULL;
        if (commit->tmpfile && huge_job)
            storage_forget(commit->fd, 0, LIMIT_CHUNK);
        /* At once, while the file is in the cache. */
        if (commit->tmpfile)
            tmpfile_close(commit->fd);
        const struct commit *next = TAILQ_NEXT(commit, link);
        if (unsynced && (!next || !path_same_folder(commit->path, next->path))) {
            if (folder->fd >= 0)
                destination_sync(dest, folder->fd);
            unsynced = false;
        }
    }
}

static void commit_all(struct committer *committer, struct folder *folder, struct commits *batch)
{
    struct destination *dest = committer->dest;
    if (TAILQ_EMPTY(batch))
        return;
    prepare_trash(dest, folder, batch);
    bool batch_sync = sync_contents(dest, batch);
    struct buffer senders = {0};
    finish_contents(dest, folder, batch, &senders);
    read_all_back(committer, folder, batch);
    publish_all(dest, folder, batch, &senders);
    buffer_free(&senders);
    if (dest->trash)
        trash_settle(dest->trash);
    if (batch_sync)
        destination_sync_volume(dest);
    for (struct commit *commit = TAILQ_FIRST(batch), *next; commit; commit = next) {
        next = TAILQ_NEXT(commit, link);
        if (dest->lost)
            fail(commit, VERDICT_FATAL, &dest->error);
        if (!precedes_owner(commit))
            committer->settled(committer->context, commit);
        committer->waiting--;
        if (!precedes_owner(commit))
            reply_queue_post(commit->replies,
                             &(struct msg_frame_outcome){commit->id, commit->verdict,
                                                         commit->reason, commit->cause},
                             !next || next->replies != commit->replies);
        commit_free(commit);
    }
}

static void checkpoint_if_due(void *context)
{
    struct committer *committer = context;
    if (clock_ms() < committer->checkpoint_at)
        return;
    committer->checkpoint(committer->context);
    committer->checkpoint_at = clock_ms() + COMMIT_CHECKPOINT_MS;
}

static void *run(void *argument)
{
    struct committer *committer = argument;
    struct folder folder;
    folder_init(&folder, committer->dest->root);
    log_job(committer->dest->job->request.id);
    committer->checkpoint_at = clock_ms() + COMMIT_CHECKPOINT_MS;
    committer->read_back = (struct read_back){.tick = checkpoint_if_due, .context = committer};
    for (bool last = false; !last;) {
        struct commits batch = TAILQ_HEAD_INITIALIZER(batch);
        pthread_mutex_lock(&committer->lock);
        if (TAILQ_EMPTY(&committer->queue) && !committer->stopping)
            thread_cond_wait_ms(&committer->work, &committer->lock,
                                committer->checkpoint_at - clock_ms());
        TAILQ_CONCAT(&batch, &committer->queue, link);
        last = committer->stopping;
        pthread_mutex_unlock(&committer->lock);
        commit_all(committer, &folder, &batch);
        if (!last)
            checkpoint_if_due(committer);
    }
    read_back_free(&committer->read_back);
    folder_free(&folder);
    return NULL;
}

bool commit_start(struct committer *committer, struct error *error)
{
    pthread_mutex_init(&committer->lock, NULL);
    thread_cond_init(&committer->work);
    TAILQ_INIT(&committer->queue);
    return thread_start(&committer->thread, "commit", run, committer, error);
}

void commit_submit(struct committer *committer, struct commits *commits)
{
    if (TAILQ_EMPTY(commits))
        return;
    size_t count = 0;
    const struct commit *commit;
    TAILQ_FOREACH (commit, commits, link)
        count++;
    committer->waiting += count;
    pthread_mutex_lock(&committer->lock);
    TAILQ_CONCAT(&committer->queue, commits, link);
    pthread_cond_signal(&committer->work);
    pthread_mutex_unlock(&committer->lock);
}

void commit_stop(struct committer *committer)
{
    pthread_mutex_lock(&committer->lock);
    committer->stopping = true;
    pthread_cond_signal(&committer->work);
    pthread_mutex_unlock(&committer->lock);
    pthread_join(committer->thread, NULL);
}

struct reply_queue {
    atomic_uint holders;
    pthread_mutex_t lock;
    int wakeup; /* -1 once closed */
    struct buffer frames;
};

struct reply_queue *reply_queue_new(int wakeup)
{
    struct reply_queue *replies = memory_zeroed(sizeof *replies);
    replies->holders = 1;
    replies->wakeup = wakeup;
    pthread_mutex_init(&replies->lock, NULL);
    return replies;
}

void reply_queue_close(struct reply_queue *replies)
{
    pthread_mutex_lock(&replies->lock);
    replies->wakeup = -1;
    pthread_mutex_unlock(&replies->lock);
    reply_queue_release(replies);
}

struct reply_queue *reply_queue_hold(struct reply_queue *replies)
{
    replies->holders++;
    return replies;
}

void reply_queue_release(struct reply_queue *replies)
{
    if (--replies->holders)
        return;
    buffer_free(&replies->frames);
    free(replies);
}

void reply_queue_post(struct reply_queue *replies, const struct msg_frame_outcome *outcome,
                      bool ring)
{
    pthread_mutex_lock(&replies->lock);
    if (replies->wakeup >= 0) {
        frame_encode(FRAME_OUTCOME, outcome, 0, &replies->frames);
        if (ring)
            wakeup_signal(replies->wakeup);
    }
    pthread_mutex_unlock(&replies->lock);
}

bool reply_queue_collect(struct reply_queue *replies, struct buffer *out)
{
    pthread_mutex_lock(&replies->lock);
    bool any = replies->frames.size != 0;
    buffer_add(out, replies->frames.data, replies->frames.size);
    replies->frames.size = 0;
    pthread_mutex_unlock(&replies->lock);
    return any;
}

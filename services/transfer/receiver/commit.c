#include "services/transfer/receiver/commit.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/thread.h"
#include "services/transfer/disk/tmpfile.h"
#include "services/transfer/receiver/outbox.h"

struct commit *commit_new(struct incoming *incoming, const char *path, uint64_t id,
                          struct outbox *outbox, const char *warning)
{
    struct commit *commit = memory_zeroed(sizeof *commit + strlen(path) + 1);
    commit->incoming = *incoming;
    incoming->path_lock = NULL;
    commit->fd = -1;
    commit->id = id;
    commit->outbox = outbox_hold(outbox);
    commit->reason = warning ? memory_text(warning) : NULL;
    stpcpy(commit->path, path);
    return commit;
}

static void fail(struct commit *commit, enum verdict verdict, const struct error *error)
{
    commit->verdict = verdict;
    commit->cause = error->cause;
    free(commit->reason);
    commit->reason = memory_text(error->text);
}

static bool sync_contents(struct target *target, struct commits *batch)
{
    bool grouped = false;
    struct commit *commit;
    TAILQ_FOREACH (commit, batch, link) {
        grouped = grouped || commit->grouped;
        if (!commit->grouped && commit->fd >= 0)
            target_sync(target, commit->fd);
    }
    if (grouped)
        target_sync_volume(target);
    return grouped;
}

static bool share_folder(const char *a, const char *b)
{
    size_t length = (size_t)(path_leaf(a) - a);
    return length == (size_t)(path_leaf(b) - b) && memcmp(a, b, length) == 0;
}

static bool publish(struct commit *commit, struct folder *folder)
{
    struct error error;
    enum verdict verdict = VERDICT_DONE;
    if (commit->nameless)
        verdict = tmpfile_publish(commit->fd, folder, commit->path, &error);
    else if (!incoming_publish(&commit->incoming, folder, commit->path, commit->replace, &error))
        verdict = incoming_verdict(&error);
    if (verdict != VERDICT_DONE)
        fail(commit, verdict, &error);
    return verdict == VERDICT_DONE;
}

static void publish_all(struct target *target, struct folder *folder, struct commits *batch)
{
    bool unsynced = false;
    struct commit *commit;
    TAILQ_FOREACH (commit, batch, link) {
        if (target->lost)
            incoming_discard(&commit->incoming, folder, commit->path);
        else if (publish(commit, folder))
            unsynced = unsynced || !commit->grouped;
        /* At once, while the file is in the cache. */
        if (commit->nameless)
            tmpfile_close(commit->fd);
        const struct commit *next = TAILQ_NEXT(commit, link);
        if (unsynced && (!next || !share_folder(commit->path, next->path))) {
            if (folder->fd >= 0)
                target_sync(target, folder->fd);
            unsynced = false;
        }
    }
}

static void commit_all(struct committer *committer, struct folder *folder, struct commits *batch)
{
    struct target *target = committer->target;
    bool grouped = sync_contents(target, batch);
    publish_all(target, folder, batch);
    if (grouped)
        target_sync_volume(target);
    for (struct commit *commit = TAILQ_FIRST(batch), *next; commit; commit = next) {
        next = TAILQ_NEXT(commit, link);
        if (target->lost)
            fail(commit, VERDICT_FATAL, &target->error);
        if (commit->fd >= 0 && !commit->nameless)
            close(commit->fd);
        committer->settled(committer->context, commit);
        committer->waiting--;
        outbox_post(
            commit->outbox,
            &(struct msg_frame_outcome){commit->id, commit->verdict, commit->reason, commit->cause},
            !next || next->outbox != commit->outbox);
        outbox_release(commit->outbox);
        free(commit->reason);
        free(commit);
    }
}

static void *run(void *argument)
{
    struct committer *committer = argument;
    struct folder folder;
    folder_init(&folder, committer->target->root);
    log_job(committer->target->job->request.id);
    int64_t checkpoint = clock_ms() + COMMIT_CHECKPOINT_MS;
    for (bool last = false; !last;) {
        struct commits batch = TAILQ_HEAD_INITIALIZER(batch);
        pthread_mutex_lock(&committer->lock);
        if (TAILQ_EMPTY(&committer->queue) && !committer->stopping)
            thread_cond_wait_ms(&committer->work, &committer->lock, checkpoint - clock_ms());
        TAILQ_CONCAT(&batch, &committer->queue, link);
        last = committer->stopping;
        pthread_mutex_unlock(&committer->lock);
        commit_all(committer, &folder, &batch);
        if (clock_ms() >= checkpoint && !last) {
            committer->checkpoint(committer->context);
            checkpoint = clock_ms() + COMMIT_CHECKPOINT_MS;
        }
    }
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

#include "services/transfer/receiver/destination.h"

#include <unistd.h>

#include "lib/os/disk.h"
#include "services/transfer/disk/journal.h"

void destination_init(struct destination *dest, struct job *job, int root, const char *path)
{
    struct stat status;
    dest->job = job;
    dest->root = root;
    dest->path = path;
    dest->native = root >= 0 && fstat(root, &status) == 0 && disk_can_sync_volume(root);
    dest->has_tmpfile = dest->native && disk_can_make_nameless(root);
    dest->device = dest->native ? status.st_dev : 0;
    pthread_mutex_init(&dest->lock, NULL);
}

void destination_free(struct destination *dest)
{
    if (dest->marked)
        journal_end_job(dest->job->ctx, dest->path, dest);
    if (dest->root >= 0)
        close(dest->root);
}

void destination_init_folder(const struct destination *dest, struct folder *folder)
{
    folder_init(folder, dest->root);
    /* Private until its own mode arrives, after its contents. */
    folder->make_mode = dest->job->request.dry_run ? 0 : 0700;
    folder->check_names = true;
    folder->access = dest->access;
}

bool destination_syncs_in_batch(struct destination *dest, const struct folder *folder)
{
    bool groups =
        dest->native && dest->entries > DESTINATION_SYNCED_SINGLY && folder->device == dest->device;
    if (groups && !dest->unsynced)
        dest->unsynced = true;
    return groups;
}

void destination_journal(struct destination *dest)
{
    if (!dest->marked && !atomic_exchange(&dest->marked, true))
        journal_begin_job(dest->job->ctx, dest->path, dest, dest->job->request.peer);
}

void destination_fail(struct destination *dest, const struct error *error)
{
    pthread_mutex_lock(&dest->lock);
    if (!dest->broken) {
        dest->error = *error;
        dest->broken = true;
    }
    pthread_mutex_unlock(&dest->lock);
    job_ring(dest->job);
}

/* After a failed sync the kernel may have dropped the data, and will not say so again. */
static bool judge_sync(struct destination *dest, bool synced, const struct error *error)
{
    if (!synced) {
        destination_fail(dest, error);
        dest->lost = true;
    }
    return !dest->lost;
}

bool destination_sync(struct destination *dest, int fd)
{
    struct error error;
    return judge_sync(dest, incoming_sync(fd, &error), &error);
}

bool destination_sync_volume(struct destination *dest)
{
    struct error error;
    bool synced =
        disk_sync_volume(dest->root) || error_system(&error, "cannot sync the destination");
    return judge_sync(dest, synced, &error);
}

/* A file that was skipped may have its name from a job that did not get to sync it. */
bool destination_sync_rest(struct destination *dest)
{
    const struct context *ctx = dest->job->ctx;
    bool inherits =
        dest->skipped && !dest->job->request.dry_run &&
        journal_has_other_job(ctx->home, dest->path, journal_of_job(ctx, dest->path, dest).path);
    return !(dest->unsynced || inherits) || destination_sync_volume(dest);
}

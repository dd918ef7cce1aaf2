#include "services/transfer/receiver/target.h"

#include <unistd.h>

#include "lib/os/disk.h"
#include "services/transfer/disk/dir_journal.h"
#include "services/transfer/disk/journal.h"

void target_init(struct target *target, struct job *job, int root, const char *path)
{
    struct stat status;
    target->job = job;
    target->root = root;
    target->path = path;
    target->can_group = root >= 0 && fstat(root, &status) == 0 && disk_can_sync_volume(root);
    target->can_be_nameless = target->can_group && disk_can_make_nameless(root);
    target->device = target->can_group ? status.st_dev : 0;
    pthread_mutex_init(&target->lock, NULL);
}

void target_free(struct target *target)
{
    if (target->marked)
        dir_journal_remove(target->job->ctx, target->path, target);
    if (target->root >= 0)
        close(target->root);
}

void target_init_folder(const struct target *target, struct folder *folder)
{
    folder_init(folder, target->root);
    /* Private until its own mode arrives, after its contents. */
    folder->make_mode = target->job->request.dry_run ? 0 : 0700;
    folder->check_names = true;
}

bool target_groups(struct target *target, const struct folder *folder)
{
    bool groups = target->can_group && target->entries > TARGET_SYNCED_SINGLY &&
                  folder->device == target->device;
    if (groups && !target->unsynced)
        target->unsynced = true;
    return groups;
}

void target_mark(struct target *target)
{
    if (!target->marked && !atomic_exchange(&target->marked, true))
        dir_journal_write(target->job->ctx, target->path, target, target->job->request.peer);
}

void target_break(struct target *target, const struct error *error)
{
    pthread_mutex_lock(&target->lock);
    if (!target->broken) {
        target->error = *error;
        target->broken = true;
    }
    pthread_mutex_unlock(&target->lock);
    job_ring(target->job);
}

/* After a failed sync the kernel may have dropped the data, and will not say so again. */
static bool judge_sync(struct target *target, bool synced, const struct error *error)
{
    if (!synced) {
        target_break(target, error);
        target->lost = true;
    }
    return !target->lost;
}

bool target_sync(struct target *target, int fd)
{
    struct error error;
    return judge_sync(target, incoming_sync(fd, &error), &error);
}

bool target_sync_volume(struct target *target)
{
    struct error error;
    bool synced =
        disk_sync_volume(target->root) || error_system(&error, "cannot sync the destination");
    return judge_sync(target, synced, &error);
}

/* A file that was skipped may have its name from a job that did not get to sync it. */
bool target_sync_rest(struct target *target)
{
    const struct context *ctx = target->job->ctx;
    bool inherits = target->skipped && !target->job->request.dry_run &&
                    journal_has_other_job(ctx->home, target->path,
                                          dir_journal_of(ctx, target->path, target).path);
    return !(target->unsynced || inherits) || target_sync_volume(target);
}

#include "services/transfer/receiver/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/metadata.h"

/* The deepest folder of `path` that exists, or -1. */
static int open_existing_part(const char *path)
{
    char *rest = memory_text(path);
    int fd = -1;
    for (char *slash; fd < 0 && (slash = strrchr(rest, '/'));) {
        *slash = '\0';
        fd = open(rest, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 && errno != ENOENT)
            break;
    }
    free(rest);
    return fd;
}

void destination_init(struct destination *dest, struct job *job, int root, const char *path)
{
    dest->job = job;
    dest->root = root;
    dest->path = path;
    volume_init(&dest->volume, root < 0 ? open_existing_part(path) : root, job->request.dry_run);
    dest->can_batch = dest->volume.native && faccessat(root, ".", R_OK, 0) == 0;
    dest->has_tmpfile =
        dest->can_batch && disk_traits(root).tmpfiles && !job->request.options.verify;
    if (root >= 0 && !job->request.dry_run)
        dest->earlier = journal_find_others(job->ctx, path, dest);
    dest->provenance = (struct provenance){job->ctx->home, path, job->tls_sha256,
                                           .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_init(&dest->history.lock, NULL);
    pthread_mutex_init(&dest->history.names.lock, NULL);
    pthread_mutex_init(&dest->lock, NULL);
}

void destination_free(struct destination *dest)
{
    if (dest->journaled)
        journal_end_job(dest->job->ctx, dest->path, dest);
    if (dest->volume.root >= 0)
        close(dest->volume.root);
    provenance_free(&dest->provenance);
    name_collision_free(&dest->history.names);
    buffer_free(&dest->history.unlocked);
}

void destination_init_folder(struct destination *dest, struct folder *folder)
{
    folder_init(folder, dest->root);
    folder->make_mode = dest->job->request.dry_run ? 0 : METADATA_NEW_FOLDER;
    folder->history = &dest->history;
    folder->check_names = true;
    folder->uncached = dest->job->request.options.verify;
    folder->access = dest->access;
}

bool destination_is_native(const struct destination *dest, const struct folder *folder)
{
    return dest->volume.native && folder->device == dest->volume.device;
}

bool destination_may_reveal(struct destination *dest, const struct folder *folder, const char *path,
                            int fd, const char *name)
{
    return !dest->in_inbox ||
           provenance_has(
               &dest->provenance,
               (struct provenance_file){path, fd, name, destination_is_native(dest, folder)});
}

void destination_note_sender(struct destination *dest, const struct folder *folder,
                             const char *path, int fd, const char *name, struct buffer *batch)
{
    if (dest->in_inbox)
        provenance_add(
            &dest->provenance,
            (struct provenance_file){path, fd, name, destination_is_native(dest, folder)}, batch);
}

static struct provenance_file folder_record(const struct destination *dest,
                                            const struct folder *folder, const char *path)
{
    return (struct provenance_file){path, folder->fd, ".", destination_is_native(dest, folder)};
}

void destination_note_folder(struct destination *dest, const struct folder *folder,
                             const char *path)
{
    struct buffer batch = {0};
    if (dest->in_inbox)
        provenance_add(&dest->provenance, folder_record(dest, folder, path), &batch);
    provenance_store(&dest->provenance, &batch, false);
    buffer_free(&batch);
}

bool destination_made_folder(struct destination *dest, const struct folder *folder,
                             const char *path)
{
    return !dest->in_inbox || provenance_has(&dest->provenance, folder_record(dest, folder, path));
}

/* A job that compares every file needs the records when it is run again after a power cut. */
void destination_store_senders(struct destination *dest, struct buffer *batch)
{
    const struct msg_job_request *request = &dest->job->request;
    provenance_store(&dest->provenance, batch, request->checksum);
}

bool destination_syncs_in_batch(struct destination *dest, const struct folder *folder)
{
    bool batch = dest->can_batch && dest->entries > DESTINATION_SYNCED_SINGLY &&
                 destination_is_native(dest, folder);
    if (batch && !dest->unsynced)
        dest->unsynced = true;
    return batch;
}

void destination_journal(struct destination *dest)
{
    if (!dest->journaled && !atomic_exchange(&dest->journaled, true))
        journal_begin_job(dest->job->ctx, dest->path, dest, dest->job->request.peer);
}

bool destination_has_partials(const struct destination *dest)
{
    return dest->earlier.killed_job || dest->earlier.partial;
}

/* One of another size is of another version, and may yet be resumed. One with no journal may be
 * that of another node which writes in the same folder, unless a job was killed here. */
void destination_drop_partial(struct destination *dest, struct folder *folder,
                              const struct msg_entry *entry)
{
    if (!destination_has_partials(dest))
        return;
    const char *path = entry->path, *leaf;
    struct error ignored;
    struct incoming incoming;
    struct path_temporary temporary = path_temporary(path_leaf(path));
    if (folder_enter(folder, path, &leaf, &ignored) < 0 ||
        fstatat(folder->fd, temporary.name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) < 0 ||
        !incoming_lock(&incoming, folder, path, NULL, &ignored))
        return;
    struct arena arena = {0};
    const char *whole = arena_format(&arena, "%s/%s", dest->path, path);
    struct home_path journal = journal_beside(dest->job->ctx->home, whole, temporary.name);
    struct msg_journal_record record;
    bool is_ours =
        journal_read(journal.path, &record, &arena)
            ? strcmp(record.peer, dest->job->request.peer) == 0 && record.size == entry->size
            : dest->earlier.killed_job;
    if (is_ours && unlinkat(folder->fd, temporary.name, 0) == 0)
        journal_remove(journal.path);
    incoming_keep(&incoming);
    arena_free(&arena);
}

void destination_fail(struct destination *dest, const struct error *error)
{
    pthread_mutex_lock(&dest->lock);
    if (!dest->broken) {
        dest->error = *error;
        dest->broken = true;
    }
    pthread_mutex_unlock(&dest->lock);
    job_wake(dest->job);
}

/* After a failed sync the kernel may have dropped the data, and will not say so again. */
static bool check_sync(struct destination *dest, bool synced, const struct error *error)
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
    return check_sync(dest, incoming_sync(fd, &error), &error);
}

bool destination_sync_volume(struct destination *dest)
{
    struct error error;
    bool synced =
        disk_sync_volume(dest->root) || error_system(&error, "cannot sync the destination");
    return check_sync(dest, synced, &error);
}

/* A file that was skipped may have its name from a job that did not get to sync it. */
bool destination_sync_rest(struct destination *dest)
{
    const struct context *ctx = dest->job->ctx;
    bool inherits = dest->skipped && !dest->job->request.dry_run &&
                    journal_find_others(ctx, dest->path, dest).job;
    if (!dest->unsynced && !inherits)
        return true;
    return faccessat(dest->root, ".", R_OK, 0) == 0 ? destination_sync_volume(dest)
                                                    : destination_sync(dest, dest->root);
}

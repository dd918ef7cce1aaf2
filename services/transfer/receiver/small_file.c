#include "services/transfer/receiver/small_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "services/transfer/disk/tmpfile.h"
#include "services/transfer/receiver/offer.h"

static enum verdict receive_folder(struct recv_state *state, const struct msg_entry *entry)
{
    struct folder *folder = &state->folder;
    struct stat status;
    int fd = folder_enter_all(folder, entry->path, &state->error);
    if (fd < 0)
        return incoming_verdict(&state->error);
    if (fstat(fd, &status) < 0 || (incoming_is_stamped(&status, entry) && !entry->xattrs.size))
        return VERDICT_DONE;
    /* Attributes can be set only on what its owner may write. */
    errno = EACCES;
    if (entry->xattrs.size)
        folder_unlock(folder);
    if (incoming_stamp(fd, entry, &state->warning, &state->error) &&
        (destination_syncs_in_batch(state->dest, folder) || incoming_sync(fd, &state->error)))
        return VERDICT_DONE;
    return incoming_verdict(&state->error);
}

static bool write_file(struct recv_state *state, struct incoming *incoming,
                       const struct msg_entry *entry, struct blob data, bool batch_sync)
{
    struct error *error = &state->error;
    int fd = incoming_create(incoming, &state->folder, error);
    if (fd < 0)
        return false;
    bool ok = incoming_write(fd, data, 0, entry->sparse, data.size, error) &&
              (!entry->sparse || incoming_set_length(fd, data.size, error)) &&
              incoming_stamp(fd, entry, &state->warning, error) &&
              (batch_sync || incoming_sync(fd, error));
    if (close(fd) < 0 && ok)
        return error_system(error, "cannot write it at the destination");
    return ok;
}

/* The twin may have arrived long ago, and been replaced since. */
static bool link_file(struct recv_state *state, struct folder *second, struct incoming *incoming,
                      const struct msg_entry *entry)
{
    const char *twin;
    struct stat status;
    return folder_enter(second, entry->target, &twin, &state->error) >= 0 &&
           fstatat(second->fd, twin, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) && (uint64_t)status.st_size == entry->size &&
           offer_has_time(state->dest, &status, entry) &&
           incoming_hardlink(incoming, &state->folder, second->fd, twin, &state->error);
}

/* Only in a new folder: elsewhere, taking the temporary name clears away what a crash left. */
static bool try_tmpfile(struct recv_state *state, const struct msg_frame_whole *whole,
                        struct blob data)
{
    const struct msg_entry *entry = &whole->entry;
    const char *leaf;
    if (!whole->fresh || whole->replace || entry->type != ENTRY_FILE || !state->dest->has_tmpfile ||
        folder_enter(&state->folder, entry->path, &leaf, &state->error) < 0 ||
        !destination_syncs_in_batch(state->dest, &state->folder))
        return false;
    int fd = tmpfile_write(&state->folder, entry, data);
    if (fd < 0)
        return false;
    struct commit *commit =
        commit_new(&(struct incoming){0}, entry->path, whole->id, state->replies, NULL);
    commit->fd = fd;
    commit->batch_sync = commit->tmpfile = true;
    TAILQ_INSERT_TAIL(&state->commits, commit, link);
    return true;
}

enum verdict small_file_receive(struct recv_state *state, struct folder *second,
                                const struct msg_frame_whole *whole, struct blob data)
{
    struct destination *dest = state->dest;
    const struct msg_entry *entry = &whole->entry;
    if (entry->type == ENTRY_FOLDER)
        return receive_folder(state, entry);
    destination_journal(dest);
    if (try_tmpfile(state, whole, data))
        return VERDICT_PENDING;
    struct incoming incoming;
    if (!incoming_claim(&incoming, &state->folder, entry->path, &dest->claimant, &state->error))
        return incoming_verdict(&state->error);
    bool batch_sync = destination_syncs_in_batch(dest, &state->folder);
    bool made = entry->type == ENTRY_FILE ? write_file(state, &incoming, entry, data, batch_sync)
                : entry->type == ENTRY_SYMLINK
                    ? incoming_symlink(&incoming, &state->folder, entry, &state->error)
                    : link_file(state, second, &incoming, entry);
    if (!made) {
        incoming_discard(&incoming, &state->folder, entry->path);
        /* Not every file system has hard links, and none has them across volumes. */
        return entry->type == ENTRY_HARDLINK ? VERDICT_COPY : incoming_verdict(&state->error);
    }
    struct commit *commit =
        commit_new(&incoming, entry->path, whole->id, state->replies, state->warning);
    commit->batch_sync = batch_sync;
    commit->replace = whole->replace && dest->job->request.overwrite;
    TAILQ_INSERT_TAIL(&state->commits, commit, link);
    return VERDICT_PENDING;
}

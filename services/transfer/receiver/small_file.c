#include "services/transfer/receiver/small_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "services/transfer/disk/metadata.h"
#include "services/transfer/disk/ownership.h"
#include "services/transfer/disk/tmpfile.h"
#include "services/transfer/receiver/mac_attributes.h"

/* Sets `*aside` if the folder has not kept its attributes. */
static enum verdict finish_folder(struct recv_state *state, const struct msg_entry *entry,
                                  bool *aside)
{
    struct destination *dest = state->dest;
    struct folder *folder = &state->folder;
    struct stat status;
    int fd = folder_enter_all(folder, entry->path, &state->error);
    if (fd < 0 ||
        (fstat(fd, &status) < 0 && !error_system(&state->error, "cannot look at the folder")))
        return incoming_verdict(&state->error);
    mode_t before = folder_locked_mode(folder, &status);
    bool changed, overwrite = dest->job->request.overwrite;
    /* Not every FUSE file system keeps the sticky bit. */
    bool is_new = (before & 01777) == METADATA_NEW_FOLDER ||
                  (!folder->exact && name_collision_has_made(&dest->history.names, entry->path));
    struct msg_entry wanted = *entry;
    if (!overwrite && !is_new)
        wanted.owner.size = wanted.acl.size = 0;
    mode_t mode = metadata_folder_mode(&wanted, before, overwrite || is_new);
    state->change = is_new                                                  ? CHANGE_NEW
                    : mode != before && destination_is_native(dest, folder) ? CHANGE_MODE
                                                                            : CHANGE_NONE;
    if (is_new)
        destination_note_folder(dest, folder, entry->path);
    if (!metadata_update(fd, &status, &wanted, mode, overwrite, &changed, &state->warning,
                         &state->error) ||
        (changed && !destination_syncs_in_batch(dest, folder) && !incoming_sync(fd, &state->error)))
        return incoming_verdict(&state->error);
    *aside = *aside || mac_attributes_were_refused(state, fd, entry);
    return VERDICT_DONE;
}

static enum verdict receive_folder(struct recv_state *state, const struct msg_frame_whole *whole)
{
    struct msg_entry own = whole->entry;
    bool aside = mac_attributes_need_sidecar(state, &own);
    if (aside)
        own.xattrs.size = 0;
    enum verdict verdict = finish_folder(state, &own, &aside);
    if (verdict != VERDICT_DONE || !aside)
        return verdict;
    if (!mac_attributes_write_sidecar(state, &whole->entry))
        return incoming_verdict(&state->error);
    struct commit *sidecar = state->sidecar;
    if (!sidecar || !whole->id)
        return VERDICT_DONE;
    state->sidecar = NULL;
    sidecar->id = whole->id;
    recv_state_commit(state, sidecar);
    return VERDICT_PENDING;
}

static bool write_file(struct recv_state *state, struct incoming *incoming,
                       const struct msg_entry *entry, struct blob data, bool batch_sync)
{
    struct error *error = &state->error, later;
    bool native = destination_is_native(state->dest, &state->folder);
    bool sparse = entry->sparse && native;
    int fd = incoming_create(incoming, &state->folder, error);
    if (fd < 0)
        return false;
    bool ok = incoming_write(fd, data, 0, sparse, 0, error) &&
              (!sparse || incoming_set_length(fd, data.size, error)) &&
              mac_attributes_set(state, fd, entry) &&
              (batch_sync ? incoming_write_out(fd, error) : incoming_sync(fd, error));
    return incoming_close(incoming, fd, native ? -1 : state->folder.fd, ok ? error : &later) && ok;
}

/* The first name may have arrived long ago, and been replaced since. */
static bool link_file(struct recv_state *state, struct incoming *incoming,
                      const struct msg_entry *entry)
{
    struct folder *folder = &state->link_folder;
    const char *first;
    struct stat status;
    return folder_enter(folder, entry->target, &first, &state->error) >= 0 &&
           fstatat(folder->fd, first, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           access_allows(folder->access, folder->fd, first, &status) && S_ISREG(status.st_mode) &&
           (uint64_t)status.st_size == entry->size &&
           volume_has_time(&state->dest->volume, &status, entry) &&
           destination_may_reveal(state->dest, folder, entry->target, folder->fd, first) &&
           incoming_hardlink(incoming, &state->folder, folder->fd, first, &state->error) &&
           mac_attributes_link(state, entry);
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

enum verdict small_file_receive(struct recv_state *state, const struct msg_frame_whole *whole,
                                struct blob data)
{
    struct destination *dest = state->dest;
    const struct msg_entry *entry = &whole->entry;
    if (entry->type == ENTRY_FOLDER)
        return receive_folder(state, whole);
    destination_journal(dest);
    if (try_tmpfile(state, whole, data))
        return VERDICT_PENDING;
    struct incoming incoming;
    if (!incoming_lock(&incoming, &state->folder, entry->path, &dest->owner, &state->error))
        return incoming_verdict(&state->error);
    bool batch_sync = destination_syncs_in_batch(dest, &state->folder);
    bool made = entry->type == ENTRY_FILE ? write_file(state, &incoming, entry, data, batch_sync)
                : entry->type == ENTRY_SYMLINK
                    ? incoming_symlink(&incoming, &state->folder, entry, &state->error)
                    : link_file(state, &incoming, entry);
    if (!made) {
        incoming_discard(&incoming, &state->folder, entry->path);
        /* Not every file system has hard links, and none has them across volumes. */
        return entry->type == ENTRY_HARDLINK ? VERDICT_COPY : incoming_verdict(&state->error);
    }
    if (entry->type == ENTRY_SYMLINK)
        ownership_set_owner(state->folder.fd, incoming.temporary.name, entry, &state->warning);
    struct commit *commit =
        commit_new(&incoming, entry->path, whole->id, state->replies, state->warning);
    commit->batch_sync = batch_sync;
    commit->replace = whole->replace && dest->job->request.overwrite;
    recv_state_commit(state, commit);
    return VERDICT_PENDING;
}
